"""Fits the lexicon's weights, with scipy and scikit-learn."""
