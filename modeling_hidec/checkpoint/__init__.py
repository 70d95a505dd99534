"""Opens checkpoints with the installed code, and saves them with their record and card."""
