"""What `from_pretrained` and `save_pretrained` need, also where this package is not installed."""
