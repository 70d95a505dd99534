"""Sheets: what a colleague sees, and what training reads back."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
from input_files import write
from openpyxl import load_workbook
from support import QUICK, distinct_rows, random_model, random_taxonomy

from constrained_generation import HidecError, Taxonomy
from constrained_generation.labels.lookup import Lookup
from modeling_hidec import audit, calibrate, evaluate, load, predict, review, train
from modeling_hidec.cli import main
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.sheet_labels import bare_labels, spell_label
from modeling_hidec.progress import Progress
from modeling_hidec.tasks.output import workbook
from modeling_hidec.training.split import hold_out, set_aside

CODED = Taxonomy(
    ["01", "01.10", "01.20", "02", "02.10"],
    ["=Toys", "Kites, and wind _x0041_", "Other", "Billing " + "and so on " * 8 + "too", "Other"],
    [[], [0], [0], [], [3]],
)


@pytest.fixture(scope="module")
def model(trained):
    return load(trained())


def fill_in(sheet, labels, column="reviewed_label"):
    """`labels` gives a row's label from its place in the sheet and its cells."""
    if sheet.suffix == ".xlsx":
        book = load_workbook(sheet)
        header, *rows = book.active.iter_rows()
        for place, row in enumerate(rows):
            cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
            label = labels(place, {name: cell.value for name, cell in cells.items()})
            cells[column].value = label
            cells[column].data_type = "s" if label else "n"
        book.save(sheet)
    elif sheet.suffix == ".csv":
        rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
        with sheet.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(row | {column: labels(place, row)} for place, row in enumerate(rows))
    else:
        rows = list(map(json.loads, sheet.read_text("utf-8").splitlines()))
        sheet.write_text("".join(json.dumps(row | {column: labels(at, row)}) + "\n" for at, row in enumerate(rows)))
    return sheet


def read_back(source, taxonomy=None, **options):
    examples = read_examples(source, ReadOptions(**options), "train", taxonomy)
    taxonomy, [examples] = with_taxonomy([examples], taxonomy, Progress(quiet=True))
    ids = [[taxonomy.ids[node] for node in nodes] for nodes in examples.resolve(taxonomy).to_lists()]
    return taxonomy, examples, ids


def test_a_workbook_is_made_for_a_colleague_and_text_stays_text(model, tmp_path):
    rows = [
        {"sku": "007", "text": "=SUM(1) kites", "price": 2.5, "row": "#N/A", "serial": 10**17},
        {"sku": "008", "text": "refund\x00 money\nback\u2028", "price": None, "row": ["a"], "serial": 1},
    ]
    predict(model, rows, tmp_path / "answers.xlsx", quiet=True)
    book = load_workbook(tmp_path / "answers.xlsx")
    sheet = book.active
    header = [cell.value for cell in sheet[1]]
    assert header == [
        *["text", "reviewed_label", "suggestion_1", "suggestion_2", "suggestion_3", "sku", "price", "row_input"],
        *["serial", "predicted_label", "predicted_source", "score_1", "score_2", "score_3", "row", "hidec_sheet"],
    ]
    own = [[row[column].value for column in (5, 0, 6, 7, 8)] for row in sheet.iter_rows(2)]
    assert own[0] == ["007", "=SUM(1) kites", 2.5, "#N/A", "100000000000000000"]
    assert own[1][:4] == ["008", "refund_x0000_ money\nback\u2028", None, '["a"]']
    assert {cell.data_type for row in sheet.iter_rows() for cell in row} == {"s", "n"}
    [expected] = model.predict([rows[0]["text"]], top_k=3)
    assert [cell.value for cell in sheet[2]][2:5] == [answer["label"] for answer in expected]
    assert [cell.value for cell in sheet[2]][11:14] == pytest.approx([own["score"] for own in expected], abs=1e-5)

    [drop_down] = sheet.data_validations.dataValidation
    assert (str(drop_down.sqref), drop_down.formula1, drop_down.showErrorMessage) == ("B2:B3", "$C2:$E2", False)
    assert sheet.freeze_panes == "C2" and sheet["B2"].number_format == "@"
    assert sheet.column_dimensions["F"].width < sheet.column_dimensions["A"].width <= workbook.MAX_WIDTH
    assert "Toys > Kites" in [cell.value for cell in book["Taxonomy"]["A"]]


@pytest.mark.parametrize("cause", ["rows", "cell", "emoji"])
def test_rows_that_cannot_fit_are_refused_before_the_model_is_opened(cause, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 3)
    texts = {"rows": 4 * ["kites"], "cell": ["kites", 40_000 * "x"], "emoji": [16_384 * "🪁"]}[cause]
    with pytest.raises(HidecError, match="cannot fit in a workbook"):
        predict(tmp_path / "no-model", texts, tmp_path / "answers.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_stream_that_cannot_fit_leaves_no_workbook(model, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_ROWS", 3)
    with pytest.raises(HidecError, match="cannot fit in a workbook"):
        predict(model, iter(4 * ["kites"]), tmp_path / "answers.xlsx", quiet=True)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def typed_sheet(tmp_path):
    """Gives a filled sheet of a taxonomy with codes, and the ids that its reviewed rows mean."""

    def make(suffix):
        rows = [{"a": f"kites {n}", "b": "A much longer remark that is no part of the text"} for n in range(7)]
        sheet = tmp_path / f"sheet{suffix}"
        model = random_model(CODED, single_path=True)
        lines = review(model, rows, sheet, rows=7, top_k=5, text_column="a", quiet=True)
        long_path = lines[0]["ids"].index("02.10")
        picked = "Kites, and wind _x0041_" if suffix != ".xlsx" else "=Toys > Other"
        typed = ["01.10", picked, None, "No label", "=Toys > Other | 02", "01"]

        def label(place, row):
            if place:
                return typed[place - 1]
            return row["labels"][long_path] if suffix == ".jsonl" else row[f"suggestion_{long_path + 1}"]

        named = ["01.10"] if suffix != ".xlsx" else ["01.20"]
        return fill_in(sheet, label), [["02.10"], ["01.10"], named, [], ["01.20", "02"], ["01"]]

    return make


@pytest.mark.parametrize("suffix", [".xlsx", ".csv", ".jsonl"])
def test_a_suggestion_an_id_a_name_or_a_path_is_read_back_and_unreviewed_rows_are_left_out(
    suffix, typed_sheet, recwarn
):
    sheet, expected = typed_sheet(suffix)
    taxonomy, examples, ids = read_back(sheet, None if suffix == ".xlsx" else CODED, blank_labels="unlabelled")
    assert (taxonomy, ids, examples.text_columns) == (CODED, expected, ["a"])
    assert examples.readings[0].left_out == {"unreviewed": 1}
    assert not recwarn


@pytest.mark.parametrize("suffix", [".xlsx", ".csv", ".jsonl"])
@pytest.mark.parametrize("ids", ["abc", "321"])
def test_a_typed_number_is_that_suggestion_and_never_silently_an_id(ids, suffix, tmp_path):
    taxonomy = Taxonomy(list(ids), list(ids), [[], [], []])
    sheet = tmp_path / f"sheet{suffix}"
    lines = review(random_model(taxonomy, single_path=True), ["kites", "wind money"], sheet, quiet=True)
    expected = [[lines[0]["ids"][0]], [lines[1]["ids"][1]]]
    assert read_back(fill_in(sheet, lambda place, _: f"#{place + 1}"), taxonomy)[2] == expected
    fill_in(sheet, lambda place, _: str(place + 1))
    if ids == "abc":
        assert read_back(sheet, taxonomy)[2] == expected
    else:
        with pytest.raises(HidecError, match="1 may mean suggestion 1, or a label with that id"):
            read_back(sheet, taxonomy)
    fill_in(sheet, lambda place, row: [row["labels"][place]] if suffix == ".jsonl" else row[f"suggestion_{place + 1}"])
    assert read_back(sheet, taxonomy)[2] == expected


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice on the PATH")
def test_a_sheet_survives_libreoffice(typed_sheet, tmp_path):
    sheet, expected = typed_sheet(".xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", tmp_path / "saved", sheet]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    taxonomy, _, ids = read_back(tmp_path / "saved" / sheet.name)
    assert (taxonomy, ids) == (CODED, expected)
    [drop_down] = load_workbook(tmp_path / "saved" / sheet.name).active.data_validations.dataValidation
    assert drop_down.formula1 == "$C2:$G2"


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_without_a_taxonomy_only_whole_paths_are_taken(suffix, model, tmp_path):
    sheet = tmp_path / f"sheet{suffix}"
    review(model, ["kites wind", "refund money"], sheet, quiet=True)
    assert read_back(fill_in(sheet, lambda *_: "Toys > Kites"))[2] == 2 * [["Toys > Kites"]]
    with pytest.raises(HidecError, match="only the taxonomy can tell what 'Kites' means"):
        read_back(fill_in(sheet, lambda *_: "Kites"))


@pytest.mark.parametrize("seed", range(5))
def test_every_label_is_spelled_so_that_it_reads_back(seed):
    for taxonomy in (
        random_taxonomy(seed, graph=True),
        Taxonomy.from_paths(["a · b > c", "c > c > c", "… > c"]),
        CODED,
    ):
        lookup = Lookup(taxonomy)
        for node in range(len(taxonomy)):
            assert lookup.find(bare_labels(spell_label(lookup, node, 3 * seed or None))) == node


def test_a_sheet_corrects_earlier_files_and_the_users_own_labels_can_still_be_named(model, tmp_path):
    rows = [{"text": "kites wind", "label": "Toys > Dolls"}, {"text": "refund", "label": "Billing"}]
    predict(model, rows, tmp_path / "sheet.xlsx", quiet=True)
    fill_in(tmp_path / "sheet.xlsx", lambda place, _: None if place else "Kites")
    assert read_back([rows, tmp_path / "sheet.xlsx"])[2] == [["Billing"], ["Toys > Kites"]]
    assert evaluate(model, tmp_path / "sheet.xlsx", label_column="label", quiet=True)["rows"] == 2


@pytest.mark.parametrize("command", ["review", "predict"])
def test_a_filled_sheet_is_never_overwritten(command, trained, tmp_path, capsys):
    (tmp_path / "texts.txt").write_text("kites wind\nrefund money\n")
    sheet = tmp_path / "sheet.xlsx"
    arguments = [command, str(trained()), str(tmp_path / "texts.txt"), "--output", str(sheet)]
    assert main(arguments) == main(arguments) == 0
    filled = fill_in(sheet, lambda place, _: "Kites" if place else None).read_bytes()
    assert main(arguments) == 2
    assert "reviewed rows" in capsys.readouterr().err and sheet.read_bytes() == filled
    with pytest.raises(HidecError, match="reviewed rows"):
        evaluate(trained(), [("kites", "Kites")], report=sheet, quiet=True)


def rename_tab(book):
    book["Rows"].title = "Done"


def copy_tab(book):
    """The reviewer works in the copy."""
    book.copy_worksheet(book["Rows"])
    for cell in book["Rows"]["B"][1:]:
        cell.value = None


def split_tab(book):
    book.copy_worksheet(book["Rows"]).delete_rows(2, 2)
    book["Rows"].delete_rows(4, 9)


def keep_a_spare_tab(book):
    book.copy_worksheet(book["Rows"])


@pytest.mark.parametrize("change", [rename_tab, copy_tab, split_tab, keep_a_spare_tab])
def test_every_tab_of_reviewed_rows_is_read_and_kept(change, model, tmp_path, recwarn):
    texts = [f"kites {number}" for number in range(5)]
    sheet = tmp_path / "sheet.xlsx"
    review(model, texts, sheet, random=2, quiet=True)
    book = load_workbook(fill_in(sheet, lambda *_: "Kites"))
    change(book)
    book.save(sheet)
    with pytest.raises(HidecError, match="reviewed rows"):
        review(model, texts, sheet, quiet=True)
    _, examples, ids = read_back(sheet)
    assert (sorted(examples.texts), ids, examples.unchecked) == (texts, 5 * [["Toys > Kites"]], [])
    assert not [warning for warning in recwarn if "sheet" in str(warning.message)]


@pytest.mark.parametrize("corrected_tab", ["Rows", "Rows Copy"])
@pytest.mark.parametrize("random", [0, 3])
def test_tabs_that_disagree_on_a_row_are_refused(corrected_tab, random, model, tmp_path):
    sheet = tmp_path / "sheet.xlsx"
    review(model, ["kites 1", "kites 2", "refund 3"], sheet, random=random, quiet=True)
    book = load_workbook(fill_in(sheet, lambda *_: "Kites"))
    keep_a_spare_tab(book)
    book[corrected_tab]["B2"] = "Toys > Kites"  # Only another spelling.
    book[corrected_tab]["B3"] = "Dolls"
    book.save(sheet)
    with pytest.raises(HidecError, match=r"newer: \([^(]*'Rows', row 3 and [^(]*'Rows Copy', row 3\)\. Make"):
        read_back(sheet)
    assert read_back(sheet, sheet=corrected_tab)[2] == [["Toys > Kites"], ["Toys > Dolls"], ["Toys > Kites"]]


def respell_and_drop_the_format(text):
    lines = [cells[:-1] for cells in csv.reader(text.replace("_", " ").title().splitlines())]
    return "".join(",".join(cells) + "\n" for cells in lines)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("sheet.csv", lambda text: "\ufeff" + text.replace("kites wind", "kites wand")),
        ("sheet.csv", lambda text: "\ufeffmine," + text.rstrip().replace("\n", "\nKites,") + "\r\n"),
        ("sheet.csv", respell_and_drop_the_format),
        ("sheet.tsv", lambda text: "\ufeff" + text.replace("Toys", "Tops", 1)),
        ("sheet.jsonl", lambda text: text.replace("Toys", "Tops", 1)),
        ("sheet.csv", lambda text: text.rstrip() + ",Kites\r\n"),
        ("sheet.csv", lambda text: text + "all of these are kites\r\n"),
        ("sheet.csv", lambda text: text.replace("reviewed_label", "done")),
        ("sheet.csv", lambda text: text.replace("score_1", "my label")),
        ("sheet.csv", lambda text: text.replace("kites wind,", "kites wind,Kites").encode("utf-16")),
        ("sheet.jsonl", lambda text: text.replace('"reviewed_label": null', '"reviewed_label": []')),
        ("sheet.jsonl", lambda text: text.replace('"reviewed_label": null', '"reviewed_label": Kites')),
        ("sheet.xlsx", lambda _: b"PK\x03\x04 cut short"),
    ],
)
def test_an_output_that_may_hold_reviews_is_refused(name, change, model, tmp_path):
    sheet = tmp_path / name
    for _ in range(2):  # An untouched sheet is replaced.
        review(model, ["kites wind", "=1+1"], sheet, random=1, quiet=True)
    changed = write(tmp_path, change(sheet.read_bytes().decode("utf-8-sig", "replace")), name).read_bytes()
    with pytest.raises(HidecError, match="may hold reviewed rows"):
        review(model, ["kites wind"], sheet, quiet=True)
    assert sheet.read_bytes() == changed


def test_texts_that_the_model_cannot_read_give_no_sheet(model, tmp_path):
    with pytest.raises(HidecError, match="Nothing is left to label"):
        review(model, ["ʘʘʘ"], tmp_path / "sheet.csv", quiet=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("call", [review, predict])
def test_a_sheet_that_is_filled_in_during_the_run_is_kept(call, model, tmp_path):
    sheet = tmp_path / "sheet.xlsx"
    review(model, ["kites wind"], sheet, quiet=True)

    def texts():
        yield from 201 * ["refund money"]
        fill_in(sheet, lambda *_: "Kites")

    with pytest.raises(HidecError, match="reviewed rows"):
        call(model, texts(), sheet, quiet=True)
    assert read_back(sheet)[1].texts == ["kites wind"]


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
def test_texts_stay_text_read_back_unchanged_and_take_their_corrections(suffix, model, tmp_path):
    texts = ["=1+1", "'=1+1", "-5", "@all", "'tis", "a_x0020_b", "_x005F_", "bell\x07 here", "_x0041\x07"]
    table = write(tmp_path, "=text,label\n" + "".join(f"{text},Billing\n" for text in texts), "old.csv")
    sheet = tmp_path / f"sheet{suffix}"
    review(model, table, sheet, random=len(texts), quiet=True)
    if suffix == ".csv":
        written = {cells[0] for cells in csv.reader(sheet.read_text("utf-8-sig").splitlines())}
        assert {"'=text", "'=1+1", "''=1+1", "-5", "'@all", "'tis"} < written
        predict(model, sheet, tmp_path / "answers.csv", text_column="=text", quiet=True)
        assert "\n=" not in (tmp_path / "answers.csv").read_text("utf-8")
    fill_in(sheet, lambda *_: "Toys > Kites")
    _, examples, ids = read_back([table, sheet], model.taxonomy)
    assert sorted(examples.texts) == sorted(texts) and ids == len(texts) * [["Toys > Kites"]]


def test_a_sheet_of_a_woocommerce_export_gives_the_exports_texts(model, tmp_path):
    export = write(tmp_path, "Type,Name,Short description,Categories\nsimple,Kite,red\\nbig,Billing\n", "shop.csv")
    review(model, export, tmp_path / "sheet.csv", random=1, quiet=True)
    _, examples, ids = read_back([export, fill_in(tmp_path / "sheet.csv", lambda *_: "Kites")], model.taxonomy)
    assert (examples.texts, ids) == (["Kite\nred\nbig"], [["Toys > Kites"]])


def test_a_sheet_of_a_later_format_is_refused(model, tmp_path):
    review(model, ["kites wind"], tmp_path / "sheet.csv", quiet=True)
    fill_in(tmp_path / "sheet.csv", lambda *_: '{"version": 3, "texts": []}', "hidec_sheet")
    with pytest.raises(HidecError, match="format version 3"):
        read_back(tmp_path / "sheet.csv")


def test_only_rows_that_are_random_and_labelled_by_a_person_back_the_promise(model, encoder, tmp_path):
    rows = distinct_rows(200, 5)
    sheet = tmp_path / "sheet.xlsx"
    review(model, [row["text"] for row in rows], sheet, rows=200, random=60, quiet=True)
    fill_in(sheet, lambda _, cells: " > ".join(*rows[cells["row"]]["labels"] or [["no label"]]))
    fill_in(sheet, lambda place, _: "model: large" if place >= 190 else None, "labelled_by")

    trained = train(sheet, tmp_path / "model", encoder=encoder, epochs=0, **QUICK)
    assert trained.calibration.automation["rows"] == trained.calibration.evidence["rows"] == 50
    assert "another model gave | 10 |" in (tmp_path / "model" / "README.md").read_text()
    assert calibrate(trained, sheet, quiet=True).calibration.evidence["rows"] == 40  # It has learnt the others.

    fill_in(sheet, lambda *_: "picked", "chosen")
    assert calibrate(trained, sheet, quiet=True).calibration.evidence is None


@pytest.mark.parametrize("is_small", [False, True])
def test_picked_rows_are_never_evidence_among_ordinary_ones(is_small):
    origins = np.random.default_rng(0).choice(["", "", "picked", "model", "random"], 4000)
    held = hold_out(np.arange(4000), np.ones(4000, bool), 0, is_small, list(origins))
    assert held[origins == "random"].all() and held[origins == ""].any()
    assert held[origins == "picked"].any() != is_small
    tests = set_aside(np.arange(4000), 0, list(origins))
    assert set(origins[tests]) == {"", "random"} and tests[origins == "random"].all()


def test_a_workbook_of_several_tabs_can_be_audited(model, encoder, tmp_path):
    texts = [f"kites {number}" for number in range(5)]
    review(model, texts, tmp_path / "sheet.xlsx", quiet=True)
    book = load_workbook(fill_in(tmp_path / "sheet.xlsx", lambda place, _: "Kites" if place else "Dolls"))
    split_tab(book)
    book.save(tmp_path / "sheet.xlsx")
    assert sorted(line["text"] for line in audit(tmp_path / "sheet.xlsx", encoder=encoder, quiet=True)) == texts
