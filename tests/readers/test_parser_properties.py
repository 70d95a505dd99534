"""Seeded properties of the readers: what is written reads back, and nothing but HidecError is ever raised."""

import csv
import io
import json
import os

import pytest
import yaml
from data_forms import FORMS as DATA_FORMS
from data_forms import SHOP, read
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from input_files import read_taxonomy, write
from taxonomy_forms import FORMS as TAXONOMY_FORMS

from constrained_generation import HidecError, Taxonomy
from constrained_generation.files.text import clean
from modeling_hidec.core.text import readable
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.progress import Progress

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EXAMPLES = int(os.environ.get("HIDEC_TEST_EXAMPLES", 25))
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=EXAMPLES, suppress_health_check=list(HealthCheck)
)
NAMES = st.text("ab01 >\\/|,;:#-.\"'[{é中", min_size=1, max_size=6).map(clean).filter(bool)
WORDS = st.text("abcé中", min_size=1, max_size=3)
FIELD_NAMES = st.sampled_from(["children", "Title", "Name", "name", "Description", "items", "data", "NA", "id"])
SIGNS = [*"\n\r\t\0 ,;|>:-#.\"'[]{}&*!\\/<0é", " > ", "id", "name", "parent", "children", "null", '""', "[]", "{}"]


@st.composite
def graphs(draw):
    ids = draw(st.lists(NAMES, min_size=1, max_size=8, unique=True))
    parents = [draw(st.lists(st.integers(0, at - 1), max_size=2)) if at else [] for at in range(len(ids))]
    texts = {field: [draw(st.lists(NAMES, max_size=2)) for _ in ids] for field in ("codes", "synonyms")}
    return Taxonomy(ids, [draw(NAMES) for _ in ids], parents, [draw(st.text(max_size=3)) for _ in ids], **texts)


def trees(names):
    return st.lists(st.lists(names, min_size=1, max_size=4), min_size=1, max_size=6).map(Taxonomy.from_paths)


@st.composite
def damaged(draw, forms):
    text = draw(st.sampled_from(list(forms.values())))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        text = (
            text[:start] + draw(st.sampled_from(["", *SIGNS])) + text[start + draw(st.sampled_from([0, 1, 5, 999])) :]
        )
    return text.encode(draw(st.sampled_from(["utf-8", "utf-8", "cp1252", "utf-16"])))


def as_csv(rows, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(rows)
    return file.getvalue()


def links(taxonomy):
    data = taxonomy.to_dict()
    return {
        id_: (name, {data["ids"][n] for n in above})
        for id_, name, above in zip(data["ids"], data["names"], data["parents"], strict=True)
    }


@seeded
@given(graphs())
def test_saved_json_reads_back_equal(tmp_path, taxonomy):
    taxonomy.save(tmp_path / "file")
    assert Taxonomy.from_file(tmp_path / "file") == taxonomy


@seeded
@given(trees(NAMES))
def test_exported_path_lines_read_back_equal(tmp_path, taxonomy):
    taxonomy.save(tmp_path / "file", path_lines=True)
    assert read_taxonomy(tmp_path / "file") == (taxonomy, "")


@seeded
@given(graphs(), st.sampled_from(",;\t"))
def test_parent_tables_and_obo_read_back(tmp_path, taxonomy, delimiter):
    nodes = links(taxonomy)
    rows = [[id_, name, parent] for id_, (name, parents) in nodes.items() for parent in sorted(parents) or [""]]
    assert links(Taxonomy.from_file(write(tmp_path, as_csv([["id", "name", "parent"], *rows], delimiter)))) == nodes

    def escaped(text):
        return "".join("\\" + ("W" if sign == " " else sign) if sign in '\\ {"' else sign for sign in text)

    stanzas = [f"[Term]\nid: {escaped(id_)}\nname: {escaped(name)}\nis_a: {escaped(up)}\n" for id_, name, up in rows]
    assert links(Taxonomy.from_file(write(tmp_path, "".join(stanzas)))) == nodes


@seeded
@given(trees(WORDS))
def test_outlines_levels_and_nested_names_read_back(tmp_path, taxonomy):
    paths, nested = sorted(taxonomy.path(node) for node in range(len(taxonomy))), {}
    for path in paths:
        below = nested
        for name in path:
            below = below.setdefault(name, {})
    outline = "".join("  " * (len(path) - 1) + path[-1] + "\n" for path in paths)
    for text in (outline, as_csv([["l1", "l2", "l3", "l4"], *paths], ","), json.dumps(nested), yaml.dump(nested)):
        assert links(Taxonomy.from_file(write(tmp_path, text))) == links(taxonomy), text


@seeded
@given(st.lists(st.text("ab ,;|\t\n\"'é", max_size=8).map(clean), min_size=1).filter(any), st.sampled_from(",;\t"))
def test_any_text_in_a_table_reads_back(tmp_path, texts, delimiter):
    file = write(tmp_path, as_csv([["text", "label"], *([text, "Men"] for text in texts)], delimiter))
    assert read(file) == [(readable(text), ["Men"]) for text in texts]


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", "a", "b", "a > b"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["", "a", "id", "name", "parent", "children", "text", "label", "data"]), inner
        )
    ),
    max_leaves=10,
).map(json.dumps)
NOISE = st.binary(max_size=30) | st.lists(st.sampled_from(SIGNS), max_size=20).map("".join) | JSON_VALUES


@settings(seeded, max_examples=6 * EXAMPLES)
@given(damaged(TAXONOMY_FORMS) | NOISE)
def test_any_taxonomy_file_gives_our_error_or_a_taxonomy_that_reads_back_equal(tmp_path, content):
    try:
        taxonomy = Taxonomy.from_file(write(tmp_path, content))
    except HidecError:
        return
    taxonomy.save(tmp_path / "saved")
    assert Taxonomy.from_file(tmp_path / "saved") == taxonomy


@settings(seeded, max_examples=6 * EXAMPLES)
@given(damaged(DATA_FORMS) | NOISE, st.sampled_from([SHOP, None]))
def test_any_data_file_gives_our_error_or_rows_that_read_back_equal(tmp_path, content, taxonomy):
    try:
        examples = read_examples(write(tmp_path, content), ReadOptions(), "train", taxonomy)
        taxonomy, [examples] = with_taxonomy([examples], taxonomy, Progress(quiet=True))
        nodes = examples.resolve(taxonomy).to_lists()
    except HidecError:
        return
    paths = [[list(taxonomy.path(node)) for node in row] for row in nodes]
    lines = [json.dumps({"text": text, "labels": row}) for text, row in zip(examples.texts, paths, strict=True)]
    again = read_examples(write(tmp_path, "\n".join(lines) + "\n"), ReadOptions(), "train", taxonomy)
    assert (again.texts, again.resolve(taxonomy).to_lists()) == (examples.texts, nodes)


@seeded
@given(trees(NAMES))
def test_nested_records_and_level_columns_give_back_every_name(tmp_path, taxonomy):
    paths = sorted(taxonomy.path(node) for node in range(len(taxonomy)))

    def records(above):
        below = [path for path in paths if path[:-1] == above]
        return [{"name": path[-1], "children": records(path)} for path in below]

    nested = records(paths[0][:0])
    for text in (json.dumps(nested), yaml.dump(nested), as_csv([["l1", "l2", "l3", "l4"], *paths], ",")):
        assert links(Taxonomy.from_file(write(tmp_path, text))) == links(taxonomy), text


@settings(seeded, max_examples=4 * EXAMPLES)
@given(
    FIELD_NAMES.flatmap(lambda name: trees(st.sampled_from([name, "Tea", "Cups"]))),
    st.sampled_from([None, {}, "about it"]),
)
def test_a_name_that_is_also_a_field_comes_back_or_is_named(tmp_path, taxonomy, leaf):
    def nested(above):
        below = [taxonomy.path(node) for node in range(len(taxonomy)) if taxonomy.path(node)[:-1] == above]
        return {path[-1]: nested(path) or leaf for path in below}

    file = write(tmp_path, json.dumps(nested(taxonomy.path(0)[:0])))
    assert links(Taxonomy.from_file(file, keys="names")) == links(taxonomy)
    try:
        detected, warned = read_taxonomy(file)
    except HidecError as error:
        assert links(taxonomy) in [links(Taxonomy.from_file(file, **each.options)) for each in error.readings]
    else:
        assert links(detected) == links(taxonomy) or "--keys names" in warned


@seeded
@given(st.lists(st.tuples(NAMES, st.lists(NAMES, min_size=1, max_size=3)), min_size=1, max_size=5))
def test_labelled_rows_read_back_from_level_columns_and_json_lines(tmp_path, rows):
    assume(any(name not in ("0", "1") for _, path in rows for name in path))  # These would be marks for labels.
    table = as_csv([["text", "l1", "l2", "l3"], *([text, *path] for text, path in rows)], ",")
    lines = "".join(json.dumps({"text": text, "labels": [path]}) + "\n" for text, path in rows)
    for content, columns in ((table, "l1,l2,l3"), (lines, None)):
        found = read(write(tmp_path, content), None, label_column=columns)
        assert found == [(" ".join(text.split()), ["/".join(path)]) for text, path in rows], content


def test_two_apostrophes_are_no_pair_of_quotes(tmp_path):
    table = "text,label\nA mixtape,Music\n'90s hits,Music\nA hat for the kids',Clothes\nA scarf,Clothes\n"
    assert [text for text, _ in read(write(tmp_path, table), None)][1:3] == ["'90s hits", "A hat for the kids'"]


@seeded
@given(st.lists(st.tuples(st.integers(0), st.sampled_from([" > ", " >  ", "  > ", " >\t", ">"]), WORDS), max_size=12))
def test_a_path_may_have_any_spacing_after_a_known_one(tmp_path, steps):
    lines, paths = ["top", "top > a"], [["top"], ["top", "a"]]
    for above, separator, name in steps:
        above = above % len(lines) if separator != ">" else 0
        lines.append(" > ".join(paths[above]) + separator + name)
        paths.append([*paths[above], name])
    assert Taxonomy.from_file(write(tmp_path, "\n".join(lines)), form="paths") == Taxonomy.from_paths(paths)


def test_a_path_that_grows_line_by_line_meets_the_depth_limit(tmp_path):
    lines = [" > ".join("a" * depth) for depth in range(1, 502)]
    assert Taxonomy.from_file(write(tmp_path, "\n".join(lines[:-1]))).depth == 500
    with pytest.raises(HidecError, match="line 501: the number of names"):
        Taxonomy.from_file(write(tmp_path, "\n".join(lines)))
