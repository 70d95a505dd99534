"""Has a language model fill in a sheet's picked rows."""

import os
from collections.abc import Sequence
from pathlib import Path

from constrained_generation.generation.chat_api import ask_chat_api
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.data import sheet_columns
from modeling_hidec.tasks.output.formats import Format
from modeling_hidec.tasks.output.results import Result


def replies_file(output: str | os.PathLike[str]) -> Path:
    """It keeps the replies until the sheet is saved, so that a killed run does not pay for them again."""
    return Path(f"{os.fspath(output)}.replies")


def with_model_labels(
    model: Predictor, results: Sequence[Result], texts: list[str], form: Format, url: str, name: str, journal: Path
) -> list[Result]:
    """The same results, with each valid reply as a label that is marked as the language model's."""
    several = not model.config.decides_one_path
    choices = ask_chat_api(
        model.taxonomy, texts, shortlist=model, url=url, model=name, journal=journal, several=several
    )
    labelled = []
    for result, ids in zip(results, choices, strict=True):
        notes = dict(result.notes or {})
        if ids is not None:
            notes[sheet_columns.LABEL] = form.spell(ids) if ids else sheet_columns.NO_LABEL
            notes[sheet_columns.LABELLED_BY] = f"{sheet_columns.MODEL}: {name}"
        labelled.append(result._replace(notes=notes))
    return labelled
