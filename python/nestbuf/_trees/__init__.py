"""The tree functions, and the registry of what they count as a node."""
