"""Chooses the rows that are worth a person's time, and writes them as a sheet."""
