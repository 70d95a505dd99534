"""Texts and their labels, from any source.

Code in released checkpoints calls `read_texts` and `detect_text_columns` by name, so they must stay here.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, groupby, islice
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.files.readings import trying_choices
from constrained_generation.labels.lookup import Label, fold
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.table_cells import is_frame
from modeling_hidec.data.columns import like_training, text_columns, text_of
from modeling_hidec.data.corrections import corrected, unchecked_rows
from modeling_hidec.data.label_inference import Path, detect_path_separator, infer_paths, written_labels
from modeling_hidec.data.label_matching import Matcher, Matches, is_settled
from modeling_hidec.data.labelled_rows import LabelledRows, read_labelled_rows
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.data.report import SHOWN_ROWS, Report, example_lines, line, outcome
from modeling_hidec.data.rows import Cells
from modeling_hidec.data.sheet_columns import RANDOM
from modeling_hidec.data.tables import Source, can_read_twice, open_table, sources_in
from modeling_hidec.progress import Progress


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    labels: list[list[Label]]
    """Each row's labels, as they are written."""
    places: list[str]
    """Where each row stands, such as `train.csv, line 7`."""
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)
    """What was detected about the labels, to tell the user."""
    text_columns: list[str] = field(default_factory=list)
    """Of several sources, those of the first."""
    row_numbers: list[int] = field(default_factory=list)
    """Each row's number within its source, from 0. Rows that were left out are counted too."""
    source_numbers: list[int] = field(default_factory=list)
    """Each row's source, from 0."""
    origins: list[str] = field(default_factory=list)
    """How each row came to be labelled, where its format says so."""
    readings: list[Report] = field(default_factory=list)
    """What was understood of each source."""
    taxonomy: Taxonomy | None = None
    """The first that a source carries with it."""
    unlabelled_texts: list[str] = field(default_factory=list)
    """The texts of the rows that were left out because nobody has labelled them yet."""
    unchecked: list[str | None] = field(default_factory=list)
    """The random rows of review sheets that came back without a usable label: each text, or None if it was deleted."""
    weights: list[float] = field(default_factory=list)
    """Empty without a `weight_column`."""
    cells: list[Cells] = field(default_factory=list)
    """Each row's own, if the options are `KeepingCells`."""

    def where(self, is_kept: Sequence[bool]) -> "Examples":
        by_row = ("texts", "labels", "places", "row_numbers", "source_numbers", "origins", "weights", "cells")
        kept: dict[str, Any] = {name: list(compress(getattr(self, name), is_kept)) for name in by_row}
        return replace(self, **kept)

    def resolve(self, taxonomy: Taxonomy, may_skip: bool = True) -> NodeSets:
        """Each row's nodes, without those that another of them implies.

        A label that fits no node, or several, is an error. `may_skip` says that --skip-unknown applies to them.
        """
        matcher = Matcher(taxonomy, self.options)
        rows = self._match(matcher)
        node_lists = []
        for place, matches in zip(self.places, rows, strict=True):
            try:
                node_lists.append(matcher.settle(matches))
            except HidecError as error:
                unsettled = len(rows) - sum(map(is_settled, rows))
                advice = ", which --skip-unknown leaves out" if may_skip else ". Correct them, or delete those rows"
                raise HidecError(
                    f"{place}: {error} Such labels are in {unsettled:,} of the {len(rows):,} rows{advice}."
                ) from None
        return NodeSets.from_lists(node_lists).deepest(taxonomy)

    def usable(self, taxonomy: Taxonomy) -> "Examples":
        """The examples without the rows that `resolve` would refuse, if the options ask to skip those."""
        if not self.options.skip_unknown:
            return self
        rows = self._match(Matcher(taxonomy, self.options))
        is_kept = [is_settled(matches) for matches in rows]
        if not any(is_kept):
            raise HidecError(f"{self.places[0]}: no row's labels are in the taxonomy. Check it, and --label-column.")
        if not all(is_kept):
            first_place = self.places[is_kept.index(False)]
            warn(
                f"Skipped {is_kept.count(False):,} of {len(is_kept):,} rows for unknown or ambiguous "
                f"labels, first at {first_place}: {quoted(_unsettled_labels(rows))}."
            )
        dropped = self.where([not kept for kept in is_kept])
        unchecked = compress(dropped.texts, [origin == RANDOM for origin in dropped.origins])
        return replace(self.where(is_kept), unchecked=[*self.unchecked, *unchecked])

    def preview(self, taxonomy: Taxonomy) -> Iterator[str]:
        """Lines with the format, the columns used and left out, the counts, and the first rows."""
        rows = self.resolve(taxonomy).to_lists()
        for report in self.readings:
            yield from report.lines()
        several = sum(len(nodes) > 1 for nodes in rows)
        used = {node for nodes in rows for node in nodes}
        yield line("Rows read", f"{len(rows):,}, of which {several:,} with several labels")
        if self.unchecked:
            yield line("Random rows", f"{len(self.unchecked):,} skipped or deleted")
        yield line("Taxonomy", f"{len(taxonomy):,} nodes, {taxonomy.depth} deep, {len(used):,} used as labels")
        for note in self.notes:
            yield line("Detected", note)
        for text, nodes in zip(self.texts[:SHOWN_ROWS], rows, strict=False):
            yield ""
            yield from example_lines(text, nodes, taxonomy)

    def labels_by_source(self) -> list[list[list[Label]]]:
        sizes = [len(list(rows)) for _, rows in groupby(self.source_numbers)] or [len(self.labels)]
        remaining = iter(self.labels)
        return [list(islice(remaining, size)) for size in sizes]

    def _match(self, matcher: Matcher) -> list[Matches]:
        rows: list[Matches] = []
        try:
            for source_labels in self.labels_by_source():
                lists_are_paths = matcher.lists_are_paths(source_labels)
                for labels in source_labels:
                    rows.append(matcher.match(labels, lists_are_paths))
        except HidecError as error:
            raise HidecError(f"{self.places[len(rows)]}: {error}") from None
        return rows


def _unsettled_labels(rows: Sequence[Matches]) -> list[str]:
    """The distinct labels that fit no node or several, as texts."""
    labels = (label for matches in rows for label, nodes in matches if len(nodes) != 1)
    return list(dict.fromkeys(label if isinstance(label, str) else join_path(label) for label in labels))


def read_examples(
    source: Source,
    options: ReadOptions,
    split: str,
    taxonomy: Taxonomy | None = None,
    trained_columns: Sequence[str] | None = None,
) -> Examples:
    """Read labelled rows.

    Args:
        source: Anything that `open_table` takes, or a list of such, each with columns of its own.
        options: What the user says about the source. The rest is detected.
        split: Which split to read of a data set that has several, unless the options name one.
        taxonomy: Helps to find a column of labels whose name says nothing.
        trained_columns: The columns from which a model's training took its texts.
    """
    source = list(source) if isinstance(source, Iterator) and not is_frame(source) else source

    def attempt(more: Mapping[str, Any]) -> str:
        return _outcome([_read_examples(source, replace(options, **more), split, taxonomy, trained_columns)], taxonomy)

    with trying_choices(attempt) if all(map(can_read_twice, sources_in(source))) else nullcontext():
        return _read_examples(source, options, split, taxonomy, trained_columns)


def _outcome(parts: list[Examples], taxonomy: Taxonomy | None) -> str:
    taxonomy, [examples, *_] = _with_taxonomy(parts, taxonomy, Progress(quiet=True))
    return outcome(examples.texts, examples.resolve(taxonomy).to_lists(), taxonomy)


def _read_examples(
    source: Source, options: ReadOptions, split: str, taxonomy: Taxonomy | None, trained_columns: Sequence[str] | None
) -> Examples:
    matcher = Matcher(taxonomy, options) if taxonomy else None
    parts: list[LabelledRows] = []
    carried = None
    for each in sources_in(source):
        with open_table(each, options, split) as table:
            can_reopen = can_read_twice(each) and not table.further_tabs
            reopen = partial(open_table, each, options, split) if can_reopen else None
            for tab in (table, *table.further_tabs):
                parts.append(read_labelled_rows(tab, like_training(options, tab, trained_columns), matcher, reopen))
            carried = carried or table.layout.taxonomy
    unchecked = unchecked_rows(parts)
    parts = corrected(parts, matcher or (Matcher(carried, options) if carried else None))
    rows = [row for part in parts for row in part.rows]
    if not rows:
        raise HidecError(f"{parts[0].report.note()} No row has a label yet. Label some, or see --label-column.")
    return Examples(
        texts=[row.text for row in rows],
        labels=[row.labels for row in rows],
        places=[row.place for row in rows],
        options=options,
        text_columns=parts[0].report.text_columns,
        row_numbers=[row.number for row in rows],
        source_numbers=[number for number, part in enumerate(parts) for _ in part.rows],
        origins=[row.origin for row in rows],
        unlabelled_texts=[text for part in parts for text in part.unlabelled_texts],
        unchecked=unchecked,
        readings=[part.report for part in parts],
        taxonomy=carried,
        weights=[row.weight for row in rows if options.weight_column],
        cells=[row.cells for row in rows if row.cells is not None],
    )


def read_rows(
    source: Source, trained_columns: Sequence[str] | None = None, options: TextOptions | None = None
) -> Iterator[tuple[str, Cells]]:
    """Stream each row of any table that `hidec predict` reads, as its text and all its cells.

    Args:
        trained_columns: The columns from which a model's training took its texts. By default they are detected.
    """
    options = options or TextOptions()
    with open_table(source, options, "test") as table:
        columns = text_columns(table, like_training(options, table, trained_columns))
        for place, row in table.records():
            yield text_of(place, row, columns), row


def read_texts(
    source: Source, options: TextOptions | None = None, trained_columns: Sequence[str] | None = None
) -> Iterator[str]:
    return (text for text, _ in read_rows(source, trained_columns, options))


def read_unlabelled(
    source: Source, options: TextOptions, progress: Progress, trained_columns: Sequence[str] | None = None
) -> list[str]:
    """The texts that a model is to learn from without labels, also the blank ones."""
    with open_table(source, options, "train") as table:
        columns = text_columns(table, like_training(options, table, trained_columns))
        texts = [text_of(place, row, columns) for place, row in table.records()]
    if not any(texts):
        raise HidecError(f"{table.name} has no text.")
    progress.say(f"{table.name}: texts from {quoted(columns, 20)}.")
    return texts


def detect_text_columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return text_columns(object_table(rows), TextOptions())


def with_taxonomy(
    parts: list[Examples],
    taxonomy: Taxonomy | None,
    progress: Progress,
) -> tuple[Taxonomy, list[Examples]]:
    """The taxonomy, inferred if there is none, and the rows that are usable with it.

    What was detected in each part is told to the user through `progress`.
    """

    def attempt(more: Mapping[str, Any]) -> str:
        return _outcome([replace(part, options=replace(part.options, **more)) for part in parts], taxonomy)

    with trying_choices(attempt):
        return _with_taxonomy(parts, taxonomy, progress)


def _with_taxonomy(
    parts: list[Examples], taxonomy: Taxonomy | None, progress: Progress
) -> tuple[Taxonomy, list[Examples]]:
    taxonomy = taxonomy or parts[0].taxonomy
    as_written = parts
    if taxonomy is None:
        parts = spell_out(parts)
        taxonomy = infer_taxonomy(*parts)
    for part in as_written:
        matcher = Matcher(taxonomy, part.options)
        for place, labels in zip(part.places, part.labels, strict=True):
            try:
                matcher.refuse_lost_zeros(labels)
            except HidecError as error:
                raise HidecError(f"{place}: {error}") from None
    for part in parts:
        for note in [*map(Report.note, part.readings), *part.notes]:
            progress.say(note)
    return taxonomy, [part.usable(taxonomy) for part in parts]


def spell_out(parts: list[Examples]) -> list[Examples]:
    """The same examples with each label as a list of names, for data that comes without a taxonomy.

    The parts are judged together, and the first gets the notes on how their labels were read.
    """
    rows = [labels for part in parts for labels in part.labels]
    places = [place for part in parts for place in part.places]

    def place_of(label: str) -> str:
        return next(place for place, row in zip(places, rows, strict=True) if label in row)

    row_paths: list[list[Path]] = [[] for _ in rows]
    notes = []
    for indices in _judged_together(parts):
        group_paths, group_notes = infer_paths([rows[index] for index in indices], parts[0].options, place_of)
        notes += group_notes
        for index, paths in zip(indices, group_paths, strict=True):
            row_paths[index] = paths
    for place, paths in zip(places, row_paths, strict=True):
        for path in paths:
            if len(path) > MAX_NESTING:
                check_limit(len(path), MAX_NESTING, f"{place}: the number of names in the path")
            if not all(path):
                raise HidecError(f"{place}: the label {join_path(path)!r} has an empty name. Write it as 'A > B > C'.")

    remaining = iter(row_paths)
    spelled = [replace(part, labels=[list(paths) for paths in islice(remaining, len(part.labels))]) for part in parts]
    spelled[0] = replace(spelled[0], notes=spelled[0].notes + notes)
    return spelled


def _judged_together(parts: Sequence[Examples]) -> list[list[int]]:
    """Groups of rows, numbered across the parts. All are one group, unless sources write their paths differently.

    A source whose own labels show no separator, and every later part, goes with the first that shows one.
    """
    sources = parts[0].labels_by_source()
    total = sum(len(part.labels) for part in parts)
    if len(sources) == 1 or parts[0].options.path_separator:
        return [list(range(total))]
    separators: list[str | None] = []
    for rows in sources:
        texts = written_labels(rows)
        separator = detect_path_separator(texts)
        is_shown = any(separator in text for text in texts)
        separators += [separator if is_shown else None] * len(rows)
    separators += [None] * (total - len(separators))
    first = next(filter(None, separators), None)
    groups = defaultdict(list)
    for index, own in enumerate(separators):
        groups[own or first].append(index)
    return list(groups.values())


def infer_taxonomy(*parts: Examples) -> Taxonomy:
    """The tree that the labels spell. The order of its nodes does not depend on that of the rows."""
    rows = (labels for part in spell_out(list(parts)) for labels in part.labels)
    paths = {tuple(map(str, label)) for labels in rows for label in labels}
    if not paths:
        raise HidecError("No row has a label, so there is nothing to learn.")
    taxonomy = Taxonomy.from_paths(sorted(paths))
    _warn_of_alike_siblings(taxonomy)
    return taxonomy


def _warn_of_alike_siblings(taxonomy: Taxonomy) -> None:
    spellings = defaultdict(list)
    for node, name in enumerate(taxonomy.names):
        parent = taxonomy.first_parents[node]
        spellings[parent, fold(name)].append(repr(taxonomy.ids[node]))
    alike = [" and ".join(ids) for ids in spellings.values() if len(ids) > 1]
    if alike:
        warn(f"Labels that differ only in case or spacing stay distinct: {some(alike)}. A --taxonomy would join them.")
