"""Korean sources: MOLIT's apartment sales, their addresses, and the national grid."""
