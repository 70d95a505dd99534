"""The road of a text, from its letters to a decision, which every model type and runtime takes. It needs no torch."""
