import json
import random

import numpy as np
import pytest

from constrained_generation import HidecError, Taxonomy
from constrained_generation.labels.path_text import join_path, split_path


def test_repeated_names_stay_distinct():
    taxonomy = Taxonomy.from_paths([["Men", "Shoes", "Boots"], "Women > Shoes > Heels"])
    assert len(taxonomy) == 6
    assert taxonomy.names.count("Shoes") == 2
    assert taxonomy.path(taxonomy.index("Women > Shoes")) == ["Women", "Shoes"]


def test_ids_do_not_depend_on_order():
    paths = ["A > B", "A > C", "D"]
    assert set(Taxonomy.from_paths(paths).ids) == set(Taxonomy.from_paths(paths[::-1]).ids) == {"A", *paths}


def test_a_separator_inside_a_name_does_not_merge_nodes():
    assert len(Taxonomy.from_paths([["A > B"], ["A", "B"]])) == 3


def test_written_paths_read_back():
    rng = random.Random(0)
    for _ in range(2000):
        names = ["".join(rng.choices("a> \\", k=rng.randint(1, 5))).strip() or "x" for _ in range(rng.randint(1, 3))]
        assert split_path(join_path(names)) == names


def test_a_graph_has_the_depth_of_its_longest_path_and_routes_by_its_shortest():
    taxonomy = Taxonomy.from_edges([("A", "B"), ("B", "C"), ("A", "C"), ("A", "C"), (None, "D")])
    node = taxonomy.index("C")
    assert (len(taxonomy), taxonomy.depth, taxonomy.path(node)) == (4, 3, ["A", "C"])
    assert [taxonomy.ids[parent] for parent in taxonomy.parents_of(np.array([node]))[1]] == ["B", "A"]


@pytest.mark.parametrize(
    ("edges", "cycle"),
    [([("A", "A")], "A > A"), ([("C", "D"), ("T", "A"), ("A", "B"), ("B", "C"), ("C", "A")], "C > A > B > C")],
)
def test_a_cycle_is_named(edges, cycle):
    with pytest.raises(HidecError, match=f"cycle: {cycle}\\."):
        Taxonomy.from_edges(edges)


def test_siblings_with_one_name_stay_distinct_with_a_warning():
    with pytest.warns(UserWarning, match="'Other'"):
        taxonomy = Taxonomy.from_edges([("1", "01"), ("1", "1.10")], names={"01": "Other", "1.10": "Other"})
    assert taxonomy.ids == ("1", "01", "1.10")


def test_json_keeps_everything():
    taxonomy = Taxonomy.from_edges([("a", "c"), ("b", "c")], names={"a": "Ä"}, descriptions={"c": "shared"})
    copy = Taxonomy.from_dict(json.loads(json.dumps(taxonomy.to_dict())))
    assert copy == taxonomy != Taxonomy.from_edges([("a", "c"), ("b", "c")])
    assert copy.descriptions[copy.index("c")] == "shared"


def test_a_later_format_is_refused():
    with pytest.raises(HidecError, match="format version 99"):
        Taxonomy.from_dict({**Taxonomy.from_paths(["A"]).to_dict(), "format_version": 99})


def test_nothing_recurses_on_depth():
    taxonomy = Taxonomy.from_edges([(str(n), str(n + 1)) for n in range(2999)])
    assert taxonomy.depth == len(taxonomy.path(2999)) == 3000


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Taxonomy.from_paths([]), "at least one node"),
        (lambda: Taxonomy.from_paths([["A", ""]]), "empty"),
        (lambda: Taxonomy.from_edges([(1, 2)]), "must be text"),
        (lambda: Taxonomy(["a", "a"], ["x", "y"], [[], []]), "'a' repeats"),
        (lambda: Taxonomy(["a"], ["x"], [[3]]), "node numbers"),
        (lambda: Taxonomy.from_paths(["A"], descriptions={"B": "b"}), "'B'"),
    ],
)
def test_bad_input_is_explained(build, message):
    with pytest.raises(HidecError, match=message):
        build()


def test_path_lines_and_edges_are_read(tmp_path):
    (tmp_path / "paths").write_text("A > B\n\nA > C\nD\n")
    (tmp_path / "edges").write_text("A\tB\nA\tC\nD\tC\n")
    assert Taxonomy.from_file(tmp_path / "paths") == Taxonomy.from_paths(["A > B", "A > C", "D"])
    assert Taxonomy.from_file(tmp_path / "edges") == Taxonomy.from_edges([("A", "B"), ("A", "C"), ("D", "C")])
