"""The user's file comes back: a filled column, Parquet, and data frames."""

import datetime
import json
import re
import zipfile
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow
import pytest
from input_files import write
from openpyxl import Workbook, load_workbook
from openpyxl.chart import BarChart
from openpyxl.styles import Font
from pyarrow import parquet
from support import TOPICS, random_model, write_rows

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import load, predict, predict_frame
from modeling_hidec.tasks.predict import job

KITES, REFUND = TOPICS["Toys > Kites"], TOPICS["Billing > Refund"]
SHOPIFY = f"""Handle;Title;Body (HTML);Vendor;Product Category;Option1 Value\r
a;{KITES};"<p>wind; ""string""\n</p>"; Acme;{{}};Small\r
a;;;;;Large\r
b;{KITES};;Acme;"My own";Small\r
c;{REFUND};;Acmé;{{}};Small\r
"""
CODED = Taxonomy(["1", "20", "30"], ["Toys, games", "Kites", "Dolls"], [[], [0], [0]])


@pytest.fixture(scope="module")
def model(trained):
    return load(trained())


@pytest.mark.parametrize("output", ["shop.csv", "filled.csv"])
def test_a_shop_export_comes_back_with_only_its_blank_categories_changed(output, model, tmp_path):
    file = write(tmp_path, SHOPIFY.format("", "Uncategorized").encode("cp1252"), "shop.csv")
    predict(model, file, tmp_path / output, into="product category", quiet=True)
    assert (tmp_path / output).read_bytes() == SHOPIFY.format("Toys > Kites", "Billing > Refund").encode("cp1252")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("title.csv", "My shop\r\n\r\nid;text;Category\r\n1;kites;@\r\n;;\r\n2;kites;Mine\r\n3;kites;@"),
        ("inches.tsv", 'id\ttext\tCategory\tprice\n1\t"Top kites\t@\t5\n2\tkites\tMine\t6\n'),
        ("survey.csv", 'id,text,Category\nId,kites?,\n"{""ImportId"":1}",kites,\n1,"kites, ""a"",",@\n'),
    ],
)
def test_only_the_blank_cells_change_in_an_untidy_file(name, content, model, tmp_path):
    file = write(tmp_path, content.replace("@", "").encode(), name)
    predict(model, file, tmp_path / f"out-{name}", into="Category", allow="Kites", quiet=True)
    assert (tmp_path / f"out-{name}").read_bytes() == content.replace("@", "Toys > Kites").encode()


def test_numbers_in_json_stay_numbers(model, tmp_path):
    rows = [{"text": KITES, "to": None, "sizes": [{"width": 1.5}]}, {"text": KITES, "to": 0, "code": "07"}]
    predict(model, write_rows(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl", into="to", quiet=True)
    rows[0]["to"] = "Toys > Kites"
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == rows


@pytest.mark.parametrize(
    ("header", "filled", "expected"),
    [
        ("Group", "", "Toys, games > Kites"),
        ("Group code", "", "20"),
        ("Group", "30", "20"),
        ("Group", "dolls", "Kites"),
        ("Group", "Toys, games/Dolls", "Toys, games/Kites"),
    ],
)
def test_labels_are_spelled_like_the_filled_cells(header, filled, expected):
    rows = [{"text": "kites", header: ""}, {"text": "dolls", header: filled}]
    lines = predict(random_model(CODED, single_path=True), rows, into=header, allow="20", quiet=True)
    assert lines == [{"text": "kites", header: expected}, {"text": "dolls", header: filled or expected}]


def test_woocommerce_gets_its_escapes_and_its_variations_nothing(tmp_path):
    export = "Type,Name,Short description,Categories\nvariable,kites,wind\\nstring,{}\nvariation,kites red,,\n"
    file = write(tmp_path, export.format(""), "shop.csv")
    predict(random_model(CODED, single_path=True), file, file, into="Categories", allow="20", quiet=True)
    assert file.read_text() == export.format('"Toys\\, games > Kites"')


def test_a_workbook_keeps_its_other_cells_and_a_row_for_review_stays_blank(exported, tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    page = book.create_sheet("Items")
    for row in [["text", "price", "Group"], [KITES, 2.5, None], ["???", 3, None], *8 * [[KITES, 4, "Mine"]]]:
        page.append(row)
    page["A1"].font = Font(bold=True)
    book.save(tmp_path / "in.xlsx")
    for _ in range(2):  # Its own untouched output is replaced.
        options = {"into": "Group", "automate": 0.9, "sheet": "Items", "quiet": True}
        predict(exported[0], tmp_path / "in.xlsx", tmp_path / "out.xlsx", **options)
    book = load_workbook(tmp_path / "out.xlsx")
    assert book.sheetnames == ["Sheet", "Items"] and book["Items"]["A1"].font.bold
    assert list(book["Items"].values)[1:4] == [(KITES, 2.5, "Toys > Kites"), ("???", 3, None), (KITES, 4, "Mine")]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_shops_workbook_keeps_its_other_sheets_charts_and_formulas(tmp_path):
    book = Workbook()
    book.active["D2"] = "Mine"
    page = book.create_sheet("Items")
    page.append(["Handle", "Title", "Vendor", "Product Category", "Price"])
    for row in [["a", "kites", "x", None, "=1+1"], ["b", "kites", "x"], ["c", "kites", "x", "=A1"], ["d", "kites"]]:
        page.append(row)
    page["D3"].font = Font(bold=True)
    page.merge_cells("C5:D5")
    page.add_chart(BarChart())
    book.save(tmp_path / "new.xlsx")
    with zipfile.ZipFile(tmp_path / "new.xlsx") as new, zipfile.ZipFile(tmp_path / "in.xlsx", "w") as computed:
        parts = {name: re.sub(rb"(1\+1</f>)<v.*?>(?=</c>)", rb"\1<v>2</v>", new.read(name)) for name in new.namelist()}
        for name in parts:
            parts[name] = parts[name].replace(b'r="D4"', b'r="D4" t="str"')  # Its result is an empty text.
            computed.writestr(name, parts[name])

    model = random_model(Taxonomy.from_paths(["=Kites & <b>"]), single_path=True)
    options = {"into": "Product Category", "leaves_only": True, "sheet": "Items", "quiet": True}
    predict(model, tmp_path / "in.xlsx", tmp_path / "out.xlsx", **options)
    with zipfile.ZipFile(tmp_path / "out.xlsx") as filled:
        assert [name for name in parts if filled.read(name) != parts[name]] == ["xl/worksheets/sheet2.xml"]
    page = load_workbook(tmp_path / "out.xlsx", data_only=True)["Items"]
    assert [cell.value for cell in (*page["D"][1:4], page["E2"])] == ["=Kites & <b>", "=Kites & <b>", None, 2]
    assert page["D3"].font.bold


@pytest.mark.parametrize("suffix", [".tsv", ".xlsx", ".parquet"])
def test_a_filled_column_can_be_written_in_another_format(suffix, model, tmp_path):
    output = tmp_path / f"out{suffix}"
    predict(model, [{"text": KITES, "to": None}, {"text": KITES, "to": "-1,5"}], output, into="to", quiet=True)
    read = {".tsv": pd.read_table, ".xlsx": pd.read_excel, ".parquet": pd.read_parquet}[suffix]
    assert read(output).to_dict("list") == {"text": [KITES, KITES], "to": ["Toys > Kites", "-1,5"]}


def test_parquet_keeps_the_inputs_types_over_several_windows(model, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "WINDOW", 2)
    columns = {
        "text": [KITES, "", REFUND],
        "day": [None, None, datetime.date(2026, 1, 2)],
        "price": [Decimal("1.10"), None, Decimal("2.00")],
        "count": pyarrow.array([1, 2, None], pyarrow.int8()),
        "kind": pyarrow.array(["a", None, "b"]).dictionary_encode(),
        "sizes": pyarrow.array([[("a", 1)], None, []], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
    }
    given = pyarrow.table(columns)
    parquet.write_table(given, tmp_path / "in.parquet")
    predict(model, tmp_path / "in.parquet", tmp_path / "out.parquet", quiet=True)
    table = parquet.read_table(tmp_path / "out.parquet")
    assert table.select(list(columns)).to_pylist() == given.to_pylist()
    assert table.select(list(columns)).schema == parquet.read_schema(tmp_path / "in.parquet")
    assert table["predicted_label"].to_pylist() == ["Toys > Kites", None, "Billing > Refund"]
    assert table["predicted_score"][0].as_py() == pytest.approx(model.predict([KITES])[0][0]["score"], abs=1e-5)


def test_a_filled_parquet_file_keeps_its_index_and_its_codes(model, tmp_path):
    frame = pd.DataFrame({"text": [KITES, KITES], "to": pd.array([None, 12], "Int64")}, index=[7, 3])
    frame.to_parquet(tmp_path / "in.parquet")
    predict(model, tmp_path / "in.parquet", tmp_path / "out.parquet", into="to", quiet=True)
    assert pd.read_parquet(tmp_path / "out.parquet")["to"].to_dict() == {7: "Toys > Kites", 3: "12"}
    with pytest.raises(HidecError, match="holds lists"):
        predict_frame(model, frame.assign(to=[[], ["Mine"]]), into="to")


def test_a_column_that_changes_its_type_is_refused_and_not_rounded(model, tmp_path):
    rows = 300 * [{"text": "kites", "n": 1}] + [{"text": "kites", "n": 1.5}]
    with pytest.raises(HidecError, match="'n' begins with values of the type int64"):
        predict(model, rows, tmp_path / "out.parquet", quiet=True)
    assert not (tmp_path / "out.parquet").exists()


def test_a_pandas_frame_keeps_its_index_and_columns(model):
    frame = pd.DataFrame({"text": [KITES, None, REFUND], "to": [None, None, 12.0]}, index=["b", "a", "b"])
    before = frame.copy()
    answered = predict_frame(model, frame, rules=[{"to": "12", "label": "Dolls"}])
    pd.testing.assert_frame_equal(answered[["text", "to"]], before)
    pd.testing.assert_frame_equal(frame, before)
    assert answered["predicted_label"].fillna("").tolist() == ["Toys > Kites", "", "Toys > Dolls"]
    assert answered["predicted_rule"].fillna(0).tolist() == [0, 0, 1] and answered["predicted_score"].dtype == float
    assert predict_frame(model, frame, into="to")["to"].fillna("").tolist() == ["Toys > Kites", "", "12"]
    assert predict_frame(model, frame[:0]).dtypes.equals(predict_frame(model, frame).dtypes)


def test_a_polars_frame_comes_back_as_one(exported):
    frame = pl.DataFrame({"decision": [1, 2], "text": [KITES, ""]})
    answered = predict_frame(exported[0], frame.lazy(), automate=0.9).collect()
    assert answered.select(frame.columns).equals(frame)
    assert answered.select("predicted_id", "decision_new").rows() == [("Toys > Kites", "auto"), (None, "review")]
