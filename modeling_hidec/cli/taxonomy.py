"""Check a taxonomy file: say how it is read, print its counts and its tree, and save it in another form."""

import argparse
import json
import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.readings import Reading
from constrained_generation.grammars.other_engines import to_gbnf, to_json_schema
from constrained_generation.labels.label_studio import to_label_studio
from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.summary import counts, tree_lines
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers import read_and_explain
from constrained_generation.readers.options import TaxonomyOptions
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.storage.files import check_output, replacing

EXAMPLE = "hidec taxonomy categories.xlsx --depth 2 --output taxonomy.json"
TITLES = {
    "nodes": "Nodes",
    "top_level": "At the top level",
    "multi_parent": "With several parents",
    "depth": "Depth",
}
FOR_OTHER_PROGRAMS: dict[str, Callable[[Taxonomy], str]] = {
    ".schema.json": lambda taxonomy: json.dumps(to_json_schema(taxonomy), ensure_ascii=False, indent=1) + "\n",
    ".gbnf": to_gbnf,
    ".xml": to_label_studio,
}
_WIDTH = 100
ENDINGS = ".json, .txt (path lines), .gbnf or .schema.json (to constrain a language model), or .xml (Label Studio)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a taxonomy in any accepted form")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print only the counts, as JSON")
    parser.add_argument("--depth", type=int, default=1, metavar="N", help="levels of the tree to print (default: 1)")
    parser.add_argument("--output", metavar="FILE", help=f"save it; the name ends in {ENDINGS}")
    parser.add_argument(
        "--branch",
        action="append",
        metavar="LABEL",
        help="keep only this label and what is below and above it; repeatable",
    )
    add_options(parser, "reading (all detected by default)", TaxonomyOptions)


def run(file: str, as_json: bool, depth: int, output: str | None, branch: list[str] | None, **options: Any) -> None:
    if depth < 0:
        raise HidecError(f"--depth must be 0 or more, not {depth}.")
    read = partial(_read, file, branch, options)
    taxonomy, reading = _read_and_save(read, file, output) if output else read()
    if as_json:
        print(json.dumps(counts(taxonomy)))
        return
    print(textwrap.fill(reading.description, _WIDTH, break_long_words=False, break_on_hyphens=False), end="\n\n")
    for name, count in counts(taxonomy).items():
        print(f"{TITLES[name]:<22}{count:>10,}")
    if not depth:
        return
    if branch:  # The levels count from the deepest of the branches.
        lookup = Lookup(taxonomy)
        depth += max(taxonomy.levels[lookup.find(label)] for label in branch)
    print()
    for line in tree_lines(taxonomy, depth):
        print(line)


def _read(file: str, branch: list[str] | None, options: dict[str, Any]) -> tuple[Taxonomy, Reading]:
    taxonomy, reading = read_and_explain(file, **options)
    try:
        return taxonomy.branch(*branch) if branch else taxonomy, reading
    except HidecError as error:
        raise HidecError(f"--branch: {error}") from None


def _read_and_save(read: Callable[[], tuple[Taxonomy, Reading]], file: str, output: str) -> tuple[Taxonomy, Reading]:
    """The output is checked first, so that a mistake in it is reported before a large file is read."""
    name = output.lower()
    export = next((form for ending, form in FOR_OTHER_PROGRAMS.items() if name.endswith(ending)), None)
    if export is None and not name.endswith((".json", ".txt")):
        raise HidecError(f"Cannot tell what to write to {output}. End it in {ENDINGS}.")
    from modeling_hidec.tasks.output.checks import check_holds_no_review

    check_output(output, file)
    check_holds_no_review(output)
    with replacing(output) as draft:
        taxonomy, reading = read()
        if export:
            draft.write_text(export(taxonomy), encoding="utf-8", errors="backslashreplace")
        else:
            taxonomy.save(draft, path_lines=name.endswith(".txt"))
    return taxonomy, reading
