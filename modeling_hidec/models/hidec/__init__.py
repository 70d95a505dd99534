"""HiDEC: hierarchical text classification as sub-hierarchy sequence generation (Im et al., AAAI 2023)."""
