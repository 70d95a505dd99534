"""From scored paths to answers. Every file here is copied into checkpoints, and only the pipeline needs torch."""
