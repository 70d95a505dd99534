"""Opens a taxonomy file, and hands it to the reader of its form."""

import gc
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import is_json_object, parse_json
from constrained_generation.files.excel import Workbook, is_workbook
from constrained_generation.files.messages import EMPTY_FILE
from constrained_generation.files.readings import Reading
from constrained_generation.files.text import CHUNK, normalise, open_file, whole_text
from constrained_generation.files.xml_documents import local_name, parse_xml
from constrained_generation.files.yaml_documents import parse_yaml
from constrained_generation.labels.path_text import PATH_LINES_MARK
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers import label_studio
from constrained_generation.readers.choices import ChoiceError, Outcome, Reader, settle
from constrained_generation.readers.counting import check_distinct, has_many_lines
from constrained_generation.readers.detection import detect_syntax
from constrained_generation.readers.grids import read_workbook
from constrained_generation.readers.lines import filled_lines, stream_lines
from constrained_generation.readers.nested import read_nested
from constrained_generation.readers.obo import read_obo
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.plain_text import read_plain_text
from constrained_generation.readers.plausibility import refuse_absurd_names
from constrained_generation.readers.vocabularies import read_rdf

_LITERAL_FORMS = ("paths", "outline", "edges", "levels")
"""A user who gives one of these forms says that the cells or lines are the names."""
_CODE_FENCE = re.compile(r"\A\s*```\w*\n(.*)\n```\s*\Z", re.DOTALL)
"""Markdown's fence around the whole text, as it is copied from a chat or a README."""


def read_taxonomy(path: str | os.PathLike[str], **given: Any) -> Taxonomy:
    """Read a taxonomy in any form. The keywords are the fields of `TaxonomyOptions`."""
    taxonomy, _ = read_and_explain(path, **given)
    return taxonomy


def read_and_explain(path: str | os.PathLike[str], **given: Any) -> tuple[Taxonomy, Reading]:
    """Like `read_taxonomy`, with how the file was read."""
    options = TaxonomyOptions.from_keywords(given)
    with open_file(path) as file, _garbage_collector_paused():
        if is_workbook(file):
            read = partial(read_workbook, Workbook(file, show_indents=True))
        else:
            text = whole_text(file.text(options.encoding))
            text = _CODE_FENCE.sub(r"\n\1", text)  # A blank line in its place keeps the line numbers.
            if (saved := _read_saved(text)) is not None:
                return saved, Outcome(saved, "This file was saved by hidec.").reading({})
            read = partial(_read_text, text, file.name)
        outcome = settle(partial(_read_plausibly, read), options)
    return outcome.taxonomy, outcome.reading(outcome.flags)


def _read_plausibly(read: Reader, options: TaxonomyOptions) -> Outcome:
    outcome = read(options)
    if not options.any_names and not options.name_column and options.form not in _LITERAL_FORMS:
        refuse_absurd_names(outcome.taxonomy.names)
    return outcome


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


def _read_text(text: str, file_name: str, options: TaxonomyOptions) -> Outcome:
    if not text.strip():
        raise HidecError(EMPTY_FILE)
    form = options.form or detect_syntax(normalise(_head(text)), file_name)
    if form == "json":
        return read_nested(_parse_json_or_lines(text), options)
    text = normalise(text)
    if form == "yaml":
        return read_nested(parse_yaml(text), options)
    if form == "skos":
        return Outcome(read_rdf(text, options.language), "This is a SKOS or OWL vocabulary.")
    if form == "xml":
        return _read_xml(text, options)
    if form == "obo":
        return Outcome(read_obo(filled_lines(text)), "This is an OBO ontology, whose terms are linked by is_a.")
    return read_plain_text(text, file_name, options)


def _read_xml(text: str, options: TaxonomyOptions) -> Outcome:
    root = parse_xml(text)
    if label_studio.is_configuration(root):
        taxonomy = label_studio.read_configuration(root, options.name_column)
        return Outcome(taxonomy, "This is a configuration of Label Studio.")
    raise ChoiceError(
        f"XML with the root <{local_name(root)}> is not read: only RDF/XML and Label Studio's configurations are. "
        "Export it as one of those, as Turtle or as a table.",
        {"form": "paths"},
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
            check_distinct(line for line in stream_lines(text) if not line.startswith(PATH_LINES_MARK))
        return Taxonomy.from_paths(line for line in text.split("\n")[1:] if line.strip())
    if '"format_version"' in text:
        try:
            saved = json.loads(text)
        except (ValueError, RecursionError):
            return None  # `parse_json` says what is wrong.
        if isinstance(saved, dict) and "format_version" in saved:
            return Taxonomy.from_dict(saved)
    return None


def _parse_json_or_lines(text: str) -> Any:
    first_line, _, other_lines = text.strip().partition("\n")
    if other_lines and is_json_object(first_line):
        return [parse_json(line, number) for number, line in filled_lines(text)]
    return parse_json(text)
