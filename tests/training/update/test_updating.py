"""A model without training data, continuing a checkpoint, and new editions of a taxonomy."""

import json

import pytest
import torch
from support import (
    QUICK,
    TINY_RATES,
    TOPICS,
    WORDS,
    assert_same_answers,
    distinct_rows,
    random_texts,
    ticket_rows,
    write_rows,
)

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import calibrate, evaluate, init, load, train, update
from modeling_hidec.cli import main
from modeling_hidec.core import batching
from modeling_hidec.evidence.fitting.weights import REGRESSION, weights_of
from modeling_hidec.models.auto import MODELS
from modeling_hidec.training.update.matching import match_nodes, read_mapping

LABELS = [label for label in TOPICS if label]
EDITION = ["Toys > Kites", "Toys > Puppets", "Billing > Gift cards", "Toys > string > wind"]
MAPPING = {"Toys > Dolls": "Puppets", "Gift cards": "Gift cards"}


def vectors(model, id_):
    return [table.weight[table.first_row + model.taxonomy.index(id_)] for table in model.node_vectors()]


def matched(old, new, mapping):
    return match_nodes(old, new, read_mapping(mapping, old, new))


def ids_of(changes):
    return {kind: [node["id"] for node in nodes] for kind, nodes in changes.items() if nodes}


@pytest.fixture(scope="module")
def zero_shot(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("zero")
    Taxonomy.from_paths(LABELS, {label: TOPICS[label] for label in LABELS}).save(folder / "labels.json")
    assert main(["init", str(folder / "labels.json"), "--output", str(folder / "model"), "--encoder", encoder]) == 0
    return folder / "model"


def test_names_and_descriptions_make_a_classifier_that_is_marked_uncalibrated(zero_shot, capsys):
    assert main(["predict", str(zero_shot), "--text", "money back", "--text", "the puppet"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["ids"], line["calibrated"]) for line in lines] == [([LABELS[1]], False), ([LABELS[3]], False)]
    assert "without labelled rows" in (zero_shot / "README.md").read_text()
    assert calibrate(load(zero_shot), ticket_rows(30), quiet=True).is_calibrated


@pytest.mark.slow
def test_without_rows_a_text_that_names_an_inner_node_gets_it(tmp_path):
    paths = ["Networking > Routers", "Networking > Cables", "Clothing > Shirts", "Clothing > Shoes"]
    model = init(Taxonomy.from_paths(paths), tmp_path / "model", quiet=True)
    answers = model.predict(["Networking", "a wireless router for the office"])
    assert [own["id"] for [own] in answers] == ["Networking", "Networking > Routers"]


@pytest.mark.parametrize("kind", ["hidec", "flat"])
def test_training_continues_from_names_alone(kind, zero_shot, tmp_path):
    options = {"start_from": zero_shot, "model": kind, "epochs": 6}
    model = train(ticket_rows(120, 0, True), tmp_path / "out", **options, **TINY_RATES, **QUICK)
    assert model.is_calibrated and model.taxonomy == load(zero_shot).taxonomy
    assert evaluate(model, ticket_rows(60, 1, True), quiet=True)["micro_f1"] > 90


@pytest.mark.parametrize("kind", MODELS)
def test_training_continues_from_a_checkpoint_and_keeps_what_it_knew(kind, trained, tmp_path):
    rows = [{"text": "please please", "label": "Gift cards"}] * 8
    model = train(rows, tmp_path / "out", start_from=trained(kind), epochs=2, **QUICK)
    assert type(model) is MODELS[kind]
    assert not torch.equal(vectors(model, "Gift cards")[-1], vectors(load(trained(kind)), "Gift cards")[-1])
    assert evaluate(tmp_path / "out", ticket_rows(60, 2), quiet=True)["micro_f1"] > 90


def test_a_checkpoint_that_does_not_fit_is_refused(trained, encoder, tmp_path):
    for options, message in [
        ({"start_from": trained(), "taxonomy": Taxonomy.from_paths(EDITION)}, "hidec update"),
        ({"start_from": trained(), "model": "flat"}, "cannot be continued as flat"),
        ({"start_from": trained(), "config": {"residual": True}}, "belongs to the checkpoint"),
        ({"encoder": str(trained())}, "--start-from"),
    ]:
        with pytest.raises(HidecError, match=message):
            train(ticket_rows(12), tmp_path / "out", **options, **QUICK)
    with pytest.raises(HidecError, match="already holds a model"):
        init(Taxonomy.from_paths(LABELS), trained(), encoder=encoder)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("multi_path", [False, True])
def test_add_rename_move_and_retire(kind, multi_path, trained, tmp_path):
    old = load(trained(kind, multi_path))
    _, changes = update(old, Taxonomy.from_paths(EDITION), tmp_path / "new", mapping=MAPPING, quiet=True)
    assert ids_of(changes) == {
        "added": ["Toys > string", "Toys > string > wind"],
        "renamed": ["Toys > Puppets"],
        "moved": ["Billing > Gift cards"],
        "retired": ["Billing > Refund"],
    }
    new = load(tmp_path / "new")
    for before, after in [("Toys > Dolls", "Toys > Puppets"), ("Gift cards", "Billing > Gift cards"), ("Toys", "Toys")]:
        assert all(map(torch.equal, vectors(old, before), vectors(new, after)))
    answers = new.predict(TOPICS.values(), top_k=9)
    assert answers[3][0]["id"] == "Toys > Puppets" and answers[3][0]["calibrated"] is False
    assert not any("Refund" in answer["path"] for row in answers for answer in row)
    assert old.is_calibrated and "has changed since" in (tmp_path / "new" / "README.md").read_text()


@pytest.mark.parametrize("kind", MODELS)
def test_a_reordered_taxonomy_changes_nothing(kind, trained, tmp_path):
    new, changes = update(trained(kind), Taxonomy.from_paths(LABELS[::-1]), tmp_path / "new", quiet=True)
    assert not ids_of(changes) and new.is_calibrated
    assert_same_answers(
        new.predict(random_texts(0, 9), top_k=3), load(trained(kind)).predict(random_texts(0, 9), top_k=3), 1e-4
    )


@pytest.fixture(scope="module")
def without_kites(encoder, t5, tmp_path_factory):
    def checkpoint(kind):
        rows = [row for row in ticket_rows(180) if ["Toys", "Kites"] not in row["labels"]]
        options = {"model": kind, "encoder": t5 if kind == "seq2tree" else encoder, "epochs": 8}
        return train(rows, tmp_path_factory.mktemp("old") / kind, **options, **TINY_RATES, **QUICK)

    return checkpoint


@pytest.mark.parametrize("kind", MODELS)
def test_a_new_leaf_gets_its_texts_at_once_and_leaves_the_others(kind, without_kites, tmp_path):
    old, edition = without_kites(kind), Taxonomy.from_paths(LABELS, {"Toys > Kites": TOPICS["Toys > Kites"]})
    rows = ticket_rows(120, 5)
    examples = ticket_rows(24, 6)
    new, _ = update(old, edition, tmp_path / "new", examples=examples if kind == "flat" else None, quiet=True)
    assert new.predict([TOPICS["Toys > Kites"]])[0][0]["id"] == "Toys > Kites"
    others = [row["text"] for row in rows if ["Toys", "Kites"] not in row["labels"]]
    before, after = ([[answer["id"] for answer in row] for row in model.predict(others)] for model in (old, new))
    assert sum(a != b for a, b in zip(before, after, strict=True)) <= 3


@pytest.mark.parametrize("recipe", ["instant", "fast"])
def test_a_new_leafs_examples_leave_the_old_labels_their_texts(recipe, encoder, tmp_path):
    """All rows share their filler, which nothing but the old rows could speak against."""
    rows = [row | {"text": f"please about my {row['text']} and the toys"} for row in distinct_rows(300)]
    is_new = [row["labels"] == [["Toys", "Kites"]] for row in rows]
    old = train(
        [row for row, new in zip(rows, is_new, strict=True) if not new],
        tmp_path / "old",
        encoder=encoder,
        recipe=recipe,
        **QUICK,
    )
    examples = [row for row, new in zip(rows, is_new, strict=True) if new]
    edition = Taxonomy.from_paths([*old.taxonomy.ids, "Toys > Kites"])
    updated, _ = update(old, edition, tmp_path / "new", examples=examples, quiet=True)
    fresh = [row | {"text": f"please about my {row['text']} and the toys"} for row in distinct_rows(120, 1)]
    kites = [row for row in fresh if row["labels"] == [["Toys", "Kites"]]]
    others = [row for row in fresh if row not in kites]
    before, after = (evaluate(model, others, quiet=True)["exact_match"] for model in (old, updated))
    assert after >= before >= 95
    assert evaluate(updated, kites, quiet=True)["exact_match"] > 50


def test_a_new_leaf_gets_a_regression_and_the_others_keep_theirs(trained, tmp_path):
    def regressions(model):
        keys, nodes, weights, _ = weights_of(model.lexicon, REGRESSION)
        return {(model.taxonomy.ids[node], *rest) for node, *rest in zip(nodes, keys, weights, strict=True)}

    old = load(trained())
    new, _ = update(old, Taxonomy.from_paths(["Toys > wind", *LABELS]), tmp_path / "new", quiet=True)
    assert regressions(old) < regressions(new)
    assert {id_ for id_, *_ in regressions(new) - regressions(old)} == {"Toys > wind"}


def test_a_reworded_node_gets_the_prototype_of_its_new_words(zero_shot, encoder, tmp_path):
    descriptions = {label: TOPICS[label] for label in LABELS} | {"Toys > Dolls": "hello thanks bye"}
    edition = Taxonomy.from_paths(LABELS, descriptions)
    updated, _ = update(zero_shot, edition, tmp_path / "updated", quiet=True)
    fresh = init(edition, tmp_path / "fresh", encoder=encoder, quiet=True)
    node = edition.index("Toys > Dolls")
    before, after, expected = (model.prototypes.vectors(node) for model in (load(zero_shot), updated, fresh))
    assert after @ expected > 0.95 > before @ expected
    assert updated.predict(["thanks hello"])[0][0]["id"] == "Toys > Dolls"


def test_other_descriptions_end_the_promise_and_lost_ones_are_warned_of(zero_shot, tmp_path):
    old = calibrate(load(zero_shot), ticket_rows(30), quiet=True)
    with pytest.warns(UserWarning, match="no descriptions"):
        new, changes = update(old, Taxonomy.from_paths(LABELS), tmp_path / "new", quiet=True)
    assert old.is_calibrated and not new.is_calibrated and not ids_of(changes)


def test_the_new_weights_do_not_depend_on_the_batches(trained, tmp_path, monkeypatch):
    edition = Taxonomy.from_paths([*LABELS, "Billing > Prices"])
    examples = [(f"kites wind {word}", "Billing > Prices") for word in WORDS[3:11]]
    whole, _ = update(trained(), edition, tmp_path / "whole", examples=examples, quiet=True)
    monkeypatch.setattr(batching, "TOKENS_PER_CPU_BATCH", 8)
    pieces, _ = update(trained(), edition, tmp_path / "pieces", examples=examples, quiet=True)
    assert pieces.lexicon.weights == pytest.approx(whole.lexicon.weights, abs=10)


def test_a_node_above_all_rows_may_be_renamed(encoder, tmp_path):
    rows = [(row["text"], [["All", *row["labels"][0]]]) for row in ticket_rows(90) if row["labels"]]
    old = train(rows, tmp_path / "old", encoder=encoder, **QUICK)
    edition = Taxonomy.from_paths([f"Shop > {label}" for label in [*LABELS, "Toys > Puppets"]])
    new, _ = update(old, edition, tmp_path / "new", mapping={"All": "Shop"}, quiet=True)
    assert (old.calibration.shared, new.calibration.shared) == (("All",), ("Shop",))


def test_nodes_match_by_id_whatever_their_names_and_places():
    old = Taxonomy(["1", "2", "3", "4"], ["A", "B", "C", "D"], [[], [0], [0], []])
    new = Taxonomy(["4", "3", "1", "5"], ["D", "C", "Z", "B"], [[], [0], [], [2]])
    assert ids_of(match_nodes(old, new, []).changes()) == {
        "added": ["5"],
        "renamed": ["1"],
        "moved": ["3"],
        "retired": ["2"],
    }


def test_without_ids_nodes_match_by_path_and_follow_a_mapped_parent():
    old = Taxonomy.from_paths(["A > B > C", "D > B"])
    changes = matched(old, Taxonomy.from_paths(["Z > B > C", "D > B"]), {"A": "Z"}).changes()
    assert ids_of(changes) == {"renamed": ["Z"]}
    with_ids = Taxonomy(list("12345"), old.names, old.to_dict()["parents"])
    assert not ids_of(match_nodes(old, with_ids, []).changes())


def sources_of(old, new, mapping):
    """The old id of each node that has one, by its new id."""
    sources = matched(old, new, mapping).sources[:-1]
    return {id_: old.ids[source] for id_, source in zip(new.ids, sources, strict=True) if source >= 0}


def flat(**names):
    return Taxonomy(list(names), list(names.values()), [[] for _ in names])


@pytest.mark.parametrize("mapping", [{"c": "b"}, {"c": "b", "b": "b"}, {"b": "b", "c": "b"}])
@pytest.mark.parametrize("name", ["Boots", "Footwear"])
def test_a_merge_keeps_the_node_that_lives_on(mapping, name):
    sources = sources_of(flat(a="Aprons", b="Boots", c="Clogs"), flat(a="Aprons", b=name), mapping)
    assert sources == {"a": "a", "b": "b"}


def test_a_merge_keeps_the_weights_of_the_node_that_lives_on(trained, tmp_path):
    old = load(trained())
    edition = Taxonomy.from_paths([label for label in LABELS if label != "Toys > Dolls"])
    (tmp_path / "map.csv").write_text("old,new\n,\nDolls,Kites\n,\n")
    new, changes = update(old, edition, tmp_path / "new", mapping=tmp_path / "map.csv", quiet=True)
    assert ids_of(changes) == {"retired": ["Toys > Dolls"]}
    assert all(map(torch.equal, vectors(old, "Toys > Kites"), vectors(new, "Toys > Kites")))
    assert new.predict([TOPICS["Toys > Kites"]])[0][0]["id"] == "Toys > Kites"


@pytest.mark.parametrize("recipe", ["instant", "full"])
def test_the_new_nodes_of_a_concordance_inherit_what_the_old_ones_knew(recipe, trained, encoder, tmp_path):
    """The new names share no word with the texts, except that one half of the split is called `wind`."""
    old = trained()
    if recipe == "instant":
        old = train(ticket_rows(180), tmp_path / "old", encoder=encoder, recipe=recipe, **QUICK)
    edition = Taxonomy.from_paths(["Toys > wind", "Toys > about", "Toys > Dolls", "Billing > please"])
    file = tmp_path / "codes.csv"
    file.write_text("Edition 1,Edition 2\nKites,wind\nKites,about\nDolls,Dolls\nRefund,please\nGift cards,please\n")
    new, changes = update(old, edition, tmp_path / "new", mapping=file, quiet=True)
    assert ids_of(changes)["added"] == ["Toys > wind", "Toys > about"]
    texts = ["string kites string", "kites wind wind", "dress puppet", "money back"]
    names = [best["path"][-1] for best, *_ in new.predict(texts)]
    assert names[0] in ("wind", "about") and names[1:] == ["wind", "Dolls", "please"]
    assert new.predict(["voucher cards"], start="Billing")[0][0]["id"] == "Billing > please"


def test_in_a_split_only_a_node_that_the_mapping_names_lives_on():
    old = flat(a="Aprons", b="Boots")
    match = matched(old, flat(a="Aprons", b="Boots", c="Clogs", d="Derbies"), {"b": ["b", "c"], "a": ["b", "d"]})
    assert match.sources.tolist() == [-1, 1, -1, -1, 2]
    assert sorted(zip(*match.bequests, strict=True)) == [(0, 1), (0, 3), (1, 2)]


def test_a_curly_apostrophe_changes_nothing():
    old, new = (Taxonomy.from_paths([f"Men{mark}s > Boys{mark} hats"]) for mark in "'’")
    assert not ids_of(match_nodes(old, new, []).changes())
    assert read_mapping({"Men’s": "Men's"}, old, new) == [(0, 0)]


def test_a_mapped_code_that_may_have_lost_a_zero_is_refused(tmp_path):
    taxonomy = flat(**{"011": "Guards", "11": "Bakers", "12": "Cooks"})
    (tmp_path / "map.csv").write_text("old,new\n11,12\n")
    with pytest.raises(HidecError, match="it may be 011"):
        read_mapping(tmp_path / "map.csv", taxonomy, taxonomy)
    assert read_mapping(tmp_path / "map.csv", taxonomy, taxonomy, exact_codes=True) == [(1, 2)]


def test_without_ids_the_children_of_a_merged_node_follow_it():
    old = Taxonomy.from_paths(["A > x > p", "A > y", "B > x > q", "B > z"])
    new = Taxonomy.from_paths(["B > x > p", "B > x > q", "B > y", "B > z"])
    changes = matched(old, new, {"A": "B"}).changes()
    assert ids_of(changes) == {"moved": ["B > x > p", "B > y"], "retired": ["A", "A > x"]}


@pytest.mark.filterwarnings("error")
def test_swaps_chains_and_new_numbers_are_no_merges():
    old = flat(a="Aprons", b="Boots")
    assert sources_of(old, old, {"a": "b", "b": "a"}) == {"a": "b", "b": "a"}
    assert sources_of(old, flat(b="Bibs", c="Clogs"), {"a": "b", "b": "c"}) == {"b": "a", "c": "b"}
    assert sources_of(old, flat(a="Boots"), {"b": "a"}) == {"a": "b"}
    old = Taxonomy.from_paths(["A > x", "B > x"])
    new = Taxonomy.from_paths(["B > x", "C > x"])
    sources = sources_of(old, new, {"A": "B", "B": "C", "A > x": "B > x"})
    assert sources == {"B": "A", "B > x": "A > x", "C": "B", "C > x": "B > x"}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", MODELS)
def test_a_checkpoint_in_half_precision_is_updated_in_full(kind, dtype, trained, tmp_path):
    load(trained(kind)).to(dtype).save_pretrained(tmp_path / "half")
    old = load(tmp_path / "half")
    config = old.config.to_dict()
    weights = {name: value.clone() for name, value in old.state_dict().items()}
    updated, _ = update(old, Taxonomy.from_paths(EDITION), tmp_path / "new", mapping=MAPPING, quiet=True)
    assert old.dtype == dtype and old.config.to_dict() == config
    torch.testing.assert_close(old.state_dict(), weights, rtol=0, atol=0)

    new = load(tmp_path / "new")
    assert {weight.dtype for weight in new.parameters()} == {torch.float32}
    torch.testing.assert_close(new.state_dict(), updated.state_dict(), rtol=0, atol=0)
    assert torch.equal(vectors(old, "Toys > Dolls")[0].float(), vectors(new, "Toys > Puppets")[0])
    assert new.predict([TOPICS["Toys > Dolls"]])[0][0]["id"] == "Toys > Puppets"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.csv", "\ufeffOld;New\r\nToys > Dolls;Toys > Puppets\r\n"),
        ("map.tsv", "new\told\nPuppets\tDolls\n"),
        ("map.json", '{"Toys > Dolls": "Puppets"}'),
    ],
)
def test_the_command_reads_a_mapping_and_prints_the_changes(name, text, trained, tmp_path, capsys):
    (tmp_path / name).write_text(text, "utf-8")
    (tmp_path / "new.txt").write_text("\n".join(EDITION))
    examples = write_rows(tmp_path / "examples.jsonl", [{"text": "thanks wind", "label": "wind"}])
    files = {"--taxonomy": "new.txt", "--mapping": name, "--output": "new", "--examples": examples}
    assert main(["update", str(trained()), *(f"{flag}={tmp_path / file}" for flag, file in files.items())]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "3 added, 1 renamed, 0 moved, 2 retired" and "renamed  Toys > Dolls -> Toys > Puppets" in lines


@pytest.mark.parametrize(
    ("paths", "mapping", "message"),
    [
        (["X > Y"], None, "No new category matches"),
        (EDITION, {"Dols": "Puppets"}, "The mapping: the label 'Dols'"),
    ],
)
def test_mistakes_are_explained_and_leave_nothing_behind(paths, mapping, message, trained, tmp_path):
    with pytest.raises(HidecError, match=message):
        update(trained(), Taxonomy.from_paths(paths), tmp_path / "new", mapping=mapping)
    assert not list(tmp_path.iterdir())
