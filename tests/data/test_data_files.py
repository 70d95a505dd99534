import gzip
import io
import json
import sys
import tracemalloc
import zipfile

import openpyxl
import pandas
import pytest
from data_forms import FORMS, LABELS, ROWS, SHOP, labels, read
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value
from input_files import SAVINGS, paths_of, write, write_workbook

from constrained_generation import HidecError, Taxonomy
from modeling_hidec.data.examples import infer_taxonomy, read_examples, read_texts
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.data.tables import open_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_rows_however_it_is_saved(tmp_path, form):
    if "unknown names" not in form:  # There it takes the taxonomy to tell the columns.
        assert read(write(tmp_path, FORMS[form]), None) == ROWS
    for saving, encode in SAVINGS.items():
        assert read(write(tmp_path, encode(FORMS[form]))) == ROWS, saving


def test_workbooks_parquet_and_python_objects_give_the_same_rows(tmp_path):
    texts = [text for text, _ in ROWS]
    frame = pandas.DataFrame({"Text": texts, "l1": ["Men", "Women", "Men"], "l2": ["Café, hats", "Shoes", None]})
    frame["l3"] = pandas.array([None, "Heels", None], "string")
    classes = ClassLabel(names=LABELS[::-1])
    single = Dataset.from_dict({"text": texts, "y": [2, 1, 0]}, Features(text=Value("string"), y=classes))
    several = Dataset.from_dict({"text": texts, "y": [[2], [1], [0]]}, Features(text=Value("string"), y=List(classes)))
    single.to_parquet(tmp_path / "parquet")
    DatasetDict(train=several).save_to_disk(tmp_path / "saved")
    frame.to_json(tmp_path / "pandas.json")
    sources = [frame, single, several.with_format("numpy"), DatasetDict(train=single), {"text": texts, "label": LABELS}]
    sources += [zip(texts, LABELS, strict=True), tmp_path / "parquet", tmp_path / "saved", tmp_path / "pandas.json"]
    sources.append(write(tmp_path, gzip.compress((tmp_path / "parquet").read_bytes())))
    sheet = [["Tickets"], [], ["text", "label"], *zip(texts, LABELS, strict=True)]
    sources.append(write_workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Tickets=sheet))
    for number, source in enumerate(sources):
        assert read(source) == ROWS, number


def test_user_case_5_codes_and_null_like_names_stay_as_written(tmp_path):
    names = ["1", "01", "1.10", "1.1", "NA", "None", "null"]
    file = write(tmp_path, "text,label\n" + "".join(f"a,{name}\n" for name in names))
    assert [paths for _, paths in read(file, None)] == [[name] for name in names]
    assert labels(["1", "01", "1.10"]) == [["Men"], ["Men/Shoes"], ["Men/Café, hats"]]
    assert read(write(tmp_path, '{"text": "a", "label": 1.10}')) == [("a", ["Men/Café, hats"])]


def test_user_case_6_a_label_resolves_if_one_node_fits():
    spellings = ["Boots", " BOOTS ", "mb", "MB", "men>shoes >boots", "Shoes > Boots", "wellies", [["1", "01", "mb"]]]
    assert labels(spellings) == [["Men/Shoes/Boots"]] * len(spellings)
    assert labels(["h-7", 1.0], exact_codes=True) == [["Women/Shoes/Heels"], ["Men"]]
    with pytest.raises(HidecError, match=r"row 2: .*'Shoes' fits 2 nodes .*'Men > Shoes'.*'Women > Shoes'"):
        labels(["Men", "Shoes"])
    with pytest.raises(HidecError, match=r"row 2: .*'Women > Shos' .* Nearest: 'Women > Shoes'.* --skip-unknown"):
        labels(["Men", "Women > Shos"])


ZEROS = Taxonomy(
    ["01", "011", "1", "11", "1.1", "1.10", "12"],
    ["Forces", "Officers", "Managers", "Chiefs", "First", "Tenth", "Clerks"],
    [[], [0], [], [2], [2], [2], [2]],
)


@pytest.mark.parametrize(("number", "meant"), [(11, "011"), (1.1, "1.10"), (11.0, "011")])
def test_a_code_that_may_have_lost_a_zero_is_refused(tmp_path, number, meant):
    sources = [
        write(tmp_path, f"text,code\na,12\nb,{number}\n", "a.csv"),
        write(tmp_path, f"text,l1,l2\na,1,12\nb,1,{number}\n", "levels.csv"),
        write(tmp_path, f'{{"text": "a", "label": "011"}}\n{{"text": "b", "label": {number}}}\n', "a.jsonl"),
        write_workbook(tmp_path / "a.xlsx", Rows=[["text", "code"], ["a", "011"], ["b", number]]),
        pandas.DataFrame({"text": ["a", "b"], "label": [12, number]}),
    ]
    for source in sources:
        with pytest.raises(HidecError, match=f"it may be {meant}, .* --exact-codes"):
            read(source, ZEROS, skip_unknown=True)
        assert read(source, ZEROS, exact_codes=True)[1][1] == ["Managers/First" if number == 1.1 else "Managers/Chiefs"]


def test_a_code_is_taken_as_it_stands_where_no_zero_can_have_been_lost(tmp_path):
    with_zero = write(tmp_path, "text,code\na,11\nb,011\n", "with.csv")
    assert read(with_zero, ZEROS) == [("a", ["Managers/Chiefs"]), ("b", ["Forces/Officers"])]
    as_text = write_workbook(tmp_path / "a.xlsx", Rows=[["text", "code"], ["a", "11"], ["b", 12]])
    assert read(as_text, ZEROS) == [("a", ["Managers/Chiefs"]), ("b", ["Managers/Clerks"])]
    for taxonomy in (ZEROS, None):  # One file's zeros say nothing about another's.
        with pytest.raises(HidecError, match=r"without\.csv, line 2: the label 11"):
            read([with_zero, write(tmp_path, "text,code\nc,11\n", "without.csv")], taxonomy)


def test_a_number_that_shows_its_zero_says_nothing_about_the_others(tmp_path):
    file = write_workbook(tmp_path / "a.xlsx", Rows=[["text", "code"], ["a", 11], ["b", 11]])
    book = openpyxl.load_workbook(file)
    book.active["B2"].number_format = "000"
    book.save(file)
    with pytest.raises(HidecError, match="row 3: the label 11"):
        read(file, ZEROS)
    with pytest.raises(HidecError, match=r"line 2: the label 1\.1 "):
        read(write(tmp_path, '{"text": "a", "label": 1.10}\n{"text": "b", "label": 1.1}\n', "a.jsonl"), ZEROS)
    book.active["B3"] = 12
    book.save(file)
    assert read(file, ZEROS) == [("a", ["Forces/Officers"]), ("b", ["Managers/Clerks"])]


def test_excels_escapes_are_undone_once(tmp_path):
    """Excel keeps its texts in a table of shared strings, which openpyxl does not write."""
    plain = write_workbook(tmp_path / "plain.xlsx", Rows=[["text"], ["TEXT"]])
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(tmp_path / "shared.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name).decode().replace('t="inlineStr"><is><t>TEXT</t></is>', 't="s"><v>0</v>')
            part = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
            new.writestr(name, xml.replace("</Types>", part))
        new.writestr("xl/sharedStrings.xml", f'<sst xmlns="{main}"><si><t>a_x005F_x0020_b_x0020_x005F_</t></si></sst>')
    assert list(read_texts(tmp_path / "shared.xlsx")) == ["a_x0020_b x005F_"]


def test_unknown_labels_are_skipped_and_counted_on_request():
    with pytest.warns(UserWarning, match="Skipped 2 of 3 rows .* row 1: 'Bots', 'Shoes'"):
        assert labels(["Bots", "Men", "Shoes"], skip_unknown=True) == [["Men"]]


@pytest.mark.parametrize("taxonomy", [SHOP, None])
@pytest.mark.parametrize(
    "pattern", ["{}; {}", "{}|{}", "{}\n{}", "{}, {}", '["{}", "{}"]', "['{}', '{}']", "['{}' '{}']"]
)
def test_a_cell_may_hold_several_paths(taxonomy, pattern):
    cells = [pattern.format("Women > Shoes", "Men > Café, hats"), "Men > Shoes", "no label"]
    assert labels(cells, taxonomy) == [["Men/Café, hats", "Women/Shoes"], ["Men/Shoes"], []]


def test_a_list_of_names_is_a_path_or_several_labels():
    assert labels([["Women", "Shoes"]]) == [["Women/Shoes"]]
    assert labels([["Boots", "Heels"], ["Shoes", "Men"]]) == [["Men/Shoes/Boots", "Women/Shoes/Heels"], ["Men/Shoes"]]
    assert labels([["Men", "Shoes", "Women", "Shoes"]]) == [["Men/Shoes", "Women/Shoes"]]
    assert labels([["A", "B"], ["A", "C"]], None) == [["A/B"], ["A/C"]]
    assert labels([["A", "B"], ["B"]], None) == [["A", "B"], ["B"]]
    assert labels([["A", "B"]], None, label_lists="labels") == [["A", "B"]]
    assert labels(["A|B", "B|C", "C"], None) == [["A", "B"], ["B", "C"], ["C"]]


def test_an_ambiguous_cell_names_the_flag_that_settles_it():
    both = Taxonomy.from_paths(["A > B", "B"])
    with pytest.raises(HidecError, match=r"row 1: 'A\|B' can be split in more than one way. Give --path-separator"):
        labels(["A|B"], both)
    assert labels(["A|B"], both, path_separator="|", label_separator="none") == [["A/B"]]
    with pytest.raises(HidecError, match=r"(?s)row 1: .* --label-separator"):
        labels(["A > B; C > D"], None)
    assert labels(["A > B; C > D"], None, label_separator=";") == [["A/B", "C/D"]]


def test_signs_inside_names_do_not_split_them():
    cells = ["TCP/IP", ">50K", "Arts, crafts", "Other"]
    assert labels(cells, None) == [[cell] for cell in cells]
    examples = read_examples([("a", "Animals; live > Horses"), ("b", "Size > Length >5 m")], ReadOptions(), "train")
    assert paths_of(infer_taxonomy(examples)) == ["Animals; live", "Animals; live/Horses", "Size", "Size/Length >5 m"]


def test_columns_are_detected_reported_and_overridden(tmp_path):
    file = write(tmp_path, "id,Body,agent,Subject,kind\n1,It leaks,Al,Help,Boots\n")
    assert read(file) == [("Help\nIt leaks", ["Men/Shoes/Boots"])]
    [reading] = read_examples(file, ReadOptions(), "train", SHOP).readings
    assert "texts from 'Subject', 'Body'; labels from 'kind'. Columns left out: 'id', 'agent'." in reading.note()
    assert read(file, None, text_column="body,agent", label_column=["Subject", "kind"]) == [
        ("It leaks\nAl", ["Help/Boots"])
    ]


FAULTS = {
    "the file is empty": "",
    "has no rows": "text,label\n",
    "line 3: the row has 3 cells": "text,label\na,Men\nb, and c,Men\n",
    "line 3: the row has 1 cell, but the header names 2": "text,label\na,Men\ncut sh",
    "line 3: cannot split": 'text,label\na,Men\n"cut sh',
    "line 4: the label 'Kids'": 'text,label\n"two\nlines",Men\nb,Kids\n',
    "line 2: 'l2' is empty": "text,l1,l2,l3\na,Men,,Boots\nb,Men,Shoes,Boots\n",
    "more than one column could hold the labels": "text,a,b\nx,Men,Women\n",
    "more than one column could hold the texts": "a,b,label\nsome words,more words,Men\n",
    "The texts are in 'text .column 2.'": "text,text,label\na,b,Men\n",
    "none of 'id', 'text' seems to hold labels": "id,text\n1,a\n2,b\n3,c\n",
    "line 2: this is not valid JSON": '{"text": "a", "label": "Men"}\n{"text": "b", "la',
    "line 1: a label should be a text": '{"text": "a", "label": true}',
    "Parquet file is cut short": b"PAR1\0\0\0\0\0\0\0\0\0\0",
    "gzip file is cut short": gzip.compress(b"text,label\n" + b"a,Men\n" * 99_999)[:-9],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_is_named_once_with_the_cause(tmp_path, cause):
    file = write(tmp_path, FAULTS[cause])
    with pytest.raises(HidecError, match=cause) as error:
        read(file)
    assert str(error.value).count(str(file)) == 1


@pytest.mark.parametrize("before", [0, 300])
def test_quotes_in_an_unquoted_tsv_are_letters(tmp_path, before):
    texts = ["plain"] * before + ['"Top" hats', '"never closed', "plain", 'a 12" brim is wide', "plain"]
    file = write(tmp_path, "text\tlabel\n" + "".join(f"{text}\tMen\n" for text in texts))
    assert [text for text, _ in read(file)] == texts


def test_a_cell_may_be_long_but_not_endless(tmp_path):
    assert list(map(len, read_texts(write(tmp_path, f"text,label\n{'a' * 500_000},Men\n")))) == [500_000]
    with pytest.raises(HidecError, match="line 2: its length is over the limit"):
        read(write(tmp_path, f"text,label\n{'a' * 2**24},Men\n"))


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('Hello, there\n\n"Bye", I said\n[urgent] help\n', ["Hello, there", "", '"Bye", I said', "[urgent] help"]),
        ("id\ttext\r\n1\tHello, there\r\n".encode("utf-16"), ["Hello, there"]),
        ("Text\r\nHello, there\r\n".encode("utf-16"), ["Hello, there"]),
        (gzip.compress(b'{"text": "a"}\n{"text": "b"}\n'), ["a", "b"]),
        ('["a", "b"]', ["a", "b"]),
        ("cat\ndog\n", ["cat", "dog"]),
        ("Nro;Viesti\n1;Hello, there\n2;Bye for now\n", ["Hello, there", "Bye for now"]),
    ],
)
def test_texts_come_from_lines_or_tables_in_a_file_or_a_pipe(tmp_path, monkeypatch, content, texts):
    file = write(tmp_path, content, "texts.txt")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.read_bytes())))
    assert list(read_texts(file, TextOptions())) == list(read_texts("-", TextOptions())) == texts


def texts_of(file):
    return list(read_texts(file, TextOptions()))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\na\n""\nb\n""\n', ["a", "", "b", ""]),
        ("\ntext\n\na\n  \n\nb\n\n \n", ["", "a", "", "", "b"]),
        ("text\n" + "\n" * 300 + "a\n", [""] * 300 + ["a"]),
        ('id,text,note\n1,a,\n,,\n\n""\n2,b,\n,,\n\n', ["a", "", "", "b", ""]),
        ("id\ttext\n1\ta\n\t\n\n2\tb\n", ["a", "", "b"]),
        ("Tickets,\n,\nid,text\n,\n1,a\n", ["", "a"]),
        ('{"text": "a"}\n\n{"text": ""}\n{"text": "b"}\n\n', ["a", "", "b"]),
        ("one\n\nthree\n", ["one", "", "three"]),
    ],
    ids=["quoted", "blank lines", "many blank lines", "csv", "tsv", "title", "json lines", "lines"],
)
def test_each_record_to_classify_is_a_row_even_if_empty(tmp_path, content, texts, end):
    assert texts_of(write(tmp_path, content.replace("\n", end))) == texts


def test_an_empty_sheet_row_is_a_row_to_classify_before_a_filled_one(tmp_path):
    sheet = [["text", "label"], ["a", "Men"], [], [" "], ["b", "Men"], [], [" "]]
    file = write_workbook(tmp_path / "a.xlsx", Tickets=sheet)
    assert texts_of(file) == ["a", "", "", "b"]
    assert [text for text, _ in read(file)] == ["a", "b"]


def test_empty_records_are_no_labelled_rows(tmp_path):
    assert read(write(tmp_path, 'text,label\n,\n""\na,Men\n,\n')) == [("a", ["Men"])]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n"])
@pytest.mark.parametrize("before", [0, 300])
@pytest.mark.parametrize("header", [[], ["text"]])
def test_a_lone_carriage_return_is_part_of_the_text(tmp_path, header, before, end):
    texts = ["plain"] * before + ["red\rgreen\rblue", "last"]
    file = write(tmp_path, end.join([*header, *texts]) + end)
    assert texts_of(file) == ["plain"] * before + ["red\ngreen\nblue", "last"]


def test_line_ends_that_differ_within_a_file_shift_nothing_in_silence(tmp_path):
    assert texts_of(write(tmp_path, 'id,text\r1,"two\nlines"\r2,b\r')) == ["two\nlines", "b"]
    assert texts_of(write(tmp_path, 'id,text\n1,"two\rlines"\n2,b\n')) == ["two\nlines", "b"]
    with pytest.raises(HidecError, match="line 2: a cell holds a carriage return"):
        texts_of(write(tmp_path, "id,text\n1,two\rlines,here\n2,b\n"))
    with pytest.warns(UserWarning, match="line 301 ends in a line feed"):
        assert len(texts_of(write(tmp_path, "a\r" * 300 + "b\nc\n"))) == 302


@pytest.mark.parametrize(("above", "has_title"), [("", False), ("\n,\n", False), ("Tickets of May,\n,\n", True)])
def test_a_table_knows_whether_a_title_was_dropped(tmp_path, above, has_title):
    with open_table(write(tmp_path, above + "id,text\n1,a\n2,b\n"), TextOptions(), "test") as table:
        assert table.grid.has_title == has_title


@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("pattern", ['{{"text": "{}"}}\n', "{}\n"])
def test_a_line_over_the_limit_is_refused_by_the_limit(tmp_path, pattern, number):
    texts = ["short", "short", "short"]
    texts[number - 1] = "a" * (2**24 + 9)
    with pytest.raises(HidecError, match=f"line {number}: its length is over the limit of 16,777,216"):
        texts_of(write(tmp_path, "".join(map(pattern.format, texts))))


@pytest.mark.parametrize("pattern", ["{}", '{{"data": {}}}\n\n'])
def test_a_json_document_on_one_line_may_be_longer_than_a_line(tmp_path, pattern):
    texts = ["a" * 2**22] * 5
    rows = json.dumps([{"text": text} for text in texts])
    assert texts_of(write(tmp_path, pattern.format(rows))) == texts


@pytest.mark.parametrize(("header", "line"), [("id,text\n", "1,{}\n"), ("", '{{"text": "{}"}}\n'), ("", "{}\n")])
def test_texts_are_streamed(tmp_path, header, line):
    file = write(tmp_path, header + line.format("word " * 200) * 20_000)
    tracemalloc.start()
    count = sum(1 for _ in read_texts(file, TextOptions()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 20_000 and peak < file.stat().st_size / 3


def test_a_separator_without_spaces_that_nothing_bears_out_is_not_guessed():
    rows = [("latte", "Drinks>Coffee"), ("kite", "Toys > Kites"), ("doll", "Toys>Dolls")]
    with pytest.raises(HidecError, match="in 'Drinks>Coffee', '>' may separate names"):
        read(rows, None)
    assert "Drinks > Coffee" in infer_taxonomy(read_examples(rows, ReadOptions(path_separator=">"), "train")).ids
