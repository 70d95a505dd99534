"""Reads the texts that a model is to learn from without labels."""

from collections.abc import Sequence

from constrained_generation.errors import HidecError
from modeling_hidec.data.columns import like_training, text_columns, text_of
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.tables import Source, open_table
from modeling_hidec.progress import Progress


def read_unlabelled(
    source: Source, options: TextOptions, progress: Progress, trained_columns: Sequence[str] | None = None
) -> list[str]:
    """Each row's text, also if it is blank."""
    with open_table(source, options, "train") as table:
        columns = text_columns(table, like_training(options, table, trained_columns))
        texts = [text_of(place, cells, columns, verbatim=False) for place, cells in table.records()]
    if not any(map(str.strip, texts)):
        raise HidecError(f"{table.name} has no text.")
    progress.say(f"{table.name}: texts from {', '.join(map(repr, columns))}.")
    return texts
