"""Several sources as one table, and what a blank label means."""

import warnings

import pandas
import pytest
from data_forms import SHOP, read
from input_files import write

from constrained_generation import HidecError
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


def test_many_blank_labels_are_kept_with_a_warning_that_names_the_flag(tmp_path):
    file = write(tmp_path, HALF_LABELLED)
    with pytest.warns(UserWarning, match="2 of the 4 rows .* taught as belonging nowhere.* --blank-labels unlabelled"):
        kept = read(file)
    with warnings.catch_warnings(action="error"):
        assert read(file, blank_labels="no-label") == kept
        assert len(read([("a", "Men")] * 10 + [("b", "")])) == 11
    assert [paths for _, paths in kept] == [["Men"], [], ["Women"], []]


def test_unlabelled_rows_are_left_out_and_counted(tmp_path):
    options = ReadOptions(blank_labels="unlabelled")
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
