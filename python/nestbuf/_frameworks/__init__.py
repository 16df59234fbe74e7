"""What nestbuf knows about the arrays of each framework."""
