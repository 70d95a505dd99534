"""The flat baseline of both papers."""
