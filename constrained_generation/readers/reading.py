"""Opens a taxonomy file, tells its form from its content, and hands it to that form's reader."""

import gc
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import is_json_object, parse_json
from constrained_generation.files.excel import Workbook, is_workbook
from constrained_generation.files.markup import is_markup, is_uri
from constrained_generation.files.messages import EMPTY_FILE, quoted
from constrained_generation.files.readings import Reading, UnclearFileError, choice, trying_choices
from constrained_generation.files.text import CHUNK, normalise, open_file, whole_text
from constrained_generation.files.xml_documents import is_xml, local_name, parse_xml
from constrained_generation.files.yaml_documents import parse_yaml
from constrained_generation.labels.path_text import PATH_LINES_MARK
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import take
from constrained_generation.readers.draft import Draft
from constrained_generation.readers.grids import read_plain_text, read_workbook, refuse_too_many
from constrained_generation.readers.label_studio import has_choices, read_configuration
from constrained_generation.readers.lines import filled_lines, is_comment
from constrained_generation.readers.nested import read_nested
from constrained_generation.readers.obo import read_obo
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.rdf import NAMESPACES, read_rdf
from constrained_generation.readers.roles import is_column_name

_CODE_FENCE = re.compile(r"\A\s*```\w*\n(.*)\n```\s*\Z", re.DOTALL)
"""Markdown's fence around the whole text, as it is copied from a chat or a README."""
_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[{"\]]|$))')
_TURTLE_START = re.compile(r"\s*(@prefix\s|@base\s|(PREFIX|BASE)\s.*<|<\w+:[^\s>]*>(\s+(a\s|<|\w*:)|\s*$))", re.I)
_URI_AND_NAME = re.compile(r"<?\w+:[^\s>]+>?\t(?!<?\w+:\S+(\t|$)).+(?<! [.;])")
"""A row of a vocabulary for Annif starts like Turtle. But it has no second URI, and ends no statement."""
_YAML_KEY = re.compile(r"\s*(?:- +)?(?P<key>[^\t]+?):(?P<after>\s*$|\s+#|\s+[\[{&*|]|\s)")
"""`after` is a single space only if plain text follows the colon, as in `Note: misc`."""
_SAMPLE_NAMES = 2000


def read_taxonomy(path: str | os.PathLike[str], **given: Any) -> Taxonomy:
    """Read a taxonomy in any form. The keywords are the fields of `TaxonomyOptions`."""
    taxonomy, _ = read_and_explain(path, **given)
    return taxonomy


def read_and_explain(path: str | os.PathLike[str], **given: Any) -> tuple[Taxonomy, Reading]:
    """Like `read_taxonomy`, with how the file was read."""
    options = take(TaxonomyOptions, given, last=True)
    with open_file(path) as file, _garbage_collector_paused():
        encodings = [] if is_workbook(file) else [options.encoding] if options.encoding else file.encodings()
        if not encodings:
            read = partial(read_workbook, Workbook(file, show_indents=True))
        else:
            text = _CODE_FENCE.sub(r"\n\1", whole_text(file.text(encodings[0])))  # The lines keep their numbers.
            if (saved := _read_saved(text)) is not None:
                return saved, Reading("This file was saved by hidec.", _summary(saved))
            read = partial(_read_decoded, text, encodings, file.name)
        with trying_choices(lambda more: _summary(_read_plausibly(read, replace(options, **more)).taxonomy)):
            draft = _read_plausibly(read, options)
        return draft.take(), Reading(" ".join(draft.sentences), _summary(draft.taxonomy), draft.flags)


def _read_decoded(text: str, encodings: Sequence[str], file_name: str, options: TaxonomyOptions) -> Draft:
    """`text` is in the first of the encodings. Any other that fits the file is offered too."""
    first = encodings[0]
    texts = {each: text if each == first else text.encode(first).decode(each, "replace") for each in encodings}
    if len(texts) > 1 and not options.encoding:
        words = {each: re.findall(r"\w*[^\0-\x7f]\w*", texts[each]) for each in texts}
        shared = set.intersection(*map(set, words.values()))
        differing = {each: [word for word in dict.fromkeys(words[each]) if word not in shared] for each in texts}
        choices = [choice(f"It has the words {quoted(differing[each], 3)}.", encoding=each) for each in texts]
        raise UnclearFileError("it is not UTF-8, and its accents can be read in two ways.", choices)
    draft = _read_text(texts[options.encoding or first], file_name, options)
    if not (options.encoding or first.startswith("utf")):
        draft.notes.append(f"{file_name} was read as {first}. If its letters look wrong, give --encoding.")
    return draft


def _read_plausibly(read: Callable[[TaxonomyOptions], Draft], options: TaxonomyOptions) -> Draft:
    """URIs or markup in place of names mean that the file was misread, unless the user says where the names are."""
    draft = read(options)
    names = draft.taxonomy.names[:: 1 + len(draft.ids) // _SAMPLE_NAMES]
    absurd = [name for name in names if is_uri(name) or is_markup(name)]
    is_stated = options.any_names or options.name_column or options.form in ("paths", "outline", "edges", "levels")
    if len(absurd) * 3 > len(names) and not is_stated:
        raise UnclearFileError(
            f"the labels' names would be URIs or markup, such as {quoted(absurd, 2)}. "
            "In a table, give --name-column with the column of names.",
            [choice("These are the names.", any_names=True)],
        )
    return draft


def _summary(taxonomy: Taxonomy) -> str:
    deepest = int(taxonomy.levels[: len(taxonomy)].argmax())
    example = " > ".join(f"{' '.join(name.split()):.40}" for name in taxonomy.path(deepest)[:6])
    count = f"{len(taxonomy):,} label{'s' if len(taxonomy) > 1 else ''}"
    size = f"a flat list of {count}" if taxonomy.depth == 1 else f"{count} in {taxonomy.depth} levels"
    return f"{size}, such as {example}"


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


def _read_saved(text: str) -> Taxonomy | None:
    """What `Taxonomy.save` writes. It is neither normalised nor judged, so that it reads back equal."""
    if text.startswith(PATH_LINES_MARK + "\n"):
        refuse_too_many(text)
        return Taxonomy.from_paths(line for line in text.split("\n")[1:] if line.strip())
    saved = None
    with suppress(ValueError, RecursionError):  # `parse_json` says what is wrong.
        saved = json.loads(text) if '"format_version"' in text else None
    return Taxonomy.from_dict(saved) if isinstance(saved, dict) and "format_version" in saved else None


def _read_text(text: str, file_name: str, options: TaxonomyOptions) -> Draft:
    if not text.strip():
        raise HidecError(EMPTY_FILE)
    form = options.form or _syntax(normalise(text[: text.rfind("\n", CHUNK // 2, CHUNK) + 1 or CHUNK]), file_name)
    if form == "json":
        first_line, _, other_lines = text.strip().partition("\n")
        if other_lines and is_json_object(first_line):
            return read_nested([parse_json(line, number) for number, line in filled_lines(text)], options)
        return read_nested(parse_json(text), options)
    text = normalise(text)
    if form == "yaml":
        return read_nested(parse_yaml(text), options)
    if form == "skos":
        return read_rdf(text, options.language)
    if form == "obo":
        return read_obo(text)
    if form != "xml":
        return read_plain_text(text, file_name, options)
    if has_choices(root := parse_xml(text)):
        return read_configuration(root, options.name_column)
    raise UnclearFileError(
        f"XML with the root <{local_name(root)}> is not read: only RDF/XML and Label Studio's configurations are. "
        "Export it as one of those, as Turtle or as a table.",
        [choice("It is no XML, and each line is a label.", form="paths")],
    )


def _syntax(head: str, file_name: str) -> str | None:
    """One of "json", "skos" (any RDF), "xml", "obo" and "yaml", or None for plain text. `head` is the file's start."""
    lines = [line.rstrip() for line in head.split("\n") if line.strip() and not is_comment(line.lstrip())]
    if all(map(_URI_AND_NAME.fullmatch, lines)):
        return None
    # JSON below a comment counts too, so that its error speaks of JSON.
    if any(map(_JSON_START.match, lines[: 5 if lines[0].startswith(("//", "/*")) else 1])):
        return "json"
    if _TURTLE_START.match(lines[0]):
        return "skos"
    if is_xml(head):
        is_owl_xml = "<Ontology" in head and "<rdf:RDF" not in head
        return "skos" if NAMESPACES["rdf"] in head and not is_owl_xml else "xml"
    if lines[0].startswith("format-version:") or "[Term]" in map(str.strip, lines):
        return "obo"
    return "yaml" if lines[0].strip() == "---" or _is_yaml(lines, head, file_name) else None


def _is_yaml(lines: Sequence[str], head: str, file_name: str) -> bool:
    """Many outlines are valid YAML too. The file's name settles only what its content leaves open."""
    if not lines[0].startswith(("- ", "---", "%YAML", "{", "[")) and not _YAML_KEY.match(lines[0]):
        return False
    keys = [match for line in lines if (match := _YAML_KEY.match(line))]
    has_indents = any(line.startswith(" ") for line in lines)
    if re.search(r"\.ya?ml(\.gz)?$", file_name.lower()) and (keys or not has_indents):
        return True
    has_sure_key = any(match["after"] != " " or is_column_name(match["key"]) for match in keys)
    all_lines_fit = all(line.startswith((" ", "- ")) or _YAML_KEY.match(line) for line in lines)
    is_outline_with_colons = has_indents and len(keys) < len(lines) and "- " not in head
    return has_sure_key and all_lines_fit and not is_outline_with_colons
