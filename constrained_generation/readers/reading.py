"""Opens a taxonomy file, and hands it to the reader of its form."""

import gc
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import is_json_object, parse_json
from constrained_generation.files.excel import Workbook, is_workbook
from constrained_generation.files.grid import SAMPLE_ROWS, IsKnown, split_header
from constrained_generation.files.headers import key_of
from constrained_generation.files.messages import EMPTY_FILE
from constrained_generation.files.text import CHUNK, File, normalise, open_file, whole_text
from constrained_generation.files.xml_documents import local_name, parse_xml
from constrained_generation.files.yaml_documents import parse_yaml
from constrained_generation.labels.path_text import PATH_LINES_MARK
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers import label_studio
from constrained_generation.readers.counting import check_line_count, has_many_lines
from constrained_generation.readers.detection import detect_syntax, expects_header
from constrained_generation.readers.headerless import read_headerless
from constrained_generation.readers.lines import filled_lines
from constrained_generation.readers.nested import read_nested
from constrained_generation.readers.obo import read_obo
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.plain_text import read_plain_text
from constrained_generation.readers.plausibility import refuse_absurd_names
from constrained_generation.readers.roles import is_column_name
from constrained_generation.readers.table import read_table
from constrained_generation.readers.vocabularies import read_rdf

_LITERAL_FORMS = ("paths", "outline", "edges", "levels")
"""A user who gives one of these forms says that the cells or lines are the names."""
_CODE_FENCE = re.compile(r"\A\s*```\w*\n(.*)\n```\s*\Z", re.DOTALL)
"""Markdown's fence around the whole text, as it is copied from a chat or a README."""


def read_taxonomy(path: str | os.PathLike[str], **given: Any) -> Taxonomy:
    """Read a taxonomy in any form. The keywords are the fields of `TaxonomyOptions`."""
    options = TaxonomyOptions.from_keywords(given)
    named_columns = {key_of(column) for column in options.columns} - {""}

    def is_known(cell: str) -> bool:
        return is_column_name(cell) or key_of(cell) in named_columns

    with open_file(path) as file, _garbage_collector_paused():
        if is_workbook(file):
            taxonomy = _read_workbook(file, is_known, options)
        else:
            text = whole_text(file.text(options.encoding))
            text = _CODE_FENCE.sub(r"\n\1", text)  # A blank line in its place keeps the line numbers.
            if (saved := _read_saved(text)) is not None:
                return saved
            taxonomy = _read_text(text, file.name, is_known, options)
        if not options.any_names and not options.name_column and options.form not in _LITERAL_FORMS:
            refuse_absurd_names(taxonomy.names)
        return taxonomy


@contextmanager
def _garbage_collector_paused() -> Iterator[None]:
    """The collector would walk millions of new tuples again and again, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_workbook(file: File, is_known: IsKnown, options: TaxonomyOptions) -> Taxonomy:
    book = Workbook(file)
    rest = book.rows(book.find(options.sheet) if options.sheet else book.best_of(book.names, is_known))
    sample = list(islice(rest, SAMPLE_ROWS))
    rows = chain(sample, rest)
    if sample and not expects_header(sample, is_known, options):
        return read_headerless(list(rows), "row", options)
    grid = split_header(rows, is_known, file.name, "row", options.header)
    return read_table(grid.columns, grid.rows, "row", options)


def _read_text(text: str, file_name: str, is_known: IsKnown, options: TaxonomyOptions) -> Taxonomy:
    if not text.strip():
        raise HidecError(EMPTY_FILE)
    form = options.form or detect_syntax(normalise(_head(text)), file_name)
    if form == "json":
        return _read_json(text, options)
    text = normalise(text)
    if form == "yaml":
        return read_nested(parse_yaml(text), options)
    if form == "skos":
        return read_rdf(text, options.language)
    if form == "xml":
        return _read_xml(text, options)
    if form == "obo":
        return read_obo(filled_lines(text))
    return read_plain_text(text, is_known, file_name, options)


def _read_xml(text: str, options: TaxonomyOptions) -> Taxonomy:
    root = parse_xml(text)
    if label_studio.is_configuration(root):
        return label_studio.read_configuration(root, options.name_column)
    raise HidecError(
        f"XML with the root <{local_name(root)}> is not read: only RDF/XML and Label Studio's configurations are. "
        "Export it as one of those, as Turtle or as a table. If each line is a name, give --form paths."
    )


def _head(text: str) -> str:
    """The first chunk of the text, cut at a line end if its second half has one."""
    line_end = text.rfind("\n", CHUNK // 2, CHUNK)
    if line_end < 0:
        return text[:CHUNK]
    return text[: line_end + 1]


def _read_saved(text: str) -> Taxonomy | None:
    """What `Taxonomy.save` writes. It is neither normalised nor judged, so that it reads back equal."""
    if text.startswith(PATH_LINES_MARK + "\n"):
        if has_many_lines(text):
            check_line_count(text)
        return Taxonomy.from_paths(line for line in text.split("\n")[1:] if line.strip())
    if '"format_version"' in text:
        try:
            saved = json.loads(text)
        except (ValueError, RecursionError):
            return None  # `parse_json` says what is wrong.
        if isinstance(saved, dict) and "format_version" in saved:
            return Taxonomy.from_dict(saved)
    return None


def _read_json(text: str, options: TaxonomyOptions) -> Taxonomy:
    """JSON lines, or one document."""
    first_line, _, other_lines = text.strip().partition("\n")
    if other_lines and is_json_object(first_line):
        records = [parse_json(line, number) for number, line in filled_lines(text)]
        return read_nested(records, options)
    return read_nested(parse_json(text), options)
