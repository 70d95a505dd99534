"""Moves a model to a new edition of its taxonomy."""
