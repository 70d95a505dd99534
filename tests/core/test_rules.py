"""The user's rules: matching, what they do to answers and promises, and their files."""

import json
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
import pytest
from input_files import write
from openpyxl import Workbook
from support import TOPICS, distinct_rows, random_model, random_taxonomy, random_texts, write_rows
from transformers import pipeline

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import calibrate, evaluate, load, predict, read_rules, train, update
from modeling_hidec.cli import main
from modeling_hidec.core import rule_table
from modeling_hidec.core.rule_table import RuleTable

KITES, REFUND = TOPICS["Toys > Kites"], TOPICS["Billing > Refund"]
RULES = "Brand,dept,label,# why\nAcme*,,Gift cards,ours\n,toys,Toys,\n\n,mixed,Dolls | Refund,\nNobody,,Kites,\n"
ROWS = [
    {"text": KITES, "brand": " ACME  Ltd", "dept": "toys"},
    {"text": "refund money dolls", "brand": "Other", "dept": "Toys"},
    {"text": f"{KITES} {REFUND}", "brand": None, "dept": "mixed"},
    {"text": KITES, "brand": "Other", "dept": ""},
    {"text": "", "brand": "acme", "dept": ""},
]
EXPECTED = [
    ("Gift cards", "rule", 2),
    ("Toys > Dolls", "rule", 3),
    ("Billing > Refund", "rule", 5),
    ("Toys > Kites", "model", None),
    ("Gift cards", "rule", 2),
]
CODES = Taxonomy(["011", "11", "12", "13", "05"], ["Guards", "Bakers", "Cooks", "Chef's aides", "Pilots"], [[]] * 5)


@pytest.fixture(scope="module")
def model(trained):
    return load(trained())


def facts(answers):
    return [(best["id"], best["source"], best.get("rule")) for best, *_ in answers]


def ids_of(rules, taxonomy, **row):
    hit = rules.hit(row)
    return hit and [taxonomy.ids[node] for node in hit.nodes]


@pytest.mark.parametrize("count", [8, 200])
def test_the_first_matching_rule_is_the_one_that_trying_each_finds(count):
    random = np.random.default_rng(count)

    def word(letters, longest):
        return "".join(random.choice(list(letters), random.integers(longest + 1)))

    for _ in range(10):
        patterns = [(word("abc*", 4), "c" + word("ab*", 3)) for _ in range(count)]
        rules = RuleTable(CODES, ["x", "y"], [(row, cells, (0,)) for row, cells in enumerate(patterns)])
        for cells in [(word("abc", 5), word("abc", 4)) for _ in range(100)]:
            fits = [
                all(fnmatchcase(cell, own or "*") for cell, own in zip(cells, rule, strict=True)) for rule in patterns
            ]
            hit = rules.hit(dict(zip("xy", cells, strict=True)))
            assert (hit and hit.row) == (fits.index(True) if any(fits) else None)


def test_patterns_are_no_regular_expressions():
    rules = read_rules([{"x": "(a+)+[b]?", "label": "12"}, {"x": 60 * "*a" + "*b", "label": "13"}], CODES)
    assert ids_of(rules, CODES, x="(A+)+[b]?") == ["12"]
    assert rules.hit({"x": 100_000 * "a"}) is None and rules.hit({"x": "aab"}) is None


def test_every_entrance_gives_the_same_answers(model, exported, tmp_path, capsys, monkeypatch):
    file = write(tmp_path, RULES, "rules.csv")
    book = Workbook()
    for line in RULES.splitlines():
        book.active.append(line.split(","))
    book.save(tmp_path / "rules.xlsx")
    assert facts(model.predict(ROWS, rules=file)) == EXPECTED
    assert facts(model.predict(pd.DataFrame(ROWS), rules=str(tmp_path / "rules.xlsx"))) == EXPECTED
    classify = pipeline("hierarchical-classification", model=model, rules=str(file))
    assert facts(classify(ROWS)) == facts(classify(ROWS, rules=file)) == EXPECTED
    with pytest.raises(HidecError, match="as a Path"):  # A released handler lets a request give any option.
        classify(ROWS, rules=str(file))
    assert facts(exported[1].predict(ROWS, rules=file)) == EXPECTED

    assert main(["predict", str(model.folder), str(write_rows(tmp_path / "rows.jsonl", ROWS)), f"--rules={file}"]) == 0
    output = capsys.readouterr()
    lines = map(json.loads, output.out.splitlines())
    assert [(line["ids"][0], line["source"], line.get("rule")) for line in lines] == EXPECTED
    assert "matched 4 rows. No row matched those in rows 6." in output.err

    monkeypatch.setattr(rule_table, "installed_package", lambda: None)  # As in a checkpoint's own code.
    assert facts(model.predict(ROWS, rules=file)) == EXPECTED


@pytest.mark.parametrize("single_path", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_narrowed_row_has_the_models_probabilities_given_its_branches(seed, single_path):
    taxonomy = random_taxonomy(seed)
    model = random_model(taxonomy, seed, single_path=single_path, beam_size=50)
    tops = [*np.flatnonzero(taxonomy.is_leaf)[:2].tolist()]
    texts = random_texts(seed)
    rules = [{"kind": "a", "label": " | ".join(taxonomy.ids[node] for node in tops)}]
    ruled = model.predict([{"text": text, "kind": "a"} for text in texts], rules=rules, top_k=5)
    for answers, free in zip(ruled, model.predict(texts, top_k=20), strict=True):
        inside = {own["id"]: own["score"] for own in free if taxonomy.index(own["id"]) in tops}
        total = (sum if single_path else max)(inside.values())
        given = {id_: score / total for id_, score in inside.items()}
        assert {own["id"]: own["score"] for own in answers} == pytest.approx(given, abs=1e-5)


@pytest.mark.parametrize("kind", ["hidec", "flat", "seq2tree"])
def test_rules_hold_with_each_model_type_and_beside_other_limits(kind, trained, tmp_path):
    model = load(trained(kind))
    file = write(tmp_path, RULES, "rules.csv")
    answers = model.predict(ROWS, rules=file)
    assert answers[0][0]["score"] == 1 and answers[1][0]["path"][0] == "Toys"
    assert answers[2][0]["id"] in ("Toys > Dolls", "Billing > Refund")
    assert model.predict(ROWS, rules=file, block="Dolls")[1][0]["id"] in ("Toys", "Toys > Kites")
    assert model.predict(ROWS, rules=file, max_depth=1)[2][0]["id"] in ("Toys", "Billing")


def test_a_rule_goes_before_what_the_model_knows_and_a_runs_corrections_before_both(model):
    rows = [{"text": "Kites", "brand": "Acme"}, {"text": "Kites", "brand": "Free"}, {"text": KITES, "brand": "Junk"}]
    rules = [{"brand": "Free", "label": ""}, {"brand": "Junk", "label": "no label"}, {"label": "Refund"}]
    lines = predict(model, rows, rules=rules, quiet=True)
    expected = [(["Billing > Refund"], "rule"), (["Toys > Kites"], "known"), ([], "rule")]
    assert [(line["ids"], line["source"]) for line in lines] == expected
    [line, *_] = predict(model, rows, rules=rules, known=[("Kites", "Dolls")], quiet=True)
    assert (line["ids"], line["source"]) == (["Toys > Dolls"], "known")


def test_a_known_answer_within_a_rules_branches_stands_with_its_score(model):
    rows, rules = [{"text": "kites", "dept": "toys"}], [{"dept": "toys", "label": "Toys"}]
    [[best, second]] = model.predict(rows, rules=rules, top_k=2)
    assert (best["id"], best["source"], best["score"], second["source"]) == ("Toys > Kites", "known", 1, "model")


def test_a_stored_correction_goes_before_the_rules(trained, tmp_path):
    rows = [{"text": "kites for my refund", "label": "Dolls", "brand": "Acme"}, {"text": "Kites", "brand": "Acme"}]
    train([(rows[0]["text"], "Dolls")], tmp_path / "corrected", start_from=trained(), quiet=True)
    edition = Taxonomy.from_paths([*filter(None, TOPICS), "Billing > Tax"])
    corrected, _ = update(tmp_path / "corrected", edition, tmp_path / "updated", quiet=True)
    rules = [{"brand": "Acme", "label": "Refund"}]
    assert facts(corrected.predict(rows, rules=rules)) == [
        ("Toys > Dolls", "known", 1),
        ("Billing > Refund", "rule", 1),
    ]
    assert evaluate(corrected, rows[:1], label_column="label", rules=rules, quiet=True)["exact_match"] == 100


def test_a_narrowed_row_is_automated_only_under_a_promise_for_those_rules(trained, tmp_path):
    rows = [row | {"dept": row["labels"][0][0]} for row in distinct_rows(500, 3) if row["labels"]]
    rules = [{"dept": "Toys", "label": "Toys"}, {"dept": "Gift cards", "label": "Gift cards"}]
    new = [{"text": KITES, "dept": "Toys"}, {"text": KITES, "dept": "Gift cards"}]
    reading = {"text_column": "text", "label_column": "labels", "quiet": True}

    def decisions(model, rules):
        return [best.get("reason", best["decision"]) for best, *_ in model.predict(new, rules=rules, automate=0.9)]

    model = calibrate(load(trained()), rows, **reading)
    assert decisions(model, rules) == ["no promise with these rules", "auto"]
    with pytest.raises(HidecError, match="not measured with them"):
        model.predict(new, rules=rules, precision=0.9)
    before = evaluate(model, rows, rules=rules, automate=0.9, **reading)

    calibrate(model, rows, tmp_path / "ruled", rules=rules, **reading)
    model = load(tmp_path / "ruled")
    assert decisions(model, rules) == ["auto", "auto"] and all(model.predict(new, rules=rules, precision=0.9))
    assert decisions(model, rules[::-1]) == ["no promise with these rules", "auto"]
    new = [row | {"rival": "Toys"} for row in new]
    on_other_column = [{"rival": rule["dept"], "label": rule["label"]} for rule in rules]
    assert decisions(model, on_other_column) == 2 * ["no promise with these rules"]
    with pytest.raises(HidecError, match="cannot be measured"):
        calibrate(model, [row | {"dept": ""} for row in rows], rules=rules, **reading)
    after = evaluate(model, rows, rules=rules, automate=0.9, **reading)
    lines = predict(model, rows, rules=rules, automate=0.9, quiet=True)
    assert after["automated"] == pytest.approx(100 * np.mean([line["decision"] == "auto" for line in lines]))
    assert after["automated"] > before["automated"] + 30 and after["ruled_rows"] > 200

    wrong = [{"dept": "Toys", "label": "Refund"}]
    with pytest.raises(HidecError, match="sure answers"):
        decisions(calibrate(model, rows, rules=wrong, **reading), wrong)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("brand,label\nAcme,Kites\nOther,Dols\n", r"rules.csv, line 3.*'Dols'.*Nearest: 'Toys > Dolls'"),
        ("brnad,label\nAcme,Kites\n", r"rules.csv, line 1.*'brnad'.*nearest column is 'brand'"),
        ("brand,lable\nAcme,Kites\n", "no column 'label'. The nearest is 'lable'"),
        ("brand,dept,answer\nOther,toys,Kites\n", "call the column of answers 'label'"),
        ("old,new\nx,Kites\n", "needs a column with the old codes"),
        ("dept,new\ntoys,Kites\n,Dolls\n", "line 3: 'dept' is blank"),
    ],
)
def test_a_mistake_in_the_rules_is_refused_before_any_work(rules, message, model, tmp_path):
    with pytest.raises(HidecError, match=message):
        predict(model, ROWS, tmp_path / "out.csv", rules=write(tmp_path, rules, "rules.csv"), quiet=True)
    assert [file.name for file in tmp_path.iterdir()] == ["rules.csv"]


def test_the_rules_are_never_overwritten(model, tmp_path):
    file = write(tmp_path, RULES, "rules.csv")
    with pytest.raises(HidecError, match="would destroy the input"):
        predict(model, ROWS, file, rules=file)


def test_a_published_concordance_is_read_by_its_cells(tmp_path):
    lines = ["Changes of 2020,,,", "2010 code,2010 title,2020 code,2020 title"]
    lines += ["12,Cooks,12,Cooks", "12,Cooks,13,Chef’s aides", "21,Cake makers,11,Bakers", "22,Bakers,11,Bakers"]
    file = write(tmp_path, "\n".join([*lines, "31,Guards,011,Guards", "Source: the office,,,"]), "codes.csv")
    with pytest.warns(UserWarning, match="title"):
        rules = read_rules(file, CODES, [{"text": "a", "job": code} for code in (12.0, "21", 31)])
    assert [ids_of(rules, CODES, job=code) for code in (12.0, "21", 22, "31", "99")] == [
        ["12", "13"],
        ["11"],
        ["11"],
        ["011"],
        None,
    ]


def test_only_codes_are_split_by_repeated_rows():
    rules = read_rules([{"old code": "7", "label": label} for label in ("12", "Chef’s aides")], CODES)
    assert ids_of(rules, CODES, **{"Old Code": 7}) == ["12", "13"]
    with pytest.warns(UserWarning, match="never apply.*: 2"):
        rules = read_rules([{"brand": "x", "label": label} for label in ("12", "13")], CODES)
    assert ids_of(rules, CODES, brand="x") == ["12"]


def test_a_code_may_end_in_point_zero():
    labels = {"250": "12", "250.0": "13", "8.*": "05", "9": "12", "7.0": "13"}
    rules = read_rules([{"code": code, "label": label} for code, label in labels.items()], CODES)
    cells = ("250", "250.0", 250.0, "8.0", "9.0", 7)
    assert [ids_of(rules, CODES, code=cell) for cell in cells] == [["12"], ["13"], ["12"], ["05"], ["12"], ["13"]]


def test_a_number_typed_into_a_maps_sheet_never_silently_means_an_id():
    taxonomy = Taxonomy(["1", "2"], ["Pets", "Toys"], [[], []])
    with pytest.raises(HidecError, match="may mean a candidate"):
        read_rules([{"shelf": "kites", "label": "1", "# candidate 1": "Toys"}], taxonomy)


def test_a_code_that_may_have_lost_a_zero_is_refused(tmp_path):
    file = write(tmp_path, "shop,label\n007,11\n8,5\n", "rules.csv")
    with pytest.raises(HidecError, match=r"line 2.*it may be 011"):
        read_rules(file, CODES)
    rules = read_rules([{"shop": "007", "label": "5"}], CODES)
    assert ids_of(rules, CODES, shop="007") == ["05"]
    with pytest.raises(HidecError, match="has 7, and row 1 of the rules has 007"):
        rules.hit({"shop": 7})

    table = write(tmp_path, "text,within\nkites,11\n", "rows.csv")
    model = random_model(CODES, single_path=True)
    with pytest.raises(HidecError, match="it may be 011"):
        predict(model, table, allow_column="within", quiet=True)
    assert predict(model, table, allow_column="within", exact_codes=True, quiet=True)[0]["ids"] == ["11"]


def test_answers_are_named_in_another_language(tmp_path):
    translations = {"en": ["Toys", "Kites"], "de": ["Spielzeug", ""]}
    random_model(Taxonomy(["t", "k"], ["Toys", "Kites"], [[], [0]], translations=translations)).save_pretrained(
        tmp_path
    )
    model = load(tmp_path)
    options = {"leaves_only": True, "top_k": 1, "explain": True}
    [[answer]] = model.predict(["kites"], language="de-DE", **options)
    assert (answer["id"], answer["label"], answer["explanation"][0]["name"]) == ("k", "Spielzeug > Kites", "Spielzeug")
    assert model.lookup.find(answer["label"]) == 1
    with pytest.raises(HidecError, match="Choose one of en, de"):
        model.predict(["kites"], language="fr")
