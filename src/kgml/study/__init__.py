"""What to do, as one value, and the doing of it."""
