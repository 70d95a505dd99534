"""What becomes of a sheet's random rows when they are skipped, deleted, moved or labelled twice."""

import csv

import pytest
from input_files import write
from openpyxl import load_workbook
from support import random_model, write_rows

from constrained_generation import Taxonomy
from modeling_hidec import audit, predict, review
from modeling_hidec.data.examples import read_examples
from modeling_hidec.data.options import ReadOptions

TOYS = Taxonomy.from_paths(["Kites", "Dolls"])
TEXTS = [f"kites {number}" for number in range(10)]


@pytest.fixture(scope="module")
def model():
    return random_model(TOYS, single_path=True)


def drawn(model, texts, **options):
    return review(model, texts, **{"rows": len(texts), "random": len(texts), **options}, quiet=True)


def labelled(lines, *labels):
    return [line | {"reviewed_label": label} for line, label in zip(lines, labels, strict=False)]


def read(*sources):
    return read_examples(list(sources), ReadOptions(skip_unknown=True), "train", TOYS).usable(TOYS)


def test_skipped_and_deleted_rows_count_up_to_the_last_labelled_one(model):
    lines = labelled(drawn(model, TEXTS), "Kites", None, "deleted", "Kites", "Kites", "no label", None, None)
    lines[3]["labelled_by"] = "model: large"
    expected = [lines[1]["text"], None, lines[3]["text"]]
    del lines[2]
    for sources in ([lines], [lines[::-1]], [lines, lines], [lines[4:], lines[:4]], [lines[:2], lines[2:5], lines[5:]]):
        examples = read(*sources)
        assert (examples.unchecked, examples.origins.count("random")) == (expected, 3)
    assert examples.where([False] * len(examples.texts)).unchecked == expected
    assert read(lines, [(lines[1]["text"], "Dolls")]).unchecked == expected[1:]


def random_rows(examples):
    rows = zip(examples.texts, examples.labels, examples.origins, strict=True)
    return sorted((text, *labels) for text, labels, origin in rows if origin == "random")


@pytest.mark.parametrize("first_label", [None, "Kites", "Dolls"])
def test_a_label_from_another_file_takes_the_rows_place_in_the_draw(first_label, model):
    lines = labelled(drawn(model, TEXTS), first_label, "Kites", None, None)
    first, second, _, beyond = (line["text"] for line in lines)
    table = [(first, "Dolls"), (beyond, "Dolls")]
    picked = labelled(drawn(model, [first, beyond], random=0), "Dolls", "Dolls")
    orders = [[lines, table], [lines, picked], [lines, table, picked]] + ([] if first_label else [[table, lines]])
    for sources in orders:
        examples = read(*sources)
        assert (random_rows(examples), examples.unchecked) == (sorted([(first, "Dolls"), (second, "Kites")]), [])
    assert read(lines, picked).texts.count(first) == 1


def test_one_label_stands_for_each_time_that_its_text_was_drawn(model):
    lines = labelled(drawn(model, 3 * ["kites"]), None, "Kites", "Kites")
    assert random_rows(read(lines)) == 3 * [("kites", "Kites")]
    assert random_rows(read(lines, [("kites", "Dolls")])) == 3 * [("kites", "Dolls")]
    in_halves = random_rows(read(labelled(lines[:1], "Dolls"), lines[1:]))
    assert in_halves == [("kites", "Dolls"), ("kites", "Kites"), ("kites", "Kites")]


def test_a_drawn_row_counts_once_if_it_is_pasted_twice_or_its_text_is_edited(model):
    [line] = labelled(drawn(model, ["kites"]), "Kites")
    assert random_rows(read([line, line])) == [("kites", "Kites")]
    assert random_rows(read([line], [line | {"text": "red kites"}])) == [("red kites", "Kites")]


@pytest.mark.parametrize("made_by", ["audit", "an earlier audit", "predict"])
def test_a_sheet_made_from_a_sheet_draws_no_rows_of_its_own(made_by, model, encoder, tmp_path):
    lines = labelled(drawn(model, TEXTS[:4]), "Kites", "Kites", "Dolls", "Dolls")
    sheet = write_rows(tmp_path / "sheet.jsonl", lines)
    if made_by == "predict":
        predict(model, sheet, tmp_path / "second.xlsx", quiet=True)
        header, *rows = load_workbook(tmp_path / "second.xlsx").active.values
        second = [dict(zip(header, row, strict=True)) for row in rows]
    else:
        second = audit(sheet, taxonomy=TOYS, encoder=encoder, quiet=True)
    if made_by == "an earlier audit":
        second = [line | {"hidec_sheet": '{"version": 1, "texts": ["text"]}'} for line in second]
    examples = read(sheet, labelled(second, None, "Kites", "Dolls", None))
    labels = {line["text"]: line["reviewed_label"] for line in lines}
    labels |= {second[1]["text"]: "Kites", second[2]["text"]: "Dolls"}
    assert (random_rows(examples), len(examples.texts), examples.unchecked) == (sorted(labels.items()), 4, [])


def test_an_untouched_draw_has_no_unchecked_rows(model):
    assert read([("a", "Kites")], drawn(model, TEXTS)).unchecked == []
    assert read(labelled(drawn(model, TEXTS, seed=1), "Kites"), drawn(model, TEXTS)).unchecked == []


def test_a_row_whose_label_is_skipped_as_unknown_is_unchecked(model):
    lines = labelled(drawn(model, TEXTS), "Kites", "Kits")
    with pytest.warns(UserWarning, match="Skipped 1 of 2"):
        assert read(lines).unchecked == [lines[1]["text"]]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_each_form_of_sheet_records_its_draw(suffix, model, tmp_path):
    lines = drawn(model, TEXTS, output=tmp_path / f"sheet{suffix}")
    returned = write_rows(tmp_path / "one.jsonl", [lines[2] | {"reviewed_label": "Kites"}])
    assert read(returned).unchecked == [None, None]
    assert read(tmp_path / f"sheet{suffix}", returned).unchecked == [lines[0]["text"], lines[1]["text"]]


def test_a_sheet_is_still_one_if_its_header_is_respelled(model):
    lines = labelled(drawn(model, TEXTS[:3], random=2), "Kites", None, "Dolls")
    examples = read([{name.replace("_", " ").title(): cell for name, cell in line.items()} for line in lines])
    assert (examples.origins, examples.unchecked) == (["picked", "random"], [lines[1]["text"]])


def test_a_recurring_text_is_drawn_and_kept_as_often_as_it_comes(model):
    lines = labelled(drawn(model, 30 * ["kites"] + TEXTS, random=20), *40 * ["Kites"])
    random = [line for line in lines if line["chosen"] == "random"]
    count = [line["text"] for line in random].count("kites")
    assert count > 10 and [line["text"] for line in lines].count("kites") == count
    for sources in ([lines], [lines, lines], [random[:10], labelled(random[10:], *10 * ["Dolls"])]):
        assert read(*sources).texts.count("kites") == count
    next_month = labelled(drawn(model, 5 * ["kites"]), *5 * ["Kites"])
    assert read(lines, next_month).texts.count("kites") == count + 5


def test_a_model_never_corrects_a_person(model):
    [by_model] = labelled(drawn(model, ["kites"], random=0), "Dolls")
    by_model["labelled_by"] = "model: large"
    assert read([("kites", "Kites")], [by_model]).labels == [["Kites"], ["Dolls"]]
    assert read([by_model], [("kites", "Kites")]).labels == [["Kites"]]


def test_a_sheet_of_version_1_is_read_and_each_of_its_blank_random_rows_is_unchecked(tmp_path):
    cell = '{"version": 1, "texts": ["note"]}'
    rows = [
        ["note", "text", "reviewed_label", "suggestion_1", "score_1", "chosen", "labelled_by", "row", "hidec_sheet"],
        ["'=kept", "x", "Dolls", "Kites", 0.5, "picked", "", 4, cell],
        ["wind", "x", "Kites", "Kites", 0.5, "random", "", 2, cell],
        ["string", "x", "", "Kites", 0.5, "random", "", 0, cell],
    ]
    with write(tmp_path, "", "old.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    for copies in (1, 2):
        examples = read(*copies * [tmp_path / "old.csv"])
        assert (examples.texts, examples.labels) == (["'=kept", "wind"], [["Dolls"], ["Kites"]])
        assert (examples.origins, examples.unchecked) == (["picked", "random"], ["string"])
