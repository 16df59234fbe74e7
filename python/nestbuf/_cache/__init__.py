"""Digests and keys, and the caches in memory and on disk."""
