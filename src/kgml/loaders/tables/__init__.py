"""Tables: bytes to cells of text, cells to numbers and dates, and columns to cubes."""
