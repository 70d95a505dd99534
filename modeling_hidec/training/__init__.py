"""Recipes, and one Accelerate loop for every model type."""
