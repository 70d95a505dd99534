"""From tables to labelled examples."""
