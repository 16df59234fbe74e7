"""Saving, loading, opening and restoring, and the manager of a run."""
