import json

import pytest
from generation_support import all_routes, named_taxonomy

from constrained_generation import HidecError, Taxonomy
from modeling_hidec.cli import main

SHOP = Taxonomy.from_paths(["Men > Shoes > Boots > Tall", "Men > Hats", "Women > Shoes > Heels", "Toys > Kites"])


def routes_by_id(taxonomy):
    return {tuple(taxonomy.ids[node] for node in route) for route in all_routes(taxonomy)}


@pytest.mark.parametrize("seed", range(5))
def test_a_branch_keeps_every_path_through_its_node_and_invents_none(seed):
    whole = named_taxonomy(seed, 12, graph=True)
    for id_ in whole.ids:
        through = {route for route in routes_by_id(whole) if id_ in route}
        branch = whole.branch(id_)
        assert through <= routes_by_id(branch) <= routes_by_id(whole)
        assert set(branch.ids) == {step for route in through for step in route}


def test_a_branch_keeps_the_texts_of_its_nodes():
    texts = {"codes": [["1"], ["2"], ["2.1"]], "synonyms": [[], [], ["Sea"]]}
    whole = Taxonomy(["a", "b", "c"], ["A", "B", "C"], [[], [], [1]], ["", "Bee", "See"], **texts)
    expected = Taxonomy(
        ["b", "c"], ["B", "C"], [[], [0]], ["Bee", "See"], codes=[["2"], ["2.1"]], synonyms=[[], ["Sea"]]
    )
    assert whole.branch("2.1") == whole.branch("sea") == whole.branch(["B", "C"]) == expected


def test_an_unclear_label_is_explained():
    with pytest.raises(HidecError, match="fits 2 nodes"):
        SHOP.branch("Shoes")


def test_the_command_shows_and_saves_branches(tmp_path, capsys):
    file = tmp_path / "shop.json"
    output = tmp_path / "part.json"
    SHOP.save(file)
    assert main(["taxonomy", str(file), "--branch", "men > shoes", "--branch", "Toys", "--output", str(output)]) == 0
    assert Taxonomy.from_file(output) == Taxonomy.from_paths(["Men > Shoes > Boots > Tall", "Toys > Kites"])
    assert capsys.readouterr().out.endswith("Men\n  Shoes\n    Boots (+1)\nToys\n  Kites\n")

    assert main(["taxonomy", str(file), "--branch", "Women", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["nodes"] == 3

    assert main(["taxonomy", str(file), "--branch", "Tois", "--output", str(output)]) == 2
    assert "--branch: the label 'Tois' is not in the taxonomy. Nearest: 'Toys'" in capsys.readouterr().err
    assert len(Taxonomy.from_file(output)) == 6
