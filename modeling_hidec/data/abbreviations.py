"""Reads the user's table of abbreviations."""

import os
import re
from collections.abc import Mapping

from constrained_generation.errors import HidecError
from constrained_generation.files.readings import without_flags
from modeling_hidec.core.text import readable
from modeling_hidec.data.json_tables import pairs_in
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import is_blank
from modeling_hidec.data.tables import open_table
from modeling_hidec.progress import Progress

Abbreviations = Mapping[str, str] | str | os.PathLike[str]

_HEADING = re.compile(r"abbr|abrev|abk|acron|short|(code|term|from|key|old|alt)$")
SHORTEST_HEADING = 4
_SHAPE = "Each row needs two cells: an abbreviation, and then what it stands for."


def read_abbreviations(source: Abbreviations | None, progress: Progress) -> dict[str, str]:
    """What each stands for. No two differ only in case."""
    if source is None:
        return {}
    pairs = source.items() if isinstance(source, Mapping) else pairs_in(source)
    rows: list[tuple[str, list[object]]] = [(f"The abbreviation {short!r}", [short, full]) for short, full in pairs]
    if not (rows or isinstance(source, Mapping)):
        rows = _rows_of(source, progress)

    meanings: dict[str, str] = {}
    first_forms: dict[str, str] = {}
    for place, cells in rows:
        texts = ["" if is_blank(cell) else readable(str(cell)) for cell in cells]
        if not any(texts):
            continue
        if len(texts) < 2 or not all(texts[:2]) or any(texts[2:]):
            raise HidecError(f"{place}: {_SHAPE}")
        short, full = texts[:2]
        earlier = meanings.setdefault(first_forms.setdefault(short.lower(), short), full)
        if earlier.lower() != full.lower():
            raise HidecError(f"{place}: {short!r} stands for {full!r} here, and for {earlier!r} above. Keep one.")
    if not meanings:
        raise HidecError(f"There are no abbreviations in {source}. {_SHAPE}")
    swapped = [short for short, full in meanings.items() if _abbreviates(full, short)]
    if 2 * len(swapped) > len(meanings) and not pairs:
        raise HidecError(f"The columns of {source} seem to be swapped, as {swapped[0]!r} comes first. {_SHAPE}")
    progress.say(f"{len(meanings):,} abbreviations, from {next(iter(meanings))!r} to {next(reversed(meanings))!r}.")
    return meanings


def _rows_of(path: str | os.PathLike[str], progress: Progress) -> list[tuple[str, list[object]]]:
    """A header is not needed: the first row counts too, if its first cell abbreviates its second."""
    is_json = ".json" in os.path.basename(path).lower()
    options = TextOptions(format=None if is_json else "table", header_row=0)
    with without_flags("Keep only the abbreviations in it."), open_table(path, options, "train") as table:
        rows = [(place, [row.get(column) for column in table.columns]) for place, row in table.records()]
    if table.grid is None:
        return rows
    first = next((at for at, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)  # Below any title.
    place, cells = rows[first]
    short, full, *_ = [*(str(cell).strip() for cell in cells), ""]
    if not _HEADING.match(short.lower()):
        if _abbreviates(short, full):
            return rows
        progress.say(f"{place} is taken as the header. If {short!r} is an abbreviation, put a header above it.")
    return rows[first + 1 :]


def _abbreviates(short: str, full: str) -> bool:
    """As mfg does manufacturing, xfer transfer, and lb pound."""
    letters = iter(full.lower())
    is_alike = short[:1].lower() == full[:1].lower() or all(letter in letters for letter in short[1:].lower())
    return len(short) < len(full) and (is_alike or len(short) < SHORTEST_HEADING)
