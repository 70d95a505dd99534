"""The columns that a review sheet adds to the user's own. Its writer and its reader both take them from here."""

from constrained_generation.labels.lookup import NO_LABEL_TEXT

FORMAT_VERSION = 2

LABEL = "reviewed_label"
"""What the reviewer fills in. A row in which it is blank has not been reviewed."""
CHOSEN = "chosen"
"""`RANDOM` or `PICKED`."""
LABELLED_BY = "labelled_by"
"""Blank for a person. It is `MODEL`, a colon and a name for a language model."""
GIVEN_LABEL = "given_label"
"""In an audit: the label that is in doubt."""
ROW = "row"
FORMAT = "hidec_sheet"
"""A JSON object with the format's `version`, and the `texts` columns. Every row has it, so rows can be moved.

Version 2 adds `escaped`, if the user's cells are written by `escape_formula`, and a random row's `draw` and `position`.
It has `numbers` if no label is called 1, 2 or 3, so that these can stand for the suggestions.
In a blank sheet that is no workbook, the last row's also has the `seal`.
"""
SUGGESTION = "suggestion_{}"
SCORE = "score_{}"

RANDOM = "random"
PICKED = "picked"
MODEL = "model"

NO_LABEL = NO_LABEL_TEXT
BETWEEN_LABELS = " | "

ROWS_SHEET = "Rows"
TAXONOMY_SHEET = "Taxonomy"
DATA_SHEET = "hidec_taxonomy_json"
"""A hidden worksheet whose first column holds `taxonomy.json` in pieces, so that typed ids and names can be read."""
