"""Move a model to a new edition of its taxonomy without training it again, and print what changed."""

import argparse
import json
from typing import Any

from modeling_hidec.cli.arguments import add_output_arguments
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.cli.taxonomy_flags import add_taxonomy_flags, read_given_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.storage.options import OpenOptions

EXAMPLE = "hidec update model --taxonomy categories-new.txt --output new-model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint's folder or Hub id")
    parser.add_argument("--taxonomy", metavar="NEW", required=True, help="the new edition")
    add_output_arguments(parser, "the new checkpoint's folder")
    parser.add_argument("--mapping", metavar="FILE", help="a table of old and new labels, with any splits and merges")
    parser.add_argument("--examples", metavar="FILE", help="texts and labels, for new categories to start from")
    parser.add_argument("--json", dest="as_json", action="store_true", help="print one JSON object")
    add_options(parser, "opening the model", OpenOptions)
    add_options(parser, "reading the examples (all detected by default)", ReadOptions)
    add_taxonomy_flags(parser)


def run(as_json: bool, **arguments: Any) -> None:
    edition = read_given_taxonomy(arguments)

    from modeling_hidec.training.update.run import update

    _, changes = update(taxonomy=edition, **arguments)
    if as_json:
        print(json.dumps(changes, ensure_ascii=False))
        return
    print(", ".join(f"{len(nodes):,} {kind}" for kind, nodes in changes.items()))
    for kind, nodes in changes.items():
        for node in nodes:
            labels = [node[key] for key in ("old", "new") if key in node]
            print(f"{kind:<9}{' -> '.join(labels)}")
