"""What the folder of a saved model holds, and the checks of it. It needs no torch."""
