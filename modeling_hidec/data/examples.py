"""Texts and their labels, from any source."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import naming, quoted, some, warn
from constrained_generation.labels.lookup import Label, fold
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data.columns import label_columns, like_training, text_columns, text_of
from modeling_hidec.data.label_cells import labels_of
from modeling_hidec.data.label_inference import infer_paths
from modeling_hidec.data.label_matching import Matcher, Matches
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.data.tables import Source, open_table
from modeling_hidec.progress import Progress


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    labels: list[list[Label]]
    places: list[str]
    """Where each row stands, such as `train.csv, line 7`."""
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)
    """What was detected, to tell the user."""
    text_columns: list[str] = field(default_factory=list)

    def resolve(self, taxonomy: Taxonomy) -> NodeSets:
        """Each row's nodes, without those that another of them implies."""
        matcher = Matcher(taxonomy, self.options)
        rows = self._match(matcher)
        if unsettled := [at for at, matches in enumerate(rows) if not _is_settled(matches)]:
            try:
                matcher.settle(rows[unsettled[0]])
            except HidecError as error:
                raise HidecError(
                    f"{self.places[unsettled[0]]}: {error} Such labels are in {len(unsettled):,} of the {len(rows):,} "
                    "rows, which --skip-unknown leaves out."
                ) from None
        return NodeSets.from_lists([matcher.settle(matches) for matches in rows]).deepest(taxonomy)

    def usable(self, taxonomy: Taxonomy) -> "Examples":
        """Without the rows that `resolve` would refuse, if the options ask to skip those."""
        if not self.options.skip_unknown:
            return self
        rows = self._match(Matcher(taxonomy, self.options))
        keep = [_is_settled(matches) for matches in rows]
        if not any(keep):
            raise HidecError(
                f"{self.places[0]}: no row's labels are in the taxonomy. Check --label-column and the taxonomy."
            )
        if not all(keep):
            unknown = {
                x if isinstance(x, str) else join_path(x): None for m in rows for x, nodes in m if len(nodes) != 1
            }
            warn(
                f"Skipped {keep.count(False):,} of {len(keep):,} rows for unknown or ambiguous labels, first at "
                f"{self.places[keep.index(False)]}: {quoted(unknown)}."
            )
        texts, labels, places = self.texts, self.labels, self.places
        return replace(
            self, texts=[*compress(texts, keep)], labels=[*compress(labels, keep)], places=[*compress(places, keep)]
        )

    def _match(self, matcher: Matcher) -> list[Matches]:
        are_paths = matcher.lists_are_paths(self.labels)
        rows: list[Matches] = []
        try:
            for labels in self.labels:
                rows.append(matcher.match(labels, are_paths))
        except HidecError as error:
            raise HidecError(f"{self.places[len(rows)]}: {error}") from None
        return rows


def _is_settled(matches: Matches) -> bool:
    return all(len(nodes) == 1 for _, nodes in matches)


def read_examples(
    source: Source,
    options: ReadOptions,
    split: str,
    taxonomy: Taxonomy | None = None,
    trained_columns: Sequence[str] | None = None,
) -> Examples:
    """A `taxonomy` helps to find a column of labels whose name says nothing. `trained_columns` are a model's texts."""
    with open_table(source, options, split) as table:
        chosen = like_training(options, table, trained_columns)
        for_labels = label_columns(table, chosen, Matcher(taxonomy, options) if taxonomy else None)
        for_texts = text_columns(table, chosen, for_labels)
        examples = Examples([], [], [], options, text_columns=for_texts)
        for place, row in table.records():
            examples.texts.append(text_of(place, row, for_texts))
            examples.labels.append(labels_of(place, row, for_labels))
            examples.places.append(place)
    if not any(examples.texts):
        raise HidecError(f"{table.name}: every text in {quoted(for_texts)} is empty. Give --text-column.")
    empty = {"text": examples.texts.count(""), "label": examples.labels.count([])}
    examples.notes.append(
        f"{table.name}: texts from {quoted(for_texts, 20)}; labels from {'the levels ' * (len(for_labels) > 1)}"
        f"{quoted(for_labels, 20)}."
        + "".join(f" Rows with no {what}, which are kept: {count:,}." for what, count in empty.items() if count)
    )
    return examples


def read_texts(
    source: Source, options: TextOptions | None = None, trained_columns: Sequence[str] | None = None
) -> Iterator[str]:
    """The texts alone, streamed."""
    options = options or TextOptions()
    with open_table(source, options, "test") as table:
        columns = text_columns(table, like_training(options, table, trained_columns))
        yield from (text_of(place, row, columns) for place, row in table.records())


def detect_text_columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return text_columns(object_table(rows), TextOptions())


def with_taxonomy(
    parts: list[Examples], taxonomy: Taxonomy | None, progress: Progress
) -> tuple[Taxonomy, list[Examples]]:
    """The taxonomy, inferred if there is none, and the rows that are usable with it. Says what was detected."""
    if taxonomy is None:
        parts = spell_out(parts)
        taxonomy = infer_taxonomy(*parts)
    for note in (note for part in parts for note in part.notes):
        progress.say(note)
    return taxonomy, [part.usable(taxonomy) for part in parts]


def spell_out(parts: list[Examples]) -> list[Examples]:
    """The same examples with each label as a list of names, for data that comes without a taxonomy."""
    rows = [labels for part in parts for labels in part.labels]
    places = [place for part in parts for place in part.places]
    paths, notes = infer_paths(rows, parts[0].options, lambda text: next(compress(places, (text in r for r in rows))))
    for place, row in zip(places, paths, strict=True):
        for path in row:
            if not all(path) or len(path) > MAX_NESTING:
                with naming(place):
                    check_limit(len(path), MAX_NESTING, "the number of names in the path")
                    raise HidecError(f"the label {join_path(path)!r} has an empty name. Write it as 'A > B > C'.")
    remaining = iter(paths)
    spelled = [replace(part, labels=[list(row) for row in islice(remaining, len(part.labels))]) for part in parts]
    return [replace(spelled[0], notes=spelled[0].notes + notes), *spelled[1:]]


def infer_taxonomy(*parts: Examples) -> Taxonomy:
    """The tree that the labels spell, in an order that does not depend on the rows'."""
    paths = {tuple(label) for part in spell_out(list(parts)) for labels in part.labels for label in labels}
    if not paths:
        raise HidecError("No row has a label, so there is nothing to learn.")
    taxonomy, spellings = Taxonomy.from_paths(sorted(paths)), defaultdict(list)
    for node, name in enumerate(taxonomy.names):
        spellings[taxonomy.first_parents[node], fold(name)].append(repr(taxonomy.ids[node]))
    if alike := [" and ".join(ids) for ids in spellings.values() if len(ids) > 1]:
        warn(f"Labels that differ only in case or spacing stay distinct: {some(alike)}. A --taxonomy would join them.")
    return taxonomy
