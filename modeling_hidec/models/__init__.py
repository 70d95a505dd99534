"""The networks, and what they share. Every file here and below is copied into checkpoints."""
