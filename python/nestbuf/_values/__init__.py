"""Python objects as nest values, and back."""
