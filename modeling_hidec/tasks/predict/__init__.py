"""Classifies a whole table: streamed, resumable, and shared among processes."""
