"""The networks, and what they share. A checkpoint gets the code of its own model type."""
