"""Schemas, streams and logs: see docs/messages.md."""
