"""Texts and labels are found by their cells, whatever the headers say."""

import csv
import io
import json
import random
import re
import shlex
import sys
from dataclasses import asdict

import pandas
import pyarrow
import pytest
from data_forms import read
from input_files import write, write_workbook
from random_tables import random_sample

from constrained_generation import HidecError, Taxonomy
from constrained_generation.files.readings import UnclearFileError
from modeling_hidec.cli import main
from modeling_hidec.core.input_rows import input_rows
from modeling_hidec.core.text import readable
from modeling_hidec.data.abbreviations import read_abbreviations
from modeling_hidec.data.examples import read_examples, read_texts
from modeling_hidec.data.known import read_index
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.progress import Progress

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

THINGS = {
    "bell": ("Bikes", "Bells", "3101"),
    "padlock": ("Bikes", "Locks", "3102"),
    "tent": ("Camping", "Tents", "4201"),
    "stove": ("Camping", "Stoves", "4202"),
}
TREE = Taxonomy.from_paths([(aisle, shelf) for aisle, shelf, _ in THINGS.values()])
WORDS = ["red", "small", "heavy", "cheap", "shiny", "broken", "late", "lovely", "spare", "wrong", "second", "muddy"]


def shop_rows(count=120):
    """Every cell that a table of the tests may have."""
    rng = random.Random(0)
    for number in range(count):
        thing = rng.choice(list(THINGS))
        aisle, shelf, code = THINGS[thing]
        text = f"my {' '.join(rng.sample(WORDS, 3))} {thing} {thing} came today?"
        yield {
            **{"text": text, "aisle": aisle, "shelf": shelf, "code": code, "number": number + 1},
            "reply": f"Thank you for writing to us that {text} We will look into it, and write again very soon.",
            "status": rng.choice(["open", "closed", "on hold"]),
            "maker": f"{thing.title()}works" if rng.random() < 0.5 else rng.choice(["Acme", "Apex"]),
            "date": f"0{1 + len(thing)}/Mar/24 9:00 AM",
            "price": {"bell": "4.50", "padlock": "12.00", "tent": "129.00", "stove": "12.00"}[thing],
            "flag": int(aisle == "Bikes"),
            "address": f"{rng.randrange(999)} {rng.choice(WORDS)} road, Upper {rng.choice(WORDS)}ton, in the far north",
        }


def table(folder, rows=None, **cells_by_header):
    text = io.StringIO()
    rows = [[row[cell] for cell in cells_by_header.values()] for row in rows or shop_rows()]
    csv.writer(text).writerows([list(cells_by_header), *rows])
    return write(folder, text.getvalue(), "rows.csv")


def chosen(source, taxonomy=None, **options):
    [report] = read_examples(source, ReadOptions(**options), "train", taxonomy).readings
    return ",".join(report.text_columns), ",".join(report.label_columns.columns)


def offered(source, **options):
    with pytest.raises(UnclearFileError) as refusal:
        read_examples(source, ReadOptions(**options), "train")
    return [shlex.join(reading.flags()) for reading in refusal.value.readings]


def test_random_tables_come_back_the_same_or_are_refused(tmp_path):
    seeds = [*range(150), 70051]
    refused = 0
    for seed in seeds:
        sample = random_sample(seed, tmp_path)
        try:
            rows = read(sample.file, sample.taxonomy)
        except HidecError:
            refused += 1
        else:
            assert rows == [(readable(text), paths) for text, paths in sample.rows], (seed, sample.layout)
    assert refused <= len(seeds) / 10


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"Tila": "status", "Osoite": "address", "Viesti": "text", "Hylly": "shelf"}, ("Viesti", "Hylly")),
        ({"Viesti": "text", "Osasto": "aisle", "Hylly": "shelf", "Koodi": "code"}, ("Viesti", "Osasto,Hylly")),
        ({"Viesti": "text", "Pvm": "date", "Hinta": "price", "Ale": "flag", "Osasto": "aisle"}, ("Viesti", "Osasto")),
        ({"intent": "shelf", "query": "text", "response": "reply", "category": "aisle"}, ("query", "category,intent")),
        ({"text": "text", "Brand": "maker", "Osasto": "aisle"}, ("text", "Osasto")),
        ({"text": "text", "label": "code", "label_name": "shelf"}, ("text", "label_name")),
        ({"text": "text", "subject": "shelf"}, ("text", "subject")),
        ({"text": "text", "Type": "status", "Hauptkategorie": "aisle"}, ("text", "Hauptkategorie")),
    ],
)
def test_the_cells_choose_and_names_break_ties(tmp_path, columns, expected):
    assert chosen(table(tmp_path, **columns)) == expected


@pytest.mark.parametrize(
    ("columns", "flag", "choices"),
    [
        ({"text": "text", "Category": "status", "Koodi": "code"}, "label", ["Category", "Koodi"]),
        ({"Valmistaja": "maker", "text": "text", "Hylly": "shelf", "Pvm": "date"}, "label", ["Hylly", "Valmistaja"]),
        ({"text": "text", "Tila": "status", "Ale": "flag", "Hinta": "price"}, "label", ["Tila"]),
        ({"Kysymys": "text", "Vastaus": "reply", "label": "shelf"}, "text", ["Kysymys", "Vastaus", "Kysymys,Vastaus"]),
    ],
)
def test_what_the_cells_leave_open_is_refused_without_dates_amounts_or_flags(tmp_path, columns, flag, choices):
    assert offered(table(tmp_path, **columns)) == [f"--{flag}-column {choice}" for choice in choices]


def test_a_question_is_not_joined_to_its_answer_and_no_price_is_offered(tmp_path):
    rows = [row | {"text": row["text"][:-1], "price": f"{float(row['price']):.2E}"} for row in shop_rows()]
    file = table(tmp_path, rows, Kysymys="text", Vastaus="reply", Hinta="price", Hylly="shelf")
    assert offered(file) == [f"--text-column {choice}" for choice in ("Kysymys", "Vastaus", "Kysymys,Vastaus")]


def test_a_level_above_named_labels_is_not_dropped_where_few_rows_show_it(tmp_path):
    rows = [row | {"shelf": f"{row['shelf']} {'abcdefghijk'[row['number'] % 11]}"} for row in shop_rows(30)]
    file = table(tmp_path, rows, text="text", Osasto="aisle", intent="shelf")
    try:
        assert chosen(file) == ("text", "Osasto,intent")
    except UnclearFileError:
        assert "--label-column Osasto,intent" in offered(file)


def test_a_stray_cell_changes_nothing_and_no_level_stands_in_for_missing_texts(tmp_path):
    rows = list(shop_rows())
    rows[3] |= {"price": "n/a", "aisle": rows[3]["aisle"].upper()}
    file = table(tmp_path, rows, Hinta="price", Viesti="text", Osasto="aisle", Hylly="shelf")
    assert chosen(file) == ("Viesti", "Osasto,Hylly")
    with pytest.raises(HidecError, match="seems to hold texts"):
        chosen(table(tmp_path, Nro="number", Osasto="aisle", Hylly="shelf"))


def test_a_taxonomy_settles_what_the_cells_leave_open(tmp_path):
    file = table(tmp_path, Valmistaja="maker", Hylly="shelf", Viesti="text", Osasto="aisle")
    assert chosen(file, TREE) == ("Viesti", "Osasto,Hylly")


def test_an_earlier_programs_guesses_do_not_replace_the_labels(tmp_path):
    rows = [row | {"checked": row["shelf"] * (row["number"] % 3 > 0)} for row in shop_rows()]
    assert chosen(table(tmp_path, rows, text="text", label="checked", Arvaus="shelf"), TREE) == ("text", "label")


def test_a_refusal_prints_whole_commands_that_work_and_the_cause_where_one_does_not(tmp_path, capsys):
    rows = list(shop_rows())
    rows[99]["maker"] = "#N/A"
    file = str(table(tmp_path, rows, Valmistaja="maker", Kysymys="text", Hylly="shelf", Vastaus="reply"))
    assert main(["dataset", file, "--encoding", "utf-8"]) == 2
    message = capsys.readouterr().err
    assert re.search("'Valmistaja'.* cannot be read yet: .*line 101: the label #N/A", message)
    commands = [shlex.split(line) for line in re.findall(r"^   hidec (.*)", message, re.MULTILINE)]
    assert len(commands) == message.count("This gives 120 rows with 4 labels") == 3
    for command in commands:
        assert command[:4] == ["dataset", file, "--encoding", "utf-8"] and main(command) == 0


def test_no_flag_is_offered_for_a_file_that_flags_do_not_reach(tmp_path):
    file = write(tmp_path, "text,a,b\nx,Bells,Tents\n")
    with pytest.raises(HidecError, match="calls its columns text and label") as refusal:
        read_index(file, TREE, None, Progress(quiet=True))
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_sorted_table_is_judged_by_all_its_rows(tmp_path, monkeypatch, is_piped):
    rows = sorted(shop_rows(5000), key=lambda row: row["aisle"])
    file = table(tmp_path, rows, Viesti="text", Osasto="aisle", Hylly="shelf")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.read_bytes())))
    assert read("-" if is_piped else file, None) == [(row["text"], [f"{row['aisle']}/{row['shelf']}"]) for row in rows]


def test_the_reading_and_its_alternatives_are_plain_data(tmp_path):
    file = table(tmp_path, Tila="status", Viesti="text", Hylly="shelf")
    [report] = read_examples(file, ReadOptions(), "train").readings
    reading, alternative = json.loads(json.dumps([asdict(each) for each in (report.reading, *report.alternatives)]))
    assert reading["options"] == {"text_column": "Viesti", "label_column": "Hylly"}
    assert chosen(file, **alternative["options"]) == ("Viesti", "Tila")


def test_the_keys_within_objects_are_columns_too():
    rows = [{"fields": {"words": row["text"], "shelf": {"name": row["shelf"]}}, "id": 7} for row in shop_rows()]
    assert chosen(rows) == ("fields.words", "fields.shelf.name")


def test_a_cover_and_a_list_of_categories_are_passed_over_but_no_second_table(tmp_path):
    rows = [["Viesti", "Hylly"], *([row["text"], row["shelf"]] for row in shop_rows())]
    cover = [["Title:", "Our shop"], ["Made:", "in May"]]
    listed = [["Koodi", "Nimi"], *([f"K{number}", f"Shelf number {number}"] for number in range(200))]
    file = write_workbook(tmp_path / "a.xlsx", Cover=cover, Lists=listed, May=rows)
    assert len(read(file, None)) == 120
    file = write_workbook(tmp_path / "a.xlsx", Cover=cover, May=rows, June=rows[:12])
    assert offered(file) == ["--sheet May", "--sheet June"]


@pytest.mark.parametrize(
    ("content", "second"),
    [
        ("text,l1,l2\na,A,B\nb,A,B,more\nc,,B\nd,A,C\n", "'l1' is empty"),
        (
            '{"text": "a", "label": "A > B"}\n\n{"text": "b", \n[]\n{"text": "d", "label": "A > C"}\n',
            "this is no object",
        ),
    ],
)
def test_broken_rows_are_left_out_on_request_and_listed(tmp_path, capsys, content, second):
    file = write(tmp_path, content)
    with pytest.raises(HidecError, match=r"line 3: .* --skip-broken-rows"):
        read(file, None)
    assert read(file, None, skip_broken_rows=True) == [("a", ["A/B"]), ("d", ["A/C"])]
    assert main(["dataset", str(file), "--skip-broken-rows"]) == 0
    assert re.search(rf"2 broken\nBroken +line 3 .*\nBroken +line 4 \({second}", capsys.readouterr().out)
    with pytest.warns(UserWarning, match="left out: line 3"):
        assert "b" not in list(read_texts(file, TextOptions(skip_broken_rows=True)))


def test_any_layout_can_be_spelt_out(tmp_path):
    file = write(tmp_path, "made by us\n7:~a: b~:x:Bikes:Bells\n8:c:y:Camping:Tents\n")
    options = {"delimiter": ":", "quote": "~", "header_row": 1, "header": "n,t,u,v,w", "label_column": "4,5"}
    assert read(file, None, text_column="2", **options) == [("a: b", ["Bikes/Bells"]), ("c", ["Camping/Tents"])]


def test_a_code_gets_back_the_zero_that_it_plainly_lost(tmp_path):
    taxonomy = Taxonomy(["01", "0111", "0112", "21"], ["Farms", "Rice", "Wheat", "Mills"], [[], [0], [0], []])
    file = write(tmp_path, "text,Koodi\na,111\nb,21\nc,112.0\n")
    assert read(file, taxonomy) == [("a", ["Farms/Rice"]), ("b", ["Mills"]), ("c", ["Farms/Wheat"])]
    with pytest.raises(HidecError, match="'111' is not in the taxonomy"):
        read(file, taxonomy, exact_codes=True, label_column="Koodi")


def test_an_abbreviation_that_reads_like_a_header_hides_no_row(tmp_path):
    file = write(tmp_path, "mfg,making\ncat,category\nlb,pound\n")
    assert list(read_abbreviations(file, Progress(quiet=True))) == ["mfg", "cat", "lb"]


@pytest.mark.parametrize("kind", ["pandas", "arrow", "arrow stream", "polars", "lazy polars"])
def test_every_kind_of_frame_gives_the_same_rows(kind):
    columns = {"text": ["a bell", None, "a tent"], "label": [["Bikes", "Bells"], None, ["Camping", "Tents"]]}
    makers = {
        "pandas": pandas.DataFrame,
        "arrow": pyarrow.table,
        "arrow stream": lambda cells: pyarrow.table(cells).to_reader(),
        "polars": lambda cells: pytest.importorskip("polars").DataFrame(cells),
        "lazy polars": lambda cells: pytest.importorskip("polars").LazyFrame(cells),
    }
    assert read(makers[kind](columns), TREE) == [("a bell", ["Bikes/Bells"]), ("a tent", ["Camping/Tents"])]
    assert [row["text"] for row in input_rows(makers[kind](columns), ["text"])] == ["a bell", "", "a tent"]


def bank_rows():
    rng = random.Random(0)
    for row in shop_rows(200):
        payee = f"{rng.choice(WORDS[:6])} {row['shelf']} shop"
        remark = f"{' '.join(rng.sample(WORDS, 4))} paid by card"
        yield row | {"payee": payee, "remark": remark, "path": f"{row['aisle']}: {row['shelf']}", "blank": ""}


def test_texts_that_recur_are_read_or_offered_if_only_they_tell_the_labels(tmp_path):
    columns = {"Payee": "payee", "Group/Category": "path", "Category Group": "aisle", "Category": "shelf"}
    assert chosen(table(tmp_path, bank_rows(), **columns, Labels="blank")) == ("Payee", "Category Group,Category")
    file = table(tmp_path, bank_rows(), Saaja="payee", Description="remark", Category="shelf")
    choices = ("Saaja", "Description", "Saaja,Description")
    assert offered(file, label_column="Category") == [f"--text-column {choice}" for choice in choices]


def test_a_title_that_recurs_is_joined_to_its_text(tmp_path):
    rows = [row | {"body": f"{row['payee']} says that {row['text']} {row['address']}"} for row in bank_rows()]
    assert chosen(table(tmp_path, rows, Subject="payee", Body="body", Category="aisle")) == ("Subject,Body", "Category")


@pytest.mark.parametrize("header", ["Job title", "Payee"])
def test_a_named_title_with_few_values_is_joined_and_an_unnamed_one_is_offered(tmp_path, header):
    file = table(tmp_path, bank_rows(), **{header: "payee"}, Description="text", Category="shelf")
    assert chosen(file) == (f"{header},Description", "Category")
    file = table(tmp_path, bank_rows(), Ammatti="payee", Description="text", Category="shelf")
    assert offered(file)[-1] == "--text-column Ammatti,Description"


def test_a_short_question_is_no_title_of_its_answer(tmp_path):
    rows = [
        row | {"text": "is " + row["text"][3:-12], "reply": row["text"][3:] + row["address"]} for row in shop_rows()
    ]
    file = table(tmp_path, rows, Kysymys="text", Vastaus="reply", Hylly="shelf")
    assert offered(file)[0] == "--text-column Kysymys"


def test_a_copy_and_sparse_notes_are_no_part_of_the_text(tmp_path):
    rows = [
        row | {"copy": f"<p>{row['text']}</p>", "note": row["text"][3:15] * (row["number"] < 9)} for row in shop_rows()
    ]
    assert chosen(table(tmp_path, rows, Huom="note", Viesti="text", Kopio="copy", Hylly="shelf")) == ("Viesti", "Hylly")


def test_a_free_text_under_a_vague_name_is_not_passed_over_for_a_name(tmp_path):
    file = table(tmp_path, Osoite="address", Reason="text", Category="shelf")
    assert chosen(file) == ("Reason", "Category")


@pytest.mark.parametrize("count", [2, 100])
@pytest.mark.parametrize("first", ["a bell,Bels", "a bell,Bells"])
def test_a_first_row_is_never_lost_as_a_header(tmp_path, first, count):
    file = write(tmp_path, "\n".join([first, *(f"{row['text']},{row['shelf']}" for row in shop_rows(count))]), "a.csv")
    try:
        assert len(read_index(file, TREE, None, Progress(quiet=True)).labels) == count + 1 and "Bells" in first
    except HidecError as error:
        assert "may be the header, or a row" in str(error)


def test_flags_are_labels_only_where_they_go_with_the_texts(tmp_path):
    rows = [row | {thing: int(thing in row["text"]) for thing in THINGS} for row in shop_rows()]
    file = table(tmp_path, rows, text="text", Tila="status", **{thing: thing for thing in THINGS})
    assert read(file, None) == [(row["text"], [thing for thing in THINGS if row[thing]]) for row in rows]
    assert chosen(table(tmp_path, rows, text="text", Pvm="date", spam="flag")) == ("text", "spam")
    rows = [row | {thing: row["number"] >> bit & 1 for bit, thing in enumerate(THINGS)} for row in rows]
    file = table(tmp_path, rows, text="text", Hylly="shelf", **{thing: thing for thing in THINGS})
    assert chosen(file) == ("text", "Hylly")


def test_a_column_with_fewer_values_than_the_labels_is_no_text():
    rows = [{"a": f"the whole aisle of {row['shelf']} things", "b": row["text"].split()} for row in shop_rows()]
    with pytest.raises(HidecError, match="seems to hold texts"):
        chosen(rows, label_column="b")


def test_a_name_does_not_make_a_text_or_a_label_against_the_cells(tmp_path):
    rows = [row | {"head": row["text"][3:-12], "body": row["text"] + row["address"]} for row in shop_rows()]
    assert chosen(table(tmp_path, rows, Thema="head", Nachricht="body", Kategorie="shelf")) == (
        "Thema,Nachricht",
        "Kategorie",
    )
    file = table(tmp_path, bank_rows(), Question="payee", Answer="text", Category="aisle")
    assert "--text-column Answer" in offered(file)


def test_paragraphs_are_a_text_and_a_subcategory_is_none():
    names = {"item_title": "payee", "subject_categories": "aisle", "subject_subcategories": "shelf"}
    rows = [{name: row[cell] for name, cell in names.items()} | {"description": [row["text"]]} for row in bank_rows()]
    assert chosen(rows) == ("item_title,description", "subject_categories,subject_subcategories")


def test_the_codes_of_two_schemes_are_no_levels(tmp_path):
    rows = [row | {"old": f"{len(row['aisle'])}900"} for row in shop_rows()]
    rows = [row | {"code": f"X-{row['code']}"} for row in rows]
    file = table(tmp_path, rows, text="text", old_code="old", new_code="code")
    assert {"--label-column old_code", "--label-column new_code"} <= set(offered(file))


def test_copies_of_whole_rows_change_nothing(tmp_path):
    file = table(tmp_path, list(shop_rows()) * 5, Nro="number", Tila="status", Viesti="text", Hylly="shelf")
    assert chosen(file) == ("Viesti", "Hylly")


def test_levels_are_found_in_either_order_and_with_a_child_that_all_share(tmp_path):
    assert chosen(table(tmp_path, Viesti="text", Hylly="shelf", Osasto="aisle")) == ("Viesti", "Osasto,Hylly")
    rows = [row | {"shelf": f"{row['shelf']} {'abc'[row['number'] % 3]}"} for row in shop_rows(300)]
    rows = [row | {"shelf": "Other"} if row["number"] % 5 < 2 else row for row in rows]
    assert chosen(table(tmp_path, rows, Viesti="text", Osasto="aisle", Hylly="shelf")) == ("Viesti", "Osasto,Hylly")


def test_a_second_opinion_and_a_count_beside_the_table_are_no_further_labels(tmp_path):
    rows = [row | {"guess": row["shelf"] if row["number"] % 9 else "Tents"} for row in shop_rows()]
    assert chosen(table(tmp_path, rows, text="text", true_label="shelf", pred_label="guess")) == ("text", "true_label")
    lines = [[row["text"], row["shelf"], "", ""] for row in rows]
    lines[0][3], lines[1][3] = "Bells", "Tents"
    file = write_workbook(tmp_path / "a.xlsx", Rows=[["Text", "Category", "", "Category"], *lines])
    assert chosen(file) == ("Text", "Category")


PAIRS = [("ring my bell", "Bells"), ("a brass bell", "Bells"), ("pitch a tent", "Tents")]
OBJECTS = [{"text": text, "label": label} for text, label in PAIRS]
DOCUMENTS = {
    "splits": {"test": [{"text": "a far longer text " * 9, "label": "Locks"}] * 9, "train": OBJECTS},
    "splits of lists, with a note": {"note": "made in May", "val": [["a padlock", "Locks"]] * 9, "train": PAIRS},
    "lists below a header": [["text", "label"], *PAIRS],
    "objects with patterns of their own": [row | {"patterns": ["dots"] * at} for at, row in enumerate(OBJECTS)],
    "lists, the label first": [pair[::-1] for pair in PAIRS],
    "columns and data": {"columns": ["text", "label"], "index": [0, 1, 2], "data": PAIRS},
    "objects by their ids": {f"doc-{number}": row for number, row in enumerate(OBJECTS)},
    "texts by their labels": {"Bells": ["ring my bell", "a brass bell"], "Tents": ["pitch a tent"]},
    "a chatbot's intents": {
        "intents": [
            {"tag": "Bells", "patterns": ["ring my bell", "a brass bell"], "responses": ["Ding dong"]},
            {"tag": "Tents", "patterns": ["pitch a tent"], "responses": ["Sleep well"]},
        ]
    },
}


@pytest.mark.parametrize("shape", DOCUMENTS)
def test_each_shape_of_a_json_document_gives_the_same_rows(tmp_path, shape):
    file = write(tmp_path, json.dumps(DOCUMENTS[shape]), "a.json")
    assert read(file, None) == [(text, [label]) for text, label in PAIRS]


@pytest.mark.parametrize("pattern", ["{{'{}', '{}'}}", "('{}', '{}')", "[{}, {}]", "{{{},{}}}", "{} {}"])
def test_any_printed_list_holds_several_labels(pattern):
    tags = ["cs.AI", "cs.DB", "math.CO"]
    lists = [[tags[0], tags[1]], [tags[1], tags[2]], [tags[2], tags[0]]]
    for taxonomy in (None, Taxonomy.from_paths(tags)):
        rows = read([("a text", pattern.format(*own)) for own in lists], taxonomy)
        assert [paths for _, paths in rows] == list(map(sorted, lists))


def test_names_that_share_their_words_are_no_lists_of_tags():
    words = ["red", "wine", "glass", "table"]
    names = [f"{first} {second}" for first in words for second in words if first != second]
    assert [paths for _, paths in read([("a text", name) for name in names], None)] == [[name] for name in names]
    with pytest.raises(UnclearFileError, match="may be one label or several"):
        read([("a text", name) for name in names + words], None)


def test_a_slash_between_labels_is_not_taken_for_a_path():
    with pytest.raises(UnclearFileError, match="may be one label or several"):
        read([("a film", cell) for cell in ("Action/Comedy", "Comedy/Drama", "Drama/Action", "Action/Drama")], None)


def test_what_stands_for_an_empty_level_is_no_category(tmp_path):
    file = write(tmp_path, "text,l1,l2\n" + "a,Bikes,NULL\nb,Bikes,Bells\nc,Camping,-\n" * 7)
    assert read(file, None) == read(file, TREE) == [("a", ["Bikes"]), ("b", ["Bikes/Bells"]), ("c", ["Camping"])] * 7


def test_tags_in_brackets_are_several_labels_and_a_line_below_the_header_is_no_row(tmp_path):
    file = write(tmp_path, "text,tags\n----,----\nring it,<bells><c++>\nlock it,<locks>\n", "rows.csv")
    assert read(file, None) == [("ring it", ["bells", "c++"]), ("lock it", ["locks"])]


def test_a_tag_that_follows_any_label_is_not_taken_for_its_child():
    rows = [("a text", [first, *more]) for first in ("bug", "idea", "question") for more in ([], ["urgent"])]
    with pytest.raises(UnclearFileError, match="one path, or several labels"):
        read(rows, None)


def test_a_word_for_a_missing_label_is_a_blank_that_is_counted_unless_the_taxonomy_has_it(tmp_path):
    file = write(tmp_path, "text,label\n" + "a,Bells\nb,nan\nc,NA\nd,-\ne,None\n" * 5)
    assert [paths for _, paths in read(file, None)] == [["Bells"], ["NA"], ["-"], ["None"]] * 5
    [report] = read_examples(file, ReadOptions(), "train").readings
    assert "5 unlabelled" in report.note() and "Rows with 'nan', which is read as a blank" in report.note()
    assert ("b", ["nan"]) in read(file, Taxonomy.from_paths(["Bells", "nan", "NA", "-", "None"]))
    file = write(tmp_path, "text,age,label\n" + "a,NA,Bells\nb,31,NA\n" * 10)
    assert read(file, None) == [("a", ["Bells"])] * 10
    assert read(write(tmp_path, "text,l1,l2\n" + "a,NULL,Pointers\n" * 20), None)[0] == ("a", ["NULL/Pointers"])
    assert read([("a", [["Values", "NaN"]])] * 30, None) == [("a", ["Values/NaN"])] * 30


@pytest.mark.parametrize("columns", [{"Category": "shelf"}, {"Category": "aisle", "Subcategory": "shelf"}])
def test_labels_in_the_first_row_of_each_group_are_offered_for_the_whole_group(tmp_path, columns):
    rows = sorted(shop_rows(), key=lambda row: row["code"])
    written = [
        row | {level: "" for level in ("aisle", "shelf") if row[level] == above.get(level)}
        for above, row in zip([{}, *rows], rows, strict=False)
    ]
    file = table(tmp_path, written, **columns, text="text")
    assert offered(file)[0].endswith("--blank-labels above")
    expected = [(row["text"], ["/".join(row[level] for level in columns.values())]) for row in rows]
    assert read(file, None, label_column=list(columns), blank_labels="above") == expected


def test_a_row_of_units_or_of_totals_is_no_example(tmp_path):
    ends = [{"text": "", "number": number, "shelf": shelf} for number, shelf in (("kg", "(name)"), ("7260", "Total"))]
    file = table(tmp_path, [ends[0], *shop_rows(), ends[1]], text="text", weight="number", category="shelf")
    assert read(file, None) == [(row["text"], [row["shelf"]]) for row in shop_rows()]


def test_a_keyword_does_not_beat_a_flag_that_goes_with_the_texts(tmp_path):
    rows = [row | {"word": row["text"].split()[-3]} for row in shop_rows()]
    file = table(tmp_path, rows, Hakusana="word", Viesti="text", Osuma="flag")
    assert offered(file) == ["--label-column Osuma", "--label-column Hakusana"]


def test_a_seller_before_the_category_is_not_taken_for_its_child(tmp_path):
    rows = [row | {"payee": f"{row['payee']} {WORDS[row['number'] % 7]}"} for row in bank_rows()]
    assert offered(table(tmp_path, rows, Viesti="text", Myyjä="payee", Tili="aisle"))[0].startswith("--label-column")
    file = table(tmp_path, bank_rows(), text="text", Lieferant="payee", Kategorie="shelf")
    assert offered(file)[0] == "--label-column Kategorie"


def test_among_hundreds_of_possible_labels_only_a_plain_name_decides():
    rows = [
        {"text": row["text"]} | {f"q{at}": WORDS[at * row["number"] % 7] for at in range(150)} for row in shop_rows()
    ]
    with pytest.raises(HidecError, match="more than 100 of its columns"):
        chosen(rows)
    rows = [row | {"Category": own["shelf"]} for row, own in zip(rows, shop_rows(), strict=True)]
    assert chosen(rows) == ("text", "Category")


def test_a_token_and_a_title_for_search_engines_are_no_part_of_a_products_text(tmp_path):
    rows = [row | {"token": f"K{row['number'] ** 5:X}ZQ", "name": row["text"][3:-16]} for row in shop_rows()]
    rows = [row | {"body": row["text"] + row["address"]} for row in rows]
    file = table(tmp_path, rows, Token="token", Name="name", Description="body", meta_title="name", Category="shelf")
    assert chosen(file) == ("Name,Description", "Category")


def test_names_with_hyphens_are_not_split_at_their_spaces():
    names = ["Wi-Fi set-up", "Sign-in e-mail", "Add-on follow-up", "Billing"]
    assert read([("a text", name) for name in names], None) == [("a text", [name]) for name in names]


def test_the_only_column_that_recurs_holds_the_labels_under_any_name_if_it_goes_with_the_texts(tmp_path):
    assert chosen(table(tmp_path, id="number", text="text", status="shelf")) == ("text", "status")
    assert offered(table(tmp_path, id="number", text="text", status="status")) == ["--label-column status"]
