"""`predict` onto the CSV that it reads keeps every byte of it."""

import codecs
import gzip

import pytest
from input_files import write
from support import distinct_rows, random_model

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import calibrate, predict
from modeling_hidec.data.examples import read_texts
from modeling_hidec.tasks.predict import job

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HEADER = [
    "predicted_label",
    "predicted_id",
    "predicted_score",
    "predicted_calibrated",
    "predicted_level_1",
    "predicted_source",
]
ANSWER = ["Kites", "Kites", "1.000000", "False", "Kites", "model"]


def onto_itself(file, label="Kites", **options):
    model = random_model(Taxonomy.from_paths([label]), single_path=True)
    predict(model, file, file, start=label, quiet=True, **options)
    return file.read_bytes()


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("cp1252", b""), ("utf-8", b""), ("utf-8", codecs.BOM_UTF8), ("utf-16-be", codecs.BOM_UTF16_BE)],
)
@pytest.mark.parametrize(
    ("delimiter", "pattern"),
    [
        (";", 'id;text{header}\r\n"007"; a kite for £5 {answer}\r\n\r\n=1+1;"a kite\nof ""two"" lines"{answer}'),
        (",", '\n"text","id"{header}\r"kites, £5",1{answer}\r'),
        ("|", "sep=|\ntext|id{header}\nkites £5|1{answer}\n\n"),
        ("\t", 'id\ttext{header}\n1\t"Top" kites £5{answer}\n'),
        (",", "text{header}\r\r\nkites £5{answer}\r\r\n\r\r\n"),
        ("\t", "text{header}\nkites, £5{answer}\n"),
    ],
)
def test_each_byte_survives(delimiter, pattern, encoding, mark, tmp_path):
    file = write(tmp_path, mark + pattern.format(header="", answer="").encode(encoding), "rows.csv")
    added = {"header": delimiter.join(["", *HEADER]), "answer": delimiter.join(["", *ANSWER])}
    assert onto_itself(file) == mark + pattern.format(**added).encode(encoding)


def test_rows_of_any_length_get_their_answers_in_the_same_columns(tmp_path):
    lines = onto_itself(write(tmp_path, "text,l1,l2\nkites,A\nwind,A,B,\n", "rows.csv")).decode().splitlines()
    assert [line.split(",") for line in lines] == [
        ["text", "l1", "l2", "", *HEADER[:4], "predicted_l1", HEADER[-1]],
        ["kites", "A", "", "", *ANSWER],
        ["wind", "A", "B", "", *ANSWER],
    ]


def test_an_empty_row_shifts_no_answer(tmp_path):
    lines = onto_itself(write(tmp_path, "text\nkites\n\nwind\n\n", "rows.csv")).decode().split("\n")
    assert [line.count(",") for line in lines] == [6, 6, 6, 6, 0, 0] and lines[3].split(",") == ["wind", *ANSWER]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("text\nkites, très léger\n".encode("cp1252"), {"label": "凧"}, "lacks the '凧'"),
        (b"text\n\x87\x90 kites\n", {"encoding": "cp932"}, "not be saved as the same bytes"),
        (gzip.compress(b"text\nkites\n"), {}, "compressed"),
        (b"1,kites\n", {"header": "id,text"}, "not its header"),
        (b'"text","size"\n"1","red kites",3\n"2","a doll",4\n"3","the wind",9\n', {}, "no name for the first"),
    ],
)
def test_a_file_that_cannot_take_the_answers_is_refused_and_kept(content, options, cause, tmp_path):
    file = write(tmp_path, content, "rows.csv")
    with pytest.raises(HidecError, match=cause):
        onto_itself(file, **options)
    assert file.read_bytes() == content and list(tmp_path.iterdir()) == [file]


def test_a_file_that_is_edited_meanwhile_is_kept(tmp_path, monkeypatch):
    file = write(tmp_path, "text\nkites\n", "rows.csv")
    real = job.count_results
    monkeypatch.setattr(job, "count_results", lambda *results: file.write_text("text\nmy edit\n") and real(*results))
    with pytest.raises(HidecError, match="was changed"):
        onto_itself(file)
    assert file.read_text() == "text\nmy edit\n"


def test_a_table_becomes_a_sheet_in_place_unless_a_column_is_in_the_way(trained, tmp_path):
    model = calibrate(trained(), distinct_rows(450, 3), tmp_path / "model", quiet=True)
    file = write(tmp_path, "text;note\n'=kites wind;=1+1\n", "rows.csv")
    predict(model, file, file, automate=0.8, quiet=True)
    sheet = file.read_text()
    assert sheet.splitlines()[1].startswith("'=kites wind;=1+1;")
    assert list(read_texts(file)) == ["'=kites wind"]
    with pytest.raises(HidecError, match="already has 'decision'"):
        predict(model, file, file, automate=0.8, quiet=True)
    assert file.read_text() == sheet
