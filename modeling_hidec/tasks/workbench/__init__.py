"""A local web app for the whole road, from a taxonomy to a promised precision."""
