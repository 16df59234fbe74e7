"""File objects and URLs."""
