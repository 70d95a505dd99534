"""Proposes a crosswalk from one taxonomy to another, as rules to check."""
