import gzip
import json
import re
import sys
from pathlib import Path

import openpyxl
import pytest
import xlwt
from input_files import SAVINGS, paths_of, read_taxonomy, write, write_workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from taxonomy_forms import FORMS, PATHS, RDF, SKOS

from constrained_generation import HidecError, Taxonomy
from constrained_generation.files import excel, text
from constrained_generation.files.readings import UnclearFileError
from constrained_generation.labels.path_text import PATH_LINES_MARK
from constrained_generation.readers import draft, grids
from modeling_hidec.cli import main


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_tree_however_it_is_saved(tmp_path, form):
    expected = read_taxonomy(write(tmp_path, FORMS[form]))[0]
    assert paths_of(expected) == PATHS
    for saving, encode in SAVINGS.items():
        assert read_taxonomy(write(tmp_path, encode(FORMS[form])))[0] == expected, saving


@pytest.mark.parametrize(
    ("content", "paths"),
    [
        ("Do - it > A\nDo - it > B\n", ["Do - it", "Do - it/A", "Do - it/B"]),
        ("7 - Do - it\n8 - Do - it > A - B\n", ["Do - it", "Do - it/A - B"]),
        ("Size > Length >5 m\nSize > Short\n", ["Size", "Size/Length >5 m", "Size/Short"]),
        ("#1 picks > A\n# a comment\n", ["#1 picks", "#1 picks/A"]),
        ("TCP/IP\nArts, crafts\nNote: misc\n", ["Arts, crafts", "Note: misc", "TCP/IP"]),
        ("Name\tFirst\nName\tTitle\n", ["Name", "Name/First", "Name/Title"]),
        ("Number theory\tChild care\nB\tC\n", ["B", "B/C", "Number theory", "Number theory/Child care"]),
        ('Hats\t"Top" hats\nHats\t12" brims\n', ["Hats", 'Hats/"Top" hats', 'Hats/12" brims']),
        ('{"Bills": {"Discount code": "About codes"}}', ["Bills", "Bills/Discount code"]),
        ("1 2\n1 3\n2 4\n", ["1", "1/2", "1/2/4", "1/3"]),
        ("No:\n  - null\n  - 1.10\n  - 01\n", ["No", "No/01", "No/1.10", "No/null"]),
        ("code,name\nA00-B99,X\nA00-A09,Y\nA00,Z\nB20,W\n", ["X", "X/W", "X/Y", "X/Y/Z"]),
        ("id,name\n" + "".join(f"{n},n{n}\n" for n in range(1, 13)), sorted(f"n{n}" for n in range(1, 13))),
    ],
)
def test_names_that_look_like_syntax_stay_names(tmp_path, content, paths):
    assert paths_of(read_taxonomy(write(tmp_path, content))[0]) == paths


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Товары для дома и сада", "Посуда и столовые приборы", "Мебель для кухни", "Детские игрушки"]),
        ("cp1252", ["Desserts", "Crème brûlée"]),
        ("cp1252", ["Music", "Fête", "Señoritas"]),
        ("cp1252", ["Sweets", "Crêpes", "Piñatas"]),
        ("cp1252", ["Under £5", "£5 – £10", "Over £10"]),
        ("cp1250", ["Żywność", "Narzędzia", "Płaszcze"]),
        ("cp932", ["家庭用品とガーデニング", "食器とカトラリー①"]),
        ("shift_jis", ["家庭用品とガーデニング", "食器とカトラリー", "キッチンの家具", "子供のおもちゃ"]),
    ],
)
def test_other_encodings_are_detected_and_reported(tmp_path, encoding, names):
    taxonomy, warned = read_taxonomy(write(tmp_path, " > ".join(names).encode(encoding)))
    assert list(taxonomy.names) == names and "--encoding" in warned


def test_a_few_accents_that_fit_two_encodings_are_not_guessed(tmp_path):
    names = ["Pečivo", "Měkké sýry", "Koření"]
    file = write(tmp_path, "\n".join(names).encode("cp1250"))
    with pytest.raises(UnclearFileError, match=r"(?s)two ways.*'Pečivo'.*'Peèivo'") as refusal:
        Taxonomy.from_file(file)
    assert list(Taxonomy.from_file(file, **refusal.value.readings[0].options).names) == names


@pytest.mark.parametrize(
    ("content", "trees"),
    [
        ("Our goods\n\nA > B\nA > C\n", [["A", "A/B", "A/C"], ["A", "A/B", "A/C", "Our goods"]]),
        (
            "Art;Sorte\nHot;Tea\nHot;Rum\n",
            [["Hot", "Hot/Rum", "Hot/Tea"], ["Art", "Art/Sorte", "Hot", "Hot/Rum", "Hot/Tea"]],
        ),
        ("code,name\n1,A\n1.1,B\n1.10,C\n", [["A", "A/B", "A/C"], ["A", "A/B", "A/B/C"], ["A", "B", "C"]]),
        ('{"language": ["Urdu"], "items": ["Cups"]}', [["items", "items/Cups", "language", "language/Urdu"], ["Cups"]]),
        ('{"Books": {"name": "Atlas"}}', [["Atlas"], ["Books", "Books/name"]]),
        ("Food > Tea\nToys>Kites\n", [["Food", "Food/Tea", "Toys", "Toys/Kites"], ["Food", "Food/Tea", "Toys>Kites"]]),
    ],
)
def test_a_file_that_may_mean_several_things_is_refused_with_each(tmp_path, content, trees):
    file = write(tmp_path, content)
    with pytest.raises(UnclearFileError) as refusal:
        Taxonomy.from_file(file)
    assert [paths_of(read_taxonomy(file, **reading.options)[0]) for reading in refusal.value.readings] == trees


def test_names_that_differ_only_in_case_are_reported(tmp_path):
    assert "differ only in case" in read_taxonomy(write(tmp_path, "Food > Tea\nFOOD > Rice\n"))[1]


def test_padding_with_nuls_is_not_part_of_a_name(tmp_path):
    content = "Food > Tea\nFood > Café\0\nToys > Kites\n\0"
    assert paths_of(read_taxonomy(write(tmp_path, content))[0]) == [
        "Food",
        "Food/Café",
        "Food/Tea",
        "Toys",
        "Toys/Kites",
    ]


def test_an_accent_far_into_the_file_still_decides_the_encoding(tmp_path):
    content = "".join(f"Top > Node {n}\n" for n in range(9000)) + "Top > Müsli\n"
    assert read_taxonomy(write(tmp_path, content.encode("cp1252")))[0].names[-1] == "Müsli"


def test_an_accent_beyond_the_head_is_refused_rather_than_garbled(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "HEAD", 16)
    content = "Food > Tea\nFood > Müsli\n"
    with pytest.raises(HidecError, match=r"another encoding .* cp1252"):
        read_taxonomy(write(tmp_path, content.encode("cp1252")))
    for size in range(16, 22):  # One of them ends within the letter.
        monkeypatch.setattr(text, "HEAD", size)
        assert read_taxonomy(write(tmp_path, content))[0].names[-1] == "Müsli"


def test_ids_codes_descriptions_and_synonyms_are_kept(tmp_path):
    table = "id,name,tree_number,definition,synonyms\n"
    table += "D1,Body,A,All of it,Soma|Corpus\nD2,Eye,A.1,,\nD3,Sense,B,,\nD2,Eye,B.7,,\n"
    taxonomy = read_taxonomy(write(tmp_path, table))[0]
    assert taxonomy.to_dict() == {
        "format_version": 1,
        "ids": ["D1", "D2", "D3"],
        "names": ["Body", "Eye", "Sense"],
        "parents": [[], [0, 2], []],
        "descriptions": ["All of it", "", ""],
        "codes": [["A"], ["A.1", "B.7"], ["B"]],
        "synonyms": [["Soma", "Corpus"], [], []],
    }
    taxonomy.save(tmp_path / "saved")
    assert Taxonomy.from_file(tmp_path / "saved") == taxonomy
    with pytest.warns(UserWarning, match="ids of 3 .* descriptions of 1 .* codes of 3 .* synonyms .* further parents"):
        taxonomy.save(tmp_path / "lines", path_lines=True)
    assert paths_of(Taxonomy.from_file(tmp_path / "lines")) == ["Body", "Body/Eye", "Sense"]


def test_obo_keeps_definitions_and_lists_obsolete_terms(tmp_path):
    content = (
        '[Term]\nid: X:1\nname: pain ! a remark\ndef: "A \\"bad\\" feeling! Ow." [ref]\nsynonym: "ache" EXACT []\n'
        'is_a: Y:9 {source="z"}\n[Term]\nid: X:2\nname: old\nis_obsolete: true\n[Typedef]\nid: part_of\n'
    )
    taxonomy, warned = read_taxonomy(write(tmp_path, content))
    assert (taxonomy.names, taxonomy.descriptions, taxonomy.synonyms) == (
        ("pain",),
        ('A "bad" feeling! Ow.',),
        (("ache",),),
    )
    assert "X:2" in warned and "Y:9" in warned


def test_user_case_26_skos_labels_in_any_language_load(tmp_path):
    file = write(
        tmp_path,
        SKOS + ':a a skos:Concept ; skos:prefLabel "Food"@en-GB, "Essen"@de ; skos:narrower :b, :old ; '
        'skos:altLabel "Fare"@en, "Kost"@de .\n:b a skos:Concept ; skos:prefLabel "Tea" .\n'
        ':c a skos:Concept ; skos:prefLabel "Pain"@fr ; skos:broader :old .\n'
        ":old a skos:Concept ; <http://www.w3.org/2002/07/owl#deprecated> true .\n",
    )
    taxonomy, warned = read_taxonomy(file)
    assert paths_of(taxonomy) == ["Food", "Food/Pain", "Food/Tea"] and taxonomy.synonyms[0] == ("Fare",)
    assert all(part in warned for part in ("example.org/c", "example.org/old", "--language"))
    assert read_taxonomy(file, language="de")[0].names == ("Essen", "Tea", "Pain")
    with pytest.raises(HidecError, match="one of de, en, fr"):
        Taxonomy.from_file(file, language="it")


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    rows = [["Goods"], [], ["Code", "Title"], [1, "Food"], ["011", 2.5]]
    file = write_workbook(tmp_path / "goods.xlsx", Notes=[["Read me first"]], Goods=rows)
    book = openpyxl.load_workbook(file)
    book["Goods"]["A4"].number_format = "00"
    book.save(file)
    taxonomy, warned = read_taxonomy(file)
    assert (taxonomy.ids, paths_of(taxonomy)) == (("01", "011"), ["Food", "Food/2.5"]) and "--sheet" in warned
    assert read_taxonomy(file, sheet="notes")[0].names == ("Read me first",)
    with pytest.raises(HidecError, match="not a whole Excel workbook"):
        Taxonomy.from_file(write(tmp_path, file.read_bytes()[:2000]))


def test_a_raised_footnote_mark_is_not_part_of_a_name():
    raised = InlineFont(vertAlign="superscript")
    cells = [CellRichText("Food", TextBlock(raised, "T"), " "), CellRichText("Per m", TextBlock(raised, "2"))]
    assert [excel._shown(cell, "General") for cell in cells] == ["Food", "Per m2"]


def test_an_old_workbook_is_read(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Goods")
    for row, cells in enumerate([[1, "Food"], [7, "Food", "Tea"]]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(tmp_path / "old")
    taxonomy = Taxonomy.from_file(tmp_path / "old")
    assert (taxonomy.ids, paths_of(taxonomy)) == (("1", "7"), ["Food", "Food/Tea"])


@pytest.mark.parametrize(
    ("content", "options", "paths"),
    [
        ("a,b,c\n1,X,\n2,Y,1\n", {"id_column": "a", "name_column": "B", "parent_column": "c"}, ["X", "X/Y"]),
        ("Reich,Stamm\nX,Y\n", {"name_column": "Reich,Stamm"}, ["X", "X/Y"]),
        ("X\tY\tZ\n", {"form": "levels"}, ["X", "X/Y", "X/Y/Z"]),
        ("X~Y\n", {"path_separator": "~"}, ["X", "X/Y"]),
        ("code,name\n1,X\n1.1,Y\n1.12,Z\n", {"codes": "dots"}, ["X", "X/Y", "X/Z"]),
        ("id,parent,name_en,name_de\n1,,Tea,Tee\n", {"language": "de"}, ["Tee"]),
        ("Čaj\n".encode("cp1250"), {"encoding": "cp1250"}, ["Čaj"]),
    ],
)
def test_options_override_detection(tmp_path, content, options, paths):
    assert paths_of(read_taxonomy(write(tmp_path, content), **options)[0]) == paths


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
ENTITIES = '<!ENTITY e0 "xxxx">' + "".join(f'<!ENTITY e{n} "&e{n - 1};&e{n - 1};">' for n in range(1, 40))
FAULTS = {
    "the file is empty": "\n \n",
    "no nodes": "# only a comment\n",
    "header but no rows": "id,name,parent\n",
    "cycle: .*1 > 2": "id,name,parent\n1,A,2\n2,B,1\n",
    "line 3: its parent '7' is not in 'id'": "id,name,parent\n1,A,\n2,B,7\n",
    "line 3: the id '1' is given to both": "id,name,parent\n1,A,\n1,B,\n",
    "line 2: the row has 4 cells": "id,name,parent\n1,A, and B,7\n2,C,\n3,D,\n",
    "line 3: cannot split": 'id,name,parent\n1,A,\n2,"B',
    "line 2: the column 'l2' is empty": "l1,l2,l3\nA,,C\nA,B,\n",
    "line 2: a name in the path is empty": "A > B\nA >  > C\n",
    "line 4: .* has no id": "1 - A\n2 - A > B\n3 - A > C\n4",
    "line 3: it lines up with no level": "A\n    B\n  C\n",
    "cannot find a taxonomy .* --parent-column": "day,price\n2020-01-02,$3\n2020-01-03,$4\n",
    "unknown children .* 'z'": "- {id: a, children: [b, z]}\n- {id: b}\n",
    "line 2: this is not valid JSON": '{"A":\n["B"',
    "the key 'A' twice": '{"A": [], "A": []}',
    "line 3: this is not valid YAML": "A:\n  - [B\n",
    "not valid Turtle": SKOS + ':a a skos:Concept ; skos:prefLabel "Fo',
    "not valid RDF/XML": RDF,
    "line 3: .* cut short": '[Term]\nid: X:1\ndef: "Half a',
    "gzip file is cut short": gzip.compress(b"A > B\n" * 99)[:-9],
    "cut short or in another encoding .* --encoding": "Café > Thé\n".encode() + b"Caf\xe9",
    "not text": bytes(200),
    "names in the path is over the limit": " > ".join("a" * 900),
    "JSON nests beyond the limit": "[" * 5000,
    "nesting is over the limit": "a: " + "[" * 600,
    "depth is over the limit": "".join(f"n{n}\tn{n + 1}\n" for n in range(10_001)),
    "aliases stand for is over the limit": ALIASES,
    "entity 'e\\d' is over the limit": f"<!DOCTYPE r [{ENTITIES}]>{RDF}&e39;</rdf:RDF>",
    "never loaded": f'<!DOCTYPE r [<!ENTITY e SYSTEM "other.txt">]>{RDF}&e;</rdf:RDF>',
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_is_named_with_the_cause(tmp_path, cause):
    file = write(tmp_path, FAULTS[cause])
    with pytest.raises(HidecError, match=cause) as error:
        read_taxonomy(file)
    assert str(error.value).startswith(str(file))


def test_a_file_is_not_unpacked_beyond_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_BYTES", 1000)
    with pytest.raises(HidecError, match="size in bytes is over the limit"):
        Taxonomy.from_file(write(tmp_path, gzip.compress(b"A\n" * 999)))


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "Goods > Item {0}"),
        (PATH_LINES_MARK + "\n", "Goods > Item {0}"),
        ("", "{0} - Goods > Item {0}"),
        ("Goods\n", "  Item {0}"),
        ("", "Goods\tItem {0}"),
        ("parent,child\n", "Goods,Item {0}"),
        ("Our goods,,\nname,id,parent\n", '"Item, large",{0},'),
        ("Level 1;Level 2\n", "Goods;Item {0}"),
    ],
)
def test_too_many_nodes_are_refused_before_any_is_built(tmp_path, monkeypatch, header, line):
    monkeypatch.setattr(grids, "MAX_NODES", 300)
    monkeypatch.setattr(draft.Draft, "__init__", lambda self: pytest.fail("Nodes were built."))
    file = write(tmp_path, header + "\n".join(map(line.format, range(301))))
    with pytest.raises(HidecError, match="the number of nodes is over the limit of 300"):
        read_taxonomy(file)


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"# Note {n}\n\nItem {n % 300}\n" for n in range(900)),
        "".join(f"Shelf {n % 30}\tItem {n // 30}\n" for n in range(900)),
        "Goods,\nid,name\n" + "".join(f"x{n % 300},Item {n % 300}\n" for n in range(900)),
        "id,name,description\n" + "".join(f'x{n},Item {n},"One {n}\nTwo {n}\nThree {n}"\n' for n in range(300)),
    ],
    ids=["comments and repeats", "many edges", "repeated rows", "line breaks in cells"],
)
def test_more_lines_than_the_limit_of_nodes_may_be_read(tmp_path, monkeypatch, content):
    monkeypatch.setattr(grids, "MAX_NODES", 300)
    taxonomy, _ = read_taxonomy(write(tmp_path, content))
    assert len(taxonomy) <= 300


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    workbook = write_workbook(tmp_path / "a.xlsx", Goods=[["A"]])
    for file, module, extra in [(workbook, "openpyxl", "excel"), (write(tmp_path, SKOS), "rdflib", "skos")]:
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(HidecError, match=rf'pip install "\.\[{extra}\]"'):
            Taxonomy.from_file(file)


@pytest.mark.filterwarnings("always")
def test_the_command_prints_counts_tree_and_faults(tmp_path, capsys):
    table = "id,parent,name,Tier 1,Tier 2\n1,,Food,Food,\n2,1,Tea,Food,Tea\n3,1,Tea,Toys,Tea\n4,2,Green,,\n"
    file, saved = str(write(tmp_path, table)), str(tmp_path / "saved.json")
    assert main(["taxonomy", file, "--depth", "2", "--output", saved]) == 0
    output = capsys.readouterr()
    assert output.out.endswith("\nFood [1]\n  Tea [2] (+1)\n  Tea [3]\n")
    assert "disagree for: '3' (line 4)" in output.err and "Siblings share a name" in output.err
    assert main(["taxonomy", saved, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"nodes": 4, "top_level": 1, "multi_parent": 0, "depth": 3}
    assert main(["taxonomy", saved, "--output", str(tmp_path / "absent" / "a.txt")]) == 2
    assert "Cannot write" in capsys.readouterr().err


def test_the_manuals_examples_read_as_it_says(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "inputs.md").read_text("utf-8")
    examples = re.findall(r"```(?:text|json|yaml|turtle|xml)\n(.*?)```", manual, re.DOTALL)
    assert len(examples) == 9
    for example in examples:
        assert paths_of(read_taxonomy(write(tmp_path, example))[0]) == ["Food", "Food/Tea", "Toys"], example
