"""The text encoders under HiDEC and the flat model."""
