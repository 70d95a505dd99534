"""Makes and changes models: `train`, `init`, `calibrate` and `update`."""
