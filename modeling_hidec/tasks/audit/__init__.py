"""Finds the rows of a labelled table that are most likely mislabelled."""
