"""Known programs' exports, the rules for other tables, and refusals whose advice works."""

import json
import re
import shlex
import subprocess
import sys

import openpyxl
import pytest
import xlwt
from data_forms import read
from input_files import write, write_workbook

from constrained_generation import HidecError, Taxonomy
from modeling_hidec.cli import main
from modeling_hidec.data.examples import read_examples, read_texts
from modeling_hidec.data.options import ReadOptions, TextOptions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PARTS = Taxonomy.from_paths(["Bikes > Bells", "Bikes > Locks, chains", "Camping > Tents", "Sale"])
BELL = ("Ring\nA brass bell", ["Bikes/Bells"])
TENT = ("Dome\nSleeps two", ["Camping/Tents"])
URI = "http://example.org/s/"


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def task(title, body, *annotations):
    return {"id": 1, "data": {"title": title, "body": body}, "annotations": list(annotations), "created_at": "today"}


def annotation(*paths, **fields):
    mood = {"type": "choices", "from_name": "mood", "value": {"choices": ["calm"]}}
    return {"result": [mood, {"type": "taxonomy", "from_name": "shelf", "value": {"taxonomy": paths}}], **fields}


FEED_ITEMS = """<{0}><g:id>1</g:id><title>Ring</title><g:description><![CDATA[<p>A brass bell</p>]]></g:description>
<g:google_product_category>Bikes &gt; Bells</g:google_product_category><g:product_type>Ours</g:product_type></{0}>
<{0}><g:id>2</g:id><title>Dome</title><g:description>Sleeps two</g:description>
<g:google_product_category>Camping &amp;gt; Tents</g:google_product_category></{0}>
<{0}><g:id>3</g:id><title>Peg</title></{0}>"""
GOOGLE = 'xmlns:g="http://base.google.com/ns/1.0"'

# (The content, its format, its rows, the rows left out)
EXPORTS = {
    "shopify": (
        "Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags\n"
        "ring,Ring,<p>A <b>brass</b> bell</p>,V,Bikes > Bells,Bell,new\nring,,,,,,\nring,Ring,,V,,,\n"
        "dome,Dome,Sleeps two,V,Camping > Tents,Tent,\npeg,Peg,Steel,V,Uncategorized,Peg,\n",
        "Shopify product export",
        [BELL, TENT],
        {"further variants or images of a product": 2, "unlabelled": 1},
    ),
    "shopify with new names and only types": (
        "Title,URL handle,Description,Vendor,Product category,Type\nRing,ring,A brass bell,V,,Sale\n",
        "Shopify product export",
        [("Ring\nA brass bell", ["Sale"])],
        {},
    ),
    "woocommerce": (
        "ID,Type,SKU,Name,Short description,Description,Categories,Tags\n"
        '1,variable,a,Ring,,A brass\\nbell,"Bikes > Bells, Sale",x\n2,"variation, virtual",b,Ring - red,,,,\n'
        '3,simple,c,Lock,Strong,,"Bikes > Locks\\, chains",\n4,simple,d,Peg,,,Uncategorized,\n',
        "WooCommerce product export",
        [("Ring\nA brass\nbell", ["Bikes/Bells", "Sale"]), ("Lock\nStrong", ["Bikes/Locks, chains"])],
        {"variations of a product": 1, "unlabelled": 1},
    ),
    "merchant table": (
        "id\ttitle\tdescription\tproduct type\tgoogle product category\n"
        "1\tRing\tA brass bell\tOurs\tBikes > Bells\n2\tDome\tSleeps two\tOurs\tCamping &gt; Tents\n",
        "Google Merchant feed",
        [BELL, TENT],
        {},
    ),
    "merchant rss": (
        f'<?xml version="1.0"?>\n<rss {GOOGLE}><channel><title>Shop</title>{FEED_ITEMS.format("item")}</channel></rss>',
        "Google Merchant feed",
        [BELL, TENT],
        {"unlabelled": 1},
    ),
    "merchant atom": (
        f'<feed xmlns="http://www.w3.org/2005/Atom" {GOOGLE}>{FEED_ITEMS.format("entry")}</feed>',
        "Google Merchant feed",
        [BELL, TENT],
        {"unlabelled": 1},
    ),
    "label studio tasks": (
        json.dumps(
            [
                task("Ring", "A brass bell", annotation(["Bikes", "Bells"], ground_truth=True), annotation(["Sale"])),
                task("Dome", "Sleeps two", annotation(["Camping", "Tents"]), annotation(["Sale"], was_cancelled=True)),
                task("Peg", "Steel"),
            ]
        ),
        "Label Studio export",
        [BELL, TENT],
        {"unlabelled": 1},
    ),
    "label studio table": (
        "annotation_id,annotator,id,shelf,text\n"
        '1,1,1,"[{""taxonomy"":[[""Bikes"",""Bells""],[""Sale""]]}]",a bell\n2,1,2,,a peg\n',
        "Label Studio export",
        [("a bell", ["Bikes/Bells", "Sale"])],
        {"unlabelled": 1},
    ),
    "prodigy binary": (
        lines(*({"text": answer, "label": "Sale", "answer": answer} for answer in ("accept", "reject", "ignore"))),
        "Prodigy annotations",
        [("accept", ["Sale"])],
        {"rejected": 1, "ignored by the annotator": 1},
    ),
    "prodigy choices": (
        lines(
            {"text": "a", "options": [{"id": 7, "text": "Sale"}], "accept": [7, "Bikes"], "answer": "accept"},
            {"text": "b", "accept": [], "answer": "accept"},
        ),
        "Prodigy annotations",
        [("a", ["Bikes", "Sale"]), ("b", [])],
        {},
    ),
    "qualtrics": (
        'Q1,Topic\nWhat did you buy?,Aisle\n"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'
        "a bell made of brass,Sale\na tent for two people,Sale\n",
        "Qualtrics export",
        [("a bell made of brass", ["Sale"]), ("a tent for two people", ["Sale"])],
        {"further rows of the header": 2},
    ),
    "surveymonkey": (
        "Respondent,What did you buy?,Topic\n,Open-Ended Response,Response\n"
        "71,a bell made of brass,Sale\n72,a tent for two people,Sale\n",
        "SurveyMonkey export",
        [("a bell made of brass", ["Sale"]), ("a tent for two people", ["Sale"])],
        {"further rows of the header": 1},
    ),
    "fasttext": (
        "__label__Bikes __label__Sale a bell, cheap\n\na tent __label__Camping\n",
        "fastText lines",
        [("a bell, cheap", ["Bikes", "Sale"]), ("a tent", ["Camping"])],
        {"with neither text nor label": 1},
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_is_recognised_and_accounts_for_each_row(tmp_path, export):
    content, format_, rows, left_out = EXPORTS[export]
    for encoding in ("utf-8", "utf-16"):
        file = write(tmp_path, content.encode(encoding))
        assert read(file, None) == read(file, PARTS) == rows
    examples = read_examples(file, ReadOptions(), "train")
    [reading] = examples.readings
    assert (reading.format, reading.left_out) == (format_, left_out)

    to_classify = list(read_texts(file, TextOptions()))  # Each row is classified, by the text that training saw.
    assert len(to_classify) == len(rows) + sum(left_out.values())
    assert [to_classify[number] for number in examples.row_numbers] == examples.texts


def test_each_of_annifs_corpora_gives_uris_whole(tmp_path):
    vocabulary = Taxonomy.from_file(write(tmp_path, f"<{URI}1>\tbells\n<{URI}12>\ttents\n", "vocabulary"))
    folder = tmp_path / "documents"
    folder.mkdir()
    for name, content in {"a.txt": "a", "a.tsv": f"<{URI}1>\tbells\n", "b.txt": "b", "c.txt": "c"}.items():
        write(folder, content, name)
    write(folder, f"<{URI}1>\tbells\n<{URI}12>\ttents\n", "b.key")
    objects = [{"uri": URI + "1", "label": "bells"}, {"uri": URI + "12"}]
    contents = [
        f"a\t<{URI}1>\nb\t<{URI}1> <{URI}12>\n",
        f"a\t{URI}1\nb\t{URI}1\t{URI}12\n",
        f"text,subject_uris\na,<{URI}1>\nb,{URI}1 {URI}12\n",
        lines({"text": "a", "subjects": objects[:1]}, {"text": "b", "subjects": objects}),
    ]
    for source in [folder, *(write(tmp_path, content, str(number)) for number, content in enumerate(contents))]:
        assert read(source, vocabulary) == [("a", ["bells"]), ("b", ["bells", "tents"])]
        assert read(source, None) == [("a", [URI + "1"]), ("b", [URI + "1", URI + "12"])]


TABLES = {
    "X with Sub-X, not the blank tags": (
        "Aisle,Sub-aisle,Customer narrative,Tags\nBikes,Bells,a,\nCamping,,b,\nBikes,Bells,c,old\n",
        [("a", ["Bikes/Bells"]), ("b", ["Camping"]), ("c", ["Bikes/Bells"])],
    ),
    "breadcrumbs": (
        "title,brand,breadcrumbs\na,X,\"['Bikes', 'Bells']\"\n",
        [("a", ["Bikes/Bells"])],
    ),
    "objects in a cell": (
        'title,category\na,"[{""name"": ""Bikes"", ""url"": ""https://x/b""}, {""name"": ""Bells""}]"\n',
        [("a", ["Bikes/Bells"])],
    ),
    "yes or no by name": (lines({"text": "a", "labels": {"Sale": 1.0, "Bikes": 0.0}}), [("a", ["Sale"])]),
    "a nested text": (lines({"data": {"text": "a", "page": 1}, "label": "Sale"}), [("a", ["Sale"])]),
    "a name and its description": (
        "name,description,category\nRing,<div>A brass bell</div>,Bikes > Bells\n",
        [BELL],
    ),
    "a person's name": ("name,message,category\nAl,if a <b then c> d,Sale\n", [("if a <b then c> d", ["Sale"])]),
    "a title and a longer name": ("title,Job description,label\nRing,A brass bell,Bikes > Bells\n", [BELL]),
    "numbered labels": (
        "text,label1,label2\na,Bikes,Sale\nb,Sale,\nc,,Bikes\n",
        [("a", ["Bikes", "Sale"]), ("b", ["Sale"]), ("c", ["Bikes"])],
    ),
    "numbered levels": ("text,label_1,label_2\na,Bikes,Bells\n", [("a", ["Bikes/Bells"])]),
    "escaped commas": (
        'text,label\na,"Bikes > Locks\\, chains, Sale"\nb,"Camping, Sale"\n',
        [("a", ["Bikes/Locks, chains", "Sale"]), ("b", ["Camping", "Sale"])],
    ),
    "hashes": ("text,label\na,Bikes#Sale\nb,Sale\n", [("a", ["Bikes", "Sale"]), ("b", ["Sale"])]),
    "double dashes": (lines({"text": "a", "label": ["Bikes", "Bikes--Bells"]}), [("a", ["Bikes/Bells"])]),
    "an unnamed index": (
        ",Wish,Aisle\n0,a bell,Sale\n1,a tent,Sale\n2,a peg,Sale\n",
        [("a bell", ["Sale"]), ("a tent", ["Sale"]), ("a peg", ["Sale"])],
    ),
    "no header": (
        "a brass bell\tBikes > Bells\na tent for two\tCamping\n",
        [("a brass bell", ["Bikes/Bells"]), ("a tent for two", ["Camping"])],
    ),
    "a header that is there twice": (
        "Summary,Labels,Labels\na,Bikes,Sale\nb,Camping,\nc,Camping,Sale\n",
        [("a", ["Bikes", "Sale"]), ("b", ["Camping"]), ("c", ["Camping", "Sale"])],
    ),
    "ticked boxes": (
        'text,label\na,"Bikes, Sale"\nb,"Camping, Sale"\nc,"Bikes, Camping"\nd,Sale\n',
        [("a", ["Bikes", "Sale"]), ("b", ["Camping", "Sale"]), ("c", ["Bikes", "Camping"]), ("d", ["Sale"])],
    ),
    "a repeated text": (
        "Aisle,Wish\n" + "Sale,a bell made of brass\n" * 2,
        [("a bell made of brass", ["Sale"])] * 2,
    ),
}


@pytest.mark.parametrize("rule", TABLES)
def test_a_general_table_follows_the_rules(tmp_path, rule):
    content, rows = TABLES[rule]
    file = write(tmp_path, content)
    assert read(file, None) == read(file, PARTS) == rows


def test_a_comparison_stays_in_its_name():
    assert read([("a", "Age >65"), ("b", "Minor")], None) == [("a", ["Age >65"]), ("b", ["Minor"])]


@pytest.mark.parametrize("cells", [["C#", "C# basics", "Java"], ["Spam", "Not Spam"], ["Good", "Very Good", "Bad"]])
def test_hashes_and_spaces_in_names_do_not_split_them(cells):
    assert [paths for _, paths in read([("a", cell) for cell in cells], None)] == [[cell] for cell in cells]


DEEP = list("abcdefghijklmn")
# (The content, the label of the first row after each piece of advice in turn)
REFUSALS = {
    "two runs of levels": ("Aisle,Sub-aisle,Fault,Sub-fault,text\nA,B,C,D,a\n", ["A > B", "C > D"]),
    "two families of levels": ("text,cat1,cat2,l1,l2\na,A,B,C,D\n", ["A > B", "C > D"]),
    "two named columns": ("text,note,topic,category\na,n,A,B\n", ["A", "B"]),
    "a mostly blank column": ("text,Aisle,topic\na,A,T\nb,A,\nc,A,\n", ["T", "A"]),
    "a partly labelled table": ("text,label,category\na,L,C\nb,,C\nc,,D\n", ["L", "C"]),
    "numbered columns": ("text,label1,label2\na,A,C\nb,B,C\n", ["A", "A > C"]),
    "multi-hot lists": (lines({"text": "a", "label": [0, 0, 1]}), ["2", "0 > 0 > 1", "0"]),
    "one-hot columns": ("text,Bikes,Sale,Camping\na,0,1,0\nb,1,0,0\n", ["Sale"]),
    "one comma": ('text,label\na,"Tea, Gifts"\nb,Gifts\n', ["Gifts", "Tea, Gifts"]),
    "a code beside a category": ("Job code,Text,Category\n311,a,Main\n311,b,Other\n420,c,Main\n", ["311", "Main"]),
    "a comma in a column's name": ('text,"Aisle, old",Sub-aisle old,Fault,Sub-fault\na,A,B,C,D\n', ["A > B", "C > D"]),
    "a deep tree": (f"text,label\na,{'::'.join(DEEP)}\n", [" > ".join(DEEP), "::".join(DEEP)]),
    "a long list": (lines({"text": "a", "label": DEEP}), ["a", " > ".join(DEEP)]),
    "markup": ("text,label\na,<b>Sale</b>\n", ["<b>Sale</b>"]),
    "two controls": (
        'annotation_id,annotator,a,b,text\n1,1,"{""choices"":[""A""]}","{""choices"":[""B""]}",t\n',
        ["A", "B"],
    ),
}
ADVICE = re.compile(r"(?: ?--[a-z-]+ (?!with\b)(?:'[^']*'|[\w,-]*\w|[,:]+(?=\n)))+")


@pytest.mark.parametrize("case", REFUSALS)
def test_following_a_refusals_advice_works(tmp_path, capsys, case):
    content, expected = REFUSALS[case]
    file = str(write(tmp_path, content))
    assert main(["dataset", file]) == 2
    first_labels = []
    for advice in ADVICE.findall(capsys.readouterr().err):
        assert main(["dataset", file, *shlex.split(advice)]) == 0, advice
        first_labels.append(re.search(r"^  -> (.*)", capsys.readouterr().out, re.MULTILINE)[1])
    assert first_labels == expected


def test_flags_reach_nested_keys_and_several_label_columns(tmp_path):
    row = {"ticket": {"words": "a", "by": "Al"}, "marks": [{"shelf": "Bikes", "p": 1}, {"shelf": "Sale", "p": 2}]}
    file = write(tmp_path, lines(row))
    options = {"text_column": "ticket.words", "label_column": "marks.shelf", "label_lists": "labels"}
    assert read(file, None, **options) == [("a", ["Bikes", "Sale"])]
    [reading] = read_examples(file, ReadOptions(**options), "train").readings
    assert reading.unused_columns == ["ticket.by", "marks.p"]
    file = write(tmp_path, "text,a,b\nx,Bikes,Sale\n")
    assert read(file, None, label_column="a,b", label_lists="labels") == [("x", ["Bikes", "Sale"])]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('text,label\na,"[{""name"": ""Sa"\n', "line 2: .* is not whole JSON"),
        ("text,label\na,Sale\nb,#N/A\n", "line 3: the label #N/A is a spreadsheet's error"),
        ('<?xml version="1.0"?>\n<rows><row>a</row></rows>', "only Google Merchant feeds"),
        (f"a\t<{URI}1>\nb\t<{URI}1>\nc\n", "line 3: expected a text, a tab and URIs"),
        (lines({"text": "a", "label": "Sale", "answer": "reject"}), "1 rejected. No row is left"),
    ],
)
def test_a_faulty_export_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(HidecError, match=cause):
        read(write(tmp_path, content), None)


def test_a_sheet_has_its_merged_cells_filled_and_its_escapes_decoded(tmp_path):
    rows = [["Our stock"], ["text", "label", "price"], ["a_x000D_\nb", "Sale", "#DIV/0!"], ["c", None, "=1+1"], ["d"]]
    file = write_workbook(tmp_path / "a.xlsx", Stock=rows)
    book = openpyxl.load_workbook(file)
    book["Stock"].merge_cells("A1:C1")
    book["Stock"].merge_cells("B3:B5")
    book.save(file)
    assert read(file, None) == [("a\nb", ["Sale"]), ("c", ["Sale"]), ("d", ["Sale"])]


@pytest.mark.parametrize(
    ("row", "cause"),
    [(["a", "#N/A"], "B2 holds the error #N/A"), (["=UPPER(B2)", "Sale"], "A2 holds a formula that was never")],
)
def test_a_faulty_cell_that_is_used_is_refused_by_its_address(tmp_path, row, cause):
    with pytest.raises(HidecError, match=cause):
        read(write_workbook(tmp_path / "a.xlsx", Stock=[["text", "label"], row]), None)
    with pytest.raises(HidecError, match=cause):
        Taxonomy.from_file(write_workbook(tmp_path / "b.xlsx", Stock=[["id", "name"], row]))


def test_an_old_workbook_has_merged_and_faulty_cells_too(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Stock")
    for row, text in enumerate(["text", "a", "b"]):
        sheet.write(row, 0, text)
    sheet.write(0, 1, "label")
    sheet.write_merge(1, 2, 1, 1, "Sale")
    book.save(tmp_path / "merged")
    assert read(tmp_path / "merged", None) == [("a", ["Sale"]), ("b", ["Sale"])]
    sheet.row(3).set_cell_error(0, "#REF!")
    book.save(tmp_path / "faulty")
    with pytest.raises(HidecError, match="A4 holds the error #REF!"):
        read(tmp_path / "faulty", None)


@pytest.mark.parametrize("title", ["Tickets of May\n", "Tickets, May\n\n", '"Tickets"\nExported on Monday\n\n'])
def test_a_title_above_a_single_column_is_no_text(tmp_path, title):
    with pytest.warns(UserWarning, match="taken as a title"):
        assert list(read_texts(write(tmp_path, title + "text\na\nb\n", "a.csv"))) == ["a", "b"]


def test_an_unknown_header_of_a_single_column_is_told_by_its_length_or_refused(tmp_path):
    texts = ["Der Drachen ist gerissen", "Wo bleibt mein Tee", "Das Brot war alt"]
    assert list(read_texts(write(tmp_path, "Anliegen\n" + "\n".join(texts), "a.csv"))) == texts
    with pytest.raises(HidecError, match=r"(?s)may be the header, or a row.*--header-row 1.*--header-row 0"):
        list(read_texts(write(tmp_path, "\n".join(texts), "a.csv")))
    assert list(read_texts(tmp_path / "a.csv", TextOptions(header_row=0))) == texts
    file = write(tmp_path, "Tickets\nAnfrage\na\n", "a.csv")
    with pytest.raises(HidecError, match="'Tickets' may be the header"):
        list(read_texts(file))
    assert list(read_texts(file, TextOptions(text_column="Anfrage"))) == ["a"]
    assert list(read_texts(file, TextOptions(header="text"))) == ["Tickets", "Anfrage", "a"]


def test_a_data_set_that_is_built_by_a_script_is_refused(tmp_path):
    folder = tmp_path / "scripted"
    folder.mkdir()
    write(folder, "raise SystemExit\n", "scripted.py")
    with pytest.raises(HidecError, match="built by a script"):
        read(folder, None)


def test_the_taxonomy_has_flags_of_its_own_beside_a_table(tmp_path, capsys):
    table = str(write(tmp_path, "text,label\na,2\n"))
    sheets = {"Old": [["k", "w", "up"], [1, "Bikes"], [2, "Horns", 1]]}
    sheets["Tree"] = [["k", "w", "up"], [1, "Bikes"], [2, "Bells", 1]]
    command = ["dataset", table, "--taxonomy", str(write_workbook(tmp_path / "a.xlsx", **sheets))]
    assert main(command) == 2
    assert "--taxonomy-sheet Tree" in capsys.readouterr().err
    assert main([*command, *shlex.split("--taxonomy-sheet Tree --id-column k --name-column w --parent-column up")]) == 0
    assert capsys.readouterr().out.endswith("a\n  -> Bikes > Bells\n")
    assert main(["dataset", table, "--id-column", "k"]) == 2


@pytest.mark.slow
def test_the_preview_shows_what_was_understood_without_torch(tmp_path):
    file = write(tmp_path, EXPORTS["shopify"][0], "products.csv")
    program = "import sys; from modeling_hidec.cli import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    shown = subprocess.run([sys.executable, "-c", program, "dataset", file], capture_output=True, text=True, check=True)
    assert shown.stdout.splitlines()[1:] == [
        "Format            Shopify product export",
        "Texts             'Title', 'Body (HTML)'",
        "Labels            'Product Category'",
        "Columns left out  'Handle', 'Vendor', 'Type', 'Tags'",
        "Rows left out     2 further variants or images of a product; 1 unlabelled",
        "Rows read         2, of which 0 with several labels",
        "Taxonomy          4 nodes, 2 deep, 2 used as labels",
        "",
        "Ring / A brass bell",
        "  -> Bikes > Bells",
        "",
        "Dome / Sleeps two",
        "  -> Camping > Tents",
    ]
    assert list(tmp_path.iterdir()) == [file]
