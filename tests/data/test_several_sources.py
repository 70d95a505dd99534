"""Several sources as one table, how a later one corrects an earlier, and what a blank label means."""

import pandas
import pytest
from data_forms import SHOP, read
from input_files import write

from constrained_generation import HidecError, Taxonomy
from modeling_hidec.data.examples import infer_taxonomy, read_examples
from modeling_hidec.data.options import ReadOptions

HALF_LABELLED = "text,label\nboots,Men\nheels,\nhats,Women\ncaps,\n"


@pytest.mark.parametrize("taxonomy", [SHOP, None])
def test_each_source_has_its_own_columns_and_all_share_one_taxonomy(tmp_path, taxonomy):
    sources = [
        write(tmp_path, "text,label\na,Men > Shoes\n", "a.csv"),
        str(write(tmp_path, '{"body": "b", "l1": "Women", "l2": "Shoes"}\n', "b.jsonl")),
        pandas.DataFrame({"message": ["c"], "category": ["Men"]}),
        [("d", "Women")],
    ]
    expected = [("a", ["Men/Shoes"]), ("b", ["Women/Shoes"]), ("c", ["Men"]), ("d", ["Women"])]
    assert read(sources, taxonomy) == expected


def test_an_error_names_its_own_file(tmp_path):
    sources = [write(tmp_path, "text,label\na,Men\n", "a.csv"), write(tmp_path, "text,label\nb,Kids\n", "b.csv")]
    with pytest.raises(HidecError, match=r"b\.csv, line 2: the label 'Kids'"):
        read(sources)


def test_blank_labels_belong_nowhere_only_on_request(tmp_path):
    file = write(tmp_path, HALF_LABELLED)
    assert [paths for _, paths in read(file, blank_labels="no-label")] == [["Men"], [], ["Women"], []]
    with pytest.raises(HidecError, match="row 2: there is no 'label'"):
        read([{"text": "a", "label": "Men"}, {"text": "b"}], blank_labels="no-label")


@pytest.mark.parametrize("taxonomy", [SHOP, None])
@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("text,label\na,Men\nb, \nc,No Label\n", {}),
        ("text,label\na,Men\nb,\nc,[]\n", {}),
        ("text,l1,l2\na,Men,\nb,,\nc,no label,\n", {}),
        ("text,Men,Women\na,1,0\nb,,\nc,0,0\n", {"label_column": "Men,Women", "label_lists": "indicators"}),
        ('{"text": "a", "label": "Men"}\n{"text": "b", "label": null}\n{"text": "c", "label": []}\n', {}),
        ('{"text": "a", "label": "Men"}\n{"text": "b"}\n{"text": "c", "label": "no label"}\n', {}),
    ],
)
def test_a_blank_is_not_labelled_yet_and_nowhere_has_to_be_said(tmp_path, content, options, taxonomy):
    assert read(write(tmp_path, content), taxonomy, **options) == [("a", ["Men"]), ("c", [])]


def test_a_node_may_be_called_no_label():
    assert read([("a", "no label")], Taxonomy.from_paths(["Tins > No label"])) == [("a", ["Tins/No label"])]


@pytest.mark.parametrize("taxonomy", [SHOP, None])
def test_a_later_table_corrects_an_earlier_one_and_recurring_texts_all_count(taxonomy):
    old = [("hat", "Men"), ("hat", "Men"), ("cap\x01 x", "Men"), ("bag", "Men"), ("tie", "Men"), ("tie", "Women")]
    new = [("hat", "Men"), ("cap x", "Women"), ("bag", ""), ("tie", "Women")]
    kept = [("hat", ["Men"]), ("hat", ["Men"]), ("bag", ["Men"]), ("tie", ["Women"])]
    assert read([old, new], taxonomy) == [*kept, ("hat", ["Men"]), ("cap x", ["Women"]), ("tie", ["Women"])]
    assert read_examples([old, new], ReadOptions(), "train").readings[0].left_out == {"labelled again in The data": 2}


def test_another_spelling_is_no_correction_and_a_corrected_typo_is_no_error():
    old = [("a", "Men > Shoes > Boots"), ("b", "Mne")]
    assert [text for text, _ in read([old, [("a", "wellies"), ("b", "Men")]])] == ["a", "a", "b"]


def test_unlabelled_rows_are_left_out_and_counted(tmp_path):
    options = ReadOptions()
    untouched = write(tmp_path, "text,label\nsocks,\n", "untouched.csv")
    examples = read_examples([write(tmp_path, HALF_LABELLED), untouched], options, "train")
    assert examples.texts == ["boots", "hats"]
    assert examples.row_numbers == [0, 2]
    assert examples.unlabelled_texts == ["heels", "caps", "socks"]
    assert examples.readings[0].left_out == {"unlabelled": 2}
    with pytest.raises(HidecError, match="No row has a label yet"):
        read_examples(untouched, options, "train")


def test_sources_may_write_their_paths_differently():
    with_arrows = [("a", "Men > Shoes"), ("b", "Men > Hats/Caps")]
    with_slashes = [("c", "Men/Shoes"), ("d", "Men/Boots")]
    examples = read_examples([with_arrows, with_slashes, [("e", "Men")]], ReadOptions(), "train")
    assert infer_taxonomy(examples).ids == ("Men", "Men > Boots", "Men > Hats/Caps", "Men > Shoes")
