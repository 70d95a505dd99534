"""Makes the entries of known answers from a taxonomy's names and from labelled rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from constrained_generation.files.messages import quoted
from constrained_generation.files.readings import without_flags
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.known import NO_LABEL, UNSETTLED, Entries, Key, key_of, replaced
from modeling_hidec.data.columns import NAME_THE_COLUMNS
from modeling_hidec.data.examples import Examples, read_examples, with_taxonomy
from modeling_hidec.data.json_tables import pairs_in
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.sheet_columns import MODEL
from modeling_hidec.data.tables import Source, open_table, sources_in
from modeling_hidec.progress import Progress

MOST_LISTED = 20


class Resolved(NamedTuple):
    examples: Examples
    labels: list[list[int]]


def read_index(source: Source, taxonomy: Taxonomy, columns: Sequence[str] | None, progress: Progress) -> Resolved:
    """The rows of `--known`. Its columns are detected, and are those of the model's texts if it has them."""
    source = list(source) if isinstance(source, Iterator) else pairs_in(source) or source
    with without_flags(NAME_THE_COLUMNS):
        with open_table(sources_in(source)[0], ReadOptions(), "train") as table:
            has_columns = set(columns or ()) <= {*table.columns, *table.nested_keys}
        examples = read_examples(source, ReadOptions(), "train", taxonomy, columns if has_columns else None)
        _, [examples] = with_taxonomy([examples], taxonomy, progress)
    return Resolved(examples, examples.resolve(taxonomy, may_skip=False).to_lists())


def name_entries(taxonomy: Taxonomy, progress: Progress, rows: Entries | None = None) -> Entries:
    """A name that a node shares only with its ancestors means that node. Those that `rows` contradict are listed."""
    holders: dict[Key, list[int]] = defaultdict(list)
    spelled = {}
    for node, name in enumerate(taxonomy.names):
        for text in (name, *taxonomy.synonyms[node]):
            if key := key_of(text):
                holders[key].append(node)
                spelled[key] = text
    deepest = NodeSets.from_lists(list(holders.values())).deepest(taxonomy).to_lists()
    meant = [nodes[0] if len(nodes) == 1 else UNSETTLED for nodes in deepest]
    entries: Entries = {key: (node,) for key, node in zip(holders, meant, strict=True)}
    if shared := [spelled[key] for key, nodes in entries.items() if UNSETTLED in nodes]:
        progress.say(
            f"Names and synonyms that several labels share: {len(shared):,}. "
            f"The model chooses the label for these: {quoted(shared)}."
        )
    labels = {key.digest: (UNSETTLED, *nodes) for key, nodes in (rows or {}).items() if UNSETTLED not in nodes}
    if overruled := [spelled[key] for key, [node] in entries.items() if node not in labels.get(key.digest, [node])]:
        progress.say(
            f"Names and synonyms that your rows give another label: {len(overruled):,}. "
            f"The rows decide for these: {quoted(overruled, MOST_LISTED)}."
        )
    return entries


def row_entries(parts: Iterable[Resolved], progress: Progress) -> Entries:
    """From the rows that people labelled. Of a part's several files, a later one settles what an earlier one said."""
    places: dict[Key, dict[int, dict[tuple[int, ...], str]]] = defaultdict(lambda: defaultdict(dict))
    spelled = {}
    for examples, labels in parts:
        rows = zip(examples.texts, labels, examples.origins, examples.source_numbers, examples.places, strict=True)
        for text, nodes, origin, source, place in rows:
            if origin != MODEL and (key := key_of(text)):
                places[key][source].setdefault(tuple(nodes) or (NO_LABEL,), place)
                spelled[key] = text

    by_source: dict[int, Entries] = defaultdict(dict)
    for key, sources in places.items():
        latest = sources[max(sources)]
        by_source[max(sources)][key] = next(iter(latest)) if len(latest) == 1 else (UNSETTLED,)
    entries: Entries = reduce(replaced, (by_source[source] for source in sorted(by_source)), {})

    conflicts = []
    for key in (key for key, nodes in entries.items() if UNSETTLED in nodes):
        latest = places[key][max(places[key])]
        conflicts.append(f"\n  {spelled[key]!r:.80}: {'; '.join(list(latest.values())[:3])}")
    if conflicts:
        listed = "".join(conflicts[:MOST_LISTED])
        progress.say(
            f"Texts whose rows have different labels: {len(conflicts):,}. The model chooses their labels, "
            f"until a later file gives the right ones. The first ones:{listed}"
        )
    return entries
