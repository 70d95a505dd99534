"""`hidec map`, and its sheet as rules and as a mapping."""

import pytest
from input_files import write
from support import TOPICS, random_model

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import load, map_taxonomy, predict
from modeling_hidec.cli import main
from modeling_hidec.progress import Progress
from modeling_hidec.tasks.map.categories import Category
from modeling_hidec.tasks.map.proposals import proposals
from modeling_hidec.training.update.matching import read_mapping

HOLDS = {
    "=Outdoor": ["Toys > Kites"],
    "Play": ["Toys > Kites", "Toys > Dolls"],
    "Till": ["Gift cards", "Billing > Refund"],
}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_an_exports_products_show_a_leaf_or_several_labels(suffix, trained, tmp_path):
    lines = ["title,category"]
    for category, labels in HOLDS.items():
        lines += [f"{TOPICS[label]}{' the' * count},{category}" for label in labels for count in range(6)]
    export = write(tmp_path, "\n".join(lines), "shop.csv")
    sheet = tmp_path / f"rules{suffix}"
    rules = map_taxonomy(export, trained(), sheet, quiet=True)
    proposed = {rule["category"]: set(rule["label"].split(" | ")) for rule in rules}
    assert proposed["=Outdoor"] == {"Toys > Kites"} and proposed["Till"] == set(HOLDS["Till"])
    assert proposed["Play"] == set(HOLDS["Play"])
    assert [rule["# confidence"] for rule in rules] == sorted(rule["# confidence"] for rule in rules)

    [line] = predict(trained(), [{"text": "refund", "category": "=Outdoor"}], rules=sheet, quiet=True)
    assert (line["ids"], line["source"]) == (["Toys > Kites"], "rule")
    with pytest.raises(HidecError, match="may hold checked rules"):
        map_taxonomy(export, trained(), sheet)


def test_a_crosswalk_of_two_taxonomies_fits_rows_with_paths_ids_or_names(trained, tmp_path):
    model = load(trained())
    old = Taxonomy(["10", "11", "12", "20"], ["Toys", "wind kites", "puppet dolls", "back refund"], [[], [0], [0], []])
    old.save(tmp_path / "old.json")
    assert main(["map", *map(str, [tmp_path / "old.json", trained(), "--output", tmp_path / "rules.csv"])]) == 0
    for cell in ("Toys>wind kites", 11, "Wind kites"):
        [line] = predict(model, [{"text": "refund", "was": cell}], rules=tmp_path / "rules.csv", quiet=True)
        assert line["ids"] == ["Toys > Kites"]
    pairs = read_mapping(tmp_path / "rules.csv", old, model.taxonomy)
    assert {(old.ids[source], model.taxonomy.ids[node]) for source, node in pairs} >= {
        ("10", "Toys"),
        ("11", "Toys > Kites"),
    }


def test_products_all_over_a_branch_give_that_branch():
    taxonomy = Taxonomy.from_paths([*(f"Toys > {name}" for name in "abcde"), "Food > f"])
    model = random_model(taxonomy, single_path=True)
    votes = {name: [{"id": f"Toys > {name}", "score": 1.0}] for name in "abcde"}
    model.predict = lambda texts, top_k: [votes.get(text, []) for text in texts]
    [proposal] = proposals(model, [Category(("Play",), ["Play"], list("abcde"), [])], Progress(quiet=True))
    assert proposal.nodes == [taxonomy.index("Toys")] and proposal.confidence == pytest.approx(5 / 7)


def test_a_new_taxonomy_needs_no_model(encoder, tmp_path):
    new = write(tmp_path, "kites wind\nrefund money\ndolls dress\n", "new.txt")
    rules = map_taxonomy(Taxonomy.from_paths(["money refund", "dolls dress"]), new, encoder=encoder, quiet=True)
    assert {rule["old"]: rule["label"] for rule in rules} == {
        "money refund": "refund money",
        "dolls dress": "dolls dress",
    }


def test_examples_show_what_a_category_without_a_telling_name_holds(trained):
    examples = [(TOPICS["Toys > Dolls"] + " the" * count, "Q") for count in range(9)]
    [rule] = map_taxonomy(Taxonomy.from_paths(["Q"]), trained(), examples=examples, quiet=True)
    assert (rule["old"], rule["label"], rule["# products"]) == ("Q", "Toys > Dolls", 9)
