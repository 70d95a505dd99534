"""One call from two taxonomies to a sheet of rules."""

import csv
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.rule_table import NOTE_MARK
from modeling_hidec.core.text import readable
from modeling_hidec.data.options import KeepingCells, ReadOptions
from modeling_hidec.data.rule_files import CANDIDATE, LABEL, OLD
from modeling_hidec.data.sheet_columns import BETWEEN_LABELS
from modeling_hidec.data.tables import Source
from modeling_hidec.progress import Progress
from modeling_hidec.storage.files import check_output, replacing
from modeling_hidec.storage.opening import Model, open_model
from modeling_hidec.tasks.map.categories import Category, named, read_categories
from modeling_hidec.tasks.map.proposals import MOST_LABELS, Proposal, proposals
from modeling_hidec.tasks.output import workbook
from modeling_hidec.tasks.output.formats import DELIMITERS, WORKBOOK, added_cell
from modeling_hidec.training.language import default_encoder
from modeling_hidec.training.zero_shot import init

CHOICES = [CANDIDATE.format(number) for number in range(1, MOST_LABELS + 1)]
CONFIDENCE = f"{NOTE_MARK} confidence"
SHOWN_CHARACTERS = 80


@documents_options(ReadOptions)
def map_taxonomy(
    old: Taxonomy | Source,
    new: Taxonomy | Model,
    output: str | os.PathLike[str] | None = None,
    *,
    examples: Source | None = None,
    encoder: str | os.PathLike[str] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """Propose the new labels for each old category, as `hidec map` does. Returns the rules, the least sure first.

    Args:
        old: A `Taxonomy` or its file, or a table of products, whose texts then show what each category holds.
        new: A `Taxonomy` or its file, or a model of it.
        output: The sheet to check, as .xlsx, .csv or .tsv.
        examples: Texts with their labels in the taxonomy `old`.
        encoder: Compares the texts with the names of a `new` that is no model.
    """
    reading = take(KeepingCells, options, last=True)
    progress = Progress(quiet)
    if output:
        _check(output, overwrite, old, new, examples)
    columns, categories = read_categories(old, examples, reading, progress)
    if LABEL in map(str.lower, columns):
        columns = [OLD if column.lower() == LABEL else column for column in columns]
    with TemporaryDirectory() as scratch:
        model = _model_of(new, categories, encoder, device, Path(scratch, "model"), progress)
        proposed = list(zip(categories, proposals(model, categories, progress), strict=True))
    # A blank cell matches anything, so a category without its lower levels must come after those with them.
    proposed.sort(key=lambda pair: (pair[0].cells.count(""), pair[1].confidence))
    rules = [_rule(model, columns, *pair) for pair in proposed]
    if output:
        _write(output, rules, model.taxonomy)
    divided = sum(len(own.nodes) > 1 for _, own in proposed)
    saved = f" Check {output} from the top, and then give it to `hidec predict` as --rules." if output else ""
    progress.say(f"{len(rules):,} categories, of which {divided:,} divide among several labels.{saved}")
    return rules


def _check(output: str | os.PathLike[str], overwrite: bool, *inputs: object) -> None:
    suffix = Path(output).suffix.lower()
    if suffix not in (WORKBOOK, *DELIMITERS) or not Path(output).resolve().parent.is_dir():
        raise HidecError(f"Cannot write {output}. Give an .xlsx, .csv or .tsv file in a folder that exists.")
    if suffix == WORKBOOK:
        import_extra("openpyxl", "excel")
    check_output(output, *inputs)
    if os.path.exists(output) and not overwrite:
        raise HidecError(f"{output} may hold checked rules. Choose another output, or give --overwrite.")


def _model_of(
    new: Taxonomy | Model,
    categories: list[Category],
    encoder: str | os.PathLike[str] | None,
    device: str | None,
    folder: Path,
    progress: Progress,
) -> Predictor:
    if isinstance(new, str | os.PathLike) and (os.path.isfile(new) or (Path(new).suffix and not os.path.isdir(new))):
        new = Taxonomy.from_file(new)
    if not isinstance(new, Taxonomy):
        if encoder:
            raise HidecError("A model brings its own encoder. Leave out --encoder.")
        return open_model(new, device)
    texts = [text for category in categories for text in (named(category.path), *category.texts[:1])]
    progress.say(f"Reading the {len(new):,} names of the new taxonomy.")
    return init(
        new, folder, encoder=encoder or default_encoder(texts, new, progress, labelled=False), device=device, quiet=True
    )


def _rule(model: Predictor, columns: list[str], category: Category, proposal: Proposal) -> dict[str, Any]:
    def spell(node: int) -> str:
        path = join_path(model.taxonomy.path(node))
        return path if model.lookup.matches(path) == [node] else model.taxonomy.ids[node]

    conditions = dict(zip(columns, category.cells, strict=True))
    spellings = {name: conditions.pop(name) for name in columns if name.startswith(f"{OLD}_") and OLD in columns}
    rule: dict[str, Any] = conditions | {LABEL: BETWEEN_LABELS.join(map(spell, proposal.nodes))}
    rule |= dict.fromkeys(CHOICES) | dict(zip(CHOICES, map(spell, proposal.suggestions), strict=False))
    shown = (" ".join(readable(text).split())[:SHOWN_CHARACTERS] for text in category.texts[:3])
    notes = {"products": len(category.texts), "examples": "; ".join(shown)}
    rule[CONFIDENCE] = round(float(proposal.confidence), 2)
    return rule | {f"{NOTE_MARK} {name}": cell for name, cell in notes.items()} | spellings


def _write(output: str | os.PathLike[str], rules: list[dict[str, Any]], taxonomy: Taxonomy) -> None:
    header = list(rules[0])
    rows = [list(rule.values()) for rule in rules]
    suffix = Path(output).suffix.lower()
    with replacing(output) as draft:
        if suffix == WORKBOOK:
            workbook.write_workbook(draft, workbook.Form(header, LABEL, CHOICES), rows, taxonomy)
            return
        with draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            csv.writer(file, delimiter=DELIMITERS[suffix]).writerows(map(added_cell, row) for row in [header, *rows])
