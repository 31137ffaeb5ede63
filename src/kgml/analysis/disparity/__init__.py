"""Whether one model values the top of some ranking more highly than another does, and the bottom less."""
