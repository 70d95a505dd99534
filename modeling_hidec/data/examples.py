"""Texts and their labels, from any source.

Code in checkpoints calls `read_texts` and `detect_text_columns` by name, so they must stay here.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, groupby, islice
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.labels.lookup import Label, fold
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data.columns import label_columns, like_training, text_columns, text_of
from modeling_hidec.data.label_cells import labels_of
from modeling_hidec.data.label_inference import infer_paths
from modeling_hidec.data.label_matching import Matcher, Matches, is_settled
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.data.tables import Source, open_table, sources_in
from modeling_hidec.progress import Progress

_MANY_BLANK = 0.1
"""From this share of rows on, blank labels get a warning."""


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    labels: list[list[Label]]
    """Each row's labels, as they are written."""
    places: list[str]
    """Where each row stands, such as `train.csv, line 7`."""
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)
    """What was detected, to tell the user."""
    text_columns: list[str] = field(default_factory=list)
    """Of several sources, those of the first."""
    row_numbers: list[int] = field(default_factory=list)
    """Each row's number within its source, from 0. Rows that were left out are counted too."""
    source_numbers: list[int] = field(default_factory=list)
    """Each row's source, from 0."""
    unlabelled_texts: list[str] = field(default_factory=list)
    """The texts of the rows that were left out because nobody has labelled them yet."""

    def where(self, is_kept: Sequence[bool]) -> "Examples":
        return replace(
            self,
            texts=list(compress(self.texts, is_kept)),
            labels=list(compress(self.labels, is_kept)),
            places=list(compress(self.places, is_kept)),
            row_numbers=list(compress(self.row_numbers, is_kept)),
            source_numbers=list(compress(self.source_numbers, is_kept)),
        )

    def resolve(self, taxonomy: Taxonomy) -> NodeSets:
        """Each row's nodes, without those that another of them implies.

        A label that fits no node, or several, is an error.
        """
        matcher = Matcher(taxonomy, self.options)
        rows = self._match(matcher)
        node_lists = []
        for place, matches in zip(self.places, rows, strict=True):
            try:
                node_lists.append(matcher.settle(matches))
            except HidecError as error:
                unsettled = len(rows) - sum(map(is_settled, rows))
                raise HidecError(
                    f"{place}: {error} Such labels are in {unsettled:,} of the {len(rows):,} rows, "
                    "which --skip-unknown leaves out."
                ) from None
        return NodeSets.from_lists(node_lists).deepest(taxonomy)

    def usable(self, taxonomy: Taxonomy) -> "Examples":
        """The examples without the rows that `resolve` would refuse, if the options ask to skip those."""
        if not self.options.skip_unknown:
            return self
        rows = self._match(Matcher(taxonomy, self.options))
        is_kept = [is_settled(matches) for matches in rows]
        if not any(is_kept):
            raise HidecError(
                f"{self.places[0]}: no row's labels are in the taxonomy. Check --label-column and the taxonomy."
            )
        if not all(is_kept):
            first_place = self.places[is_kept.index(False)]
            warn(
                f"Skipped {is_kept.count(False):,} of {len(is_kept):,} rows for unknown or ambiguous "
                f"labels, first at {first_place}: {quoted(_unsettled_labels(rows))}."
            )
        return self.where(is_kept)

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
    texts = []
    for matches in rows:
        for label, nodes in matches:
            if len(nodes) != 1:
                texts.append(label if isinstance(label, str) else join_path(label))
    return list(dict.fromkeys(texts))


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
    matcher = Matcher(taxonomy, options) if taxonomy else None
    parts = [_read_source(each, options, split, matcher, trained_columns) for each in sources_in(source)]
    examples = _joined(parts)
    if not examples.texts:
        raise HidecError(f"{parts[0].notes[0]} No row has a label yet. Label some, or see --label-column.")
    return examples


def _joined(parts: Sequence[Examples]) -> Examples:
    return replace(
        parts[0],
        texts=[text for part in parts for text in part.texts],
        labels=[labels for part in parts for labels in part.labels],
        places=[place for part in parts for place in part.places],
        notes=[note for part in parts for note in part.notes],
        row_numbers=[number for part in parts for number in part.row_numbers],
        source_numbers=[number for number, part in enumerate(parts) for _ in part.texts],
        unlabelled_texts=[text for part in parts for text in part.unlabelled_texts],
    )


def _read_source(
    source: Source,
    options: ReadOptions,
    split: str,
    matcher: Matcher | None,
    trained_columns: Sequence[str] | None,
) -> Examples:
    texts = []
    labels = []
    places = []
    with open_table(source, options, split) as table:
        column_options = like_training(options, table, trained_columns)
        for_labels = label_columns(table, column_options, matcher)
        for_texts = text_columns(table, column_options, taken=for_labels)
        for place, row in table.records():
            texts.append(text_of(place, row, for_texts))
            labels.append(labels_of(place, row, for_labels))
            places.append(place)
    if not any(texts):
        raise HidecError(f"{table.name}: every text in {quoted(for_texts)} is empty. Give --text-column.")

    label_source = quoted(for_labels, 20)
    if len(for_labels) > 1:
        label_source = f"the levels {label_source}"
    note = f"{table.name}: texts from {quoted(for_texts, 20)}; labels from {label_source}."
    if without_text := texts.count(""):
        note += f" Rows with no text, which are kept: {without_text:,}."
    examples = Examples(texts, labels, places, options, [note], for_texts, row_numbers=list(range(len(texts))))
    return _settle_blank_labels(examples, table.name, split)


def _settle_blank_labels(examples: Examples, name: str, split: str) -> Examples:
    """Keep the rows with a blank label as belonging nowhere, or leave them out, as the options say."""
    blank = examples.labels.count([])
    if not blank:
        return examples
    [note] = examples.notes
    if examples.options.blank_labels == "unlabelled":
        has_label = [bool(labels) for labels in examples.labels]
        unlabelled = [text for text, labels in zip(examples.texts, examples.labels, strict=True) if not labels]
        note += f" Unlabelled rows, which are left out: {blank:,}."
        return replace(examples.where(has_label), notes=[note], unlabelled_texts=unlabelled)
    if examples.options.blank_labels is None and blank >= _MANY_BLANK * len(examples.labels):
        verb = "taught" if split == "train" else "scored"
        warn(
            f"{name}: {blank:,} of the {len(examples.labels):,} rows have a blank label, and are {verb} as "
            'belonging nowhere. Blank is not always "no label": if nobody has labelled them yet, give '
            "--blank-labels unlabelled. If they do belong nowhere, give --blank-labels no-label."
        )
    return replace(examples, notes=[f"{note} Rows with no label, which are kept: {blank:,}."])


def read_texts(
    source: Source,
    options: TextOptions | None = None,
    trained_columns: Sequence[str] | None = None,
) -> Iterator[str]:
    """The texts alone, streamed."""
    options = options or TextOptions()
    with open_table(source, options, "test") as table:
        columns = text_columns(table, like_training(options, table, trained_columns))
        for place, row in table.records():
            yield text_of(place, row, columns)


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
    if taxonomy is None:
        parts = spell_out(parts)
        taxonomy = infer_taxonomy(*parts)
    for part in parts:
        for note in part.notes:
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

    row_paths, notes = infer_paths(rows, parts[0].options, place_of)
    for place, paths in zip(places, row_paths, strict=True):
        for path in paths:
            if len(path) > MAX_NESTING:
                check_limit(len(path), MAX_NESTING, f"{place}: the number of names in the path")
            if not all(path):
                raise HidecError(f"{place}: the label {join_path(path)!r} has an empty name. Write it as 'A > B > C'.")

    remaining = iter(row_paths)
    spelled = []
    for part in parts:
        own_rows = islice(remaining, len(part.labels))
        spelled.append(replace(part, labels=[list(paths) for paths in own_rows]))
    spelled[0] = replace(spelled[0], notes=spelled[0].notes + notes)
    return spelled


def infer_taxonomy(*parts: Examples) -> Taxonomy:
    """The tree that the labels spell. The order of its nodes does not depend on that of the rows."""
    paths: set[tuple[str, ...]] = set()
    for part in spell_out(list(parts)):
        for labels in part.labels:
            paths.update(map(tuple, labels))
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
