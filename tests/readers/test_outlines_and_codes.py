"""Code lists, outlines and documents whose levels show only in their look, and the doubts that they leave."""

import json

import pytest
from input_files import read_taxonomy, write, write_workbook

from constrained_generation import Taxonomy
from constrained_generation.files.readings import UnclearFileError
from constrained_generation.readers.codes import likely_rules, parents_by_code

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TREE = ["Bikes", "Bikes/Parts", "Bikes/Parts/Bells", "Bikes/Parts/Locks", "Bikes/Tools", "Tents", "Tents/Pegs"]
NAMES = [path.rpartition("/")[2] for path in TREE]


def paths(taxonomy):
    return sorted("/".join(taxonomy.path(node)) for node in range(len(taxonomy)))


def before_names(starts, header=""):
    """A line for each of the tree's names. `starts` has bars between what stands before them."""
    return header + "".join(f"{start}{name}\n" for start, name in zip(starts.split("|"), NAMES, strict=True))


def records(*rows, keys):
    return [dict(zip(keys.split(), row, strict=True)) for row in rows]


CODES = ["03", "031", "0311", "0312", "032", "04", "041"]
CODED = records(*zip(CODES, NAMES, strict=True), keys="id name")
FOOTNOTES = "\nNotes\n1,Parts for export are not counted here.\nn.e.c. = not elsewhere classified\n"
LEAVES = "Bikes,Parts,Bells\nBikes,Parts,Locks\nBikes,Tools,\nTents,Pegs,\n"

FILES = {
    "groups of digits": before_names("03 00 00 |03 11 00 |03 11 13 |03 11 16 |03 15 00 |04 00 00 |04 21 00 "),
    "ranges of whole numbers": before_names("BC1-999,|BC5-95,|BC8-20,|BC21-94,|BC100-600,|BD1-80,|BD10-41,"),
    "dashes for missing levels": before_names("1.-.-,|1.1.-,|1.1.1,|1.1.2,|1.10.-,|2.-.-,|2.1.-,", "Nr,Tekst\n"),
    "numbers that start again in three columns": before_names("A,,,|A,11,,|A,11,01,|A,11,02,|A,12,,|B,,,|B,11,,"),
    "a tariff whose heading shares a code": before_names(
        "8700000000,,|8714000000,,|8714100000,-,|8714200000,-,|8715000000,,|8800000000,,|8801000000,,",
        "Kode,Indryk,Tekst\n",
    ),
    "sections and subsections": before_names("A,|AA,|01,|02,|AB,|B,|07,", "Kode,Tekst\n"),
    "letters that look like Roman numbers": before_names("I,|II,|IIB,|IIC,|IK,|X,|XB,", "Code,Heading\n"),
    "a letter before each number": before_names("B 1 |B 11 |B 111 |B 112 |B 12 |C 2 |C 21 "),
    "dots as indents": before_names("|.. |.... |.... |.. ||.. "),
    "a drawn tree": before_names("|├── |│   ├── |│   └── |└── ||└── "),
    "dashes as indents": before_names("|-|--|--|-||-"),
    "numbers in a style for each level": before_names("I. |  A. |    1. |    2. |  B. |II. |  A. "),
    "codes before the names in a table": "Tekst,Antal\n" + "".join(map("{} {},5\n".format, CODES, NAMES)),
    "markdown with a paragraph": "# Bikes\nThe shop keeps this list.\n"
    "## Parts\n- Bells\n- Locks\n## Tools\n# Tents\n- Pegs",
    "a parent's code with its name": "code,name,parent\n10,Bikes,\n25,Parts,10 - Bikes\n71,Bells,25 - Parts\n"
    "44,Locks,25 - Parts\n52,Tools,10 - Bikes\n38,Tents,\n66,Pegs,38 - Tents\n",
    "parents without their prefix": "code,name,parent\nXA-B,Bikes,\nXA-P,Parts,B\nXA-E,Bells,P\nXA-L,Locks,P\n"
    "XA-T,Tools,B\nXB-B,Tents,\nXB-P,Pegs,B\n",
    "a word for a blank": before_names(
        "1,<none>,<none>,|<none>,11,<none>,|<none>,<none>,111,|<none>,<none>,112,|<none>,12,<none>,|2,<none>,<none>,"
        "|<none>,21,<none>,",
        "Del,Led,Nr,Tekst\n",
    ),
    "footnotes": "Level 1,Level 2,Level 3\n" + LEAVES + FOOTNOTES,
    "a title with its fields": "The list of goods\nVersion,3\n\n"
    + before_names(",|".join(CODES) + ",", "Kode,Tekst\n"),
    "paths written as lists": "id;path\n" + "".join(f"{n * 7};{path.split('/')}\n" for n, path in enumerate(TREE, 11)),
    "notes that hold colons": "Kode,Tekst,Note\n"
    + "".join(map('{0},{1},"Includes: {1} of any kind\nExcludes: toys"\n'.format, CODES, NAMES)),
    "a data frame's columns": json.dumps({"code": dict(enumerate(CODES)), "name": dict(enumerate(NAMES))}),
    "pairs of a code and a name": json.dumps(list(zip(CODES, NAMES, strict=True))),
    "a list of coded names": json.dumps(list(map("{} {}".format, CODES, NAMES))),
    "records sorted by level": json.dumps({n: [row for row in CODED if len(row["id"]) == n] for n in (2, 3, 4)}),
    "records' own fields under a key": json.dumps(
        [
            {"pk": number, "fields": {"name": name, "parent": parent}}
            for number, (name, parent) in enumerate(zip(NAMES, [None, 1, 2, 2, 1, None, 6], strict=True), 1)
        ]
    ),
    "other keys and new numbers on each level": json.dumps(
        [
            {
                "aisle_id": 1,
                "aisle_name": "Bikes",
                "shelves": [
                    {"shelf_id": 1, "shelf_name": "Parts", "bins": {"01": "Bells", "02": "Locks"}},
                    {"shelf_id": 2, "shelf_name": "Tools"},
                ],
            },
            {"aisle_id": 2, "aisle_name": "Tents", "shelves": [{"shelf_id": 1, "shelf_name": "Pegs"}]},
        ]
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_each_file_gives_the_tree_with_no_flag(tmp_path, kind):
    assert paths(Taxonomy.from_file(write(tmp_path, FILES[kind]))) == TREE


def test_headings_that_follow_one_another_are_levels(tmp_path):
    content = (
        "Kode,Tekst\n,Bikes\n,Parts\n71,Bells\n35,Locks\n,Tools\n52,Pumps\n96,Keys\n,Tents\n,Pegs\n44,Oak\n68,Tin\n"
    )
    found = paths(Taxonomy.from_file(write(tmp_path, content)))
    assert {"Bikes/Parts/Bells", "Bikes/Tools/Keys", "Tents/Pegs/Tin"} < set(found)


def test_a_heading_that_has_its_first_childs_code_leaves_it_to_the_child(tmp_path):
    content = "Kode,Tekst\n8714,Parts\n871410,- Noisy\n871410,-- Bells\n871420,-- Horns\n871490,- Other\n"
    taxonomy = Taxonomy.from_file(write(tmp_path, content))
    assert taxonomy.path(taxonomy.ids.index("871410")) == ["Parts", "Noisy", "Bells"]


def test_codes_give_levels_below_a_column_of_sections(tmp_path):
    rows = [
        f"{'AB'[top > 2]},{['Bikes', 'Tents'][top > 2]},0{top}{end},Item {top}{end}x\n"
        for top in range(1, 5)
        for end in ("", "1", "2")
    ]
    taxonomy = Taxonomy.from_file(write(tmp_path, "Del,Navn,Kode,Tekst\n" + "".join(rows)))
    assert taxonomy.path(taxonomy.ids.index("032")) == ["Tents", "Item 3x", "Item 32x"]


def test_serial_ids_at_the_top_level_imply_nothing(tmp_path):
    tops = [{"id": n, "name": f"Aisle {n}x", "children": [f"Item {n}x"]} for n in (1, 20, 50, 62, 105, 135, 154)]
    assert Taxonomy.from_file(write(tmp_path, json.dumps(tops))).depth == 2


def test_leaves_may_hold_their_ancestors(tmp_path):
    tops = records(("A", "Bikes"), ("B", "Tents"), keys="kod nazwa")
    leaves = records(
        ("31", "Bells", tops[0]), ("35", "Locks", tops[0]), ("52", "Pegs", tops[1]), keys="kod nazwa dzial"
    )
    assert "Bikes/Locks" in paths(Taxonomy.from_file(write(tmp_path, json.dumps(leaves))))


def test_rows_may_have_more_cells_than_the_header_has_names(tmp_path):
    rows = "".join(f"{top}{end},Item {top}{end}x,old\n" for top in range(11, 15) for end in ("", "1", "2"))
    assert Taxonomy.from_file(write(tmp_path, "code,name\n" + rows)).depth == 2


def test_settings_after_the_names_are_no_levels(tmp_path):
    rows = [f"{1000 + n * 37},Item {n}x,{['in', 'out'][n > 11]},kind_{n // 4}x\n" for n in range(24)]
    with pytest.raises(UnclearFileError) as refusal:
        Taxonomy.from_file(write(tmp_path, "code,name,way,kind\n" + "".join(rows)))
    assert refusal.value.readings[-1].result.startswith("a flat list of 24")


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("Bikes\nBells\nLocks\n\nTents\nPegs\nPoles\n", "Bikes/Bells"),
        ("Bikes:\nBells\nLocks\nTents:\nPegs\nPoles\n", "Bikes/Bells"),
        ("Bikes~Bells\nBikes~Locks\nTents~Pegs\n", "Bikes/Bells"),
        ("Bikes: Bells, Locks\nTents: Pegs, Poles\nMaps: Atlases, Globes\n", "Bikes/Bells"),
        ('[{"name": "Bikes", "goods": ["Bells", "Locks"]}, {"name": "Tents", "goods": ["Pegs"]}]', "Bikes/Bells"),
        ("Kode,Tekst\n71,BIKES\n35,Bells\n52,Locks\n96,Pumps\n44,TENTS\n68,Pegs\n27,Poles\n", "BIKES/Bells"),
    ],
)
def test_what_may_be_a_level_is_offered_beside_the_flat_list(tmp_path, content, first):
    file = write(tmp_path, content)
    with pytest.raises(UnclearFileError) as refusal:
        Taxonomy.from_file(file)
    nested, *_, flat = (Taxonomy.from_file(file, **reading.options) for reading in refusal.value.readings)
    assert first in paths(nested) and flat.depth == 1


def test_a_short_first_line_above_codes_may_be_a_title_or_a_label(tmp_path):
    lines = "71 Bells\n35 Locks\n52 Pumps\n"
    with pytest.raises(UnclearFileError, match="may be a title") as refusal:
        Taxonomy.from_file(write(tmp_path, "Bikes\n" + lines))
    assert [len(Taxonomy.from_file(tmp_path / "file", **each.options)) for each in refusal.value.readings] == [3, 4]
    assert len(Taxonomy.from_file(write(tmp_path, "The list of goods\n" + lines))) == 3


def test_sheets_with_one_header_are_offered_as_one_table(tmp_path):
    sheets = {
        f"L{n}": [["Kode", "Tekst"], *(list(row.values()) for row in CODED if len(row["id"]) == n)] for n in (2, 3, 4)
    }
    file = write_workbook(tmp_path / "a.xlsx", **sheets)
    with pytest.raises(UnclearFileError) as refusal:
        Taxonomy.from_file(file)
    assert paths(Taxonomy.from_file(file, **refusal.value.readings[1].options)) == TREE


def test_notes_that_are_left_out_are_named(tmp_path):
    assert "line 7, line 8, line 9" in read_taxonomy(write(tmp_path, FILES["footnotes"]))[1]
    assert "line 2" in read_taxonomy(write(tmp_path, FILES["markdown with a paragraph"]))[1]


@pytest.mark.parametrize(
    ("codes", "links"),
    [
        ("100000 101000 101001 101010 101011 101100 110000 111000", {"101011": "101000", "101100": "100000"}),
        ("1000 1010 1100 1110 2000 2100", {"1010": "1000", "1110": "1100"}),
        ("030000 031000 031100 031113 031116 032000 040000 041000", {"031100": "031000", "031116": "031100"}),
        ("001-139 001-009 001 001.1 010-018 010", {"001-009": "001-139", "001": "001-009", "010": "010-018"}),
        (" ".join(f"{n:02}{end}" for n in range(1, 98) for end in ("00", "01")), {"1101": "1100", "1100": None}),
    ],
    ids=["pairs", "a skipped level", "levels of one and two digits", "ranges that start at a code", "97 chapters"],
)
def test_the_codes_themselves_show_where_their_levels_end(codes, links):
    parents = parents_by_code(dict.fromkeys(codes.split()), "prefix")
    assert {code: parents.get(code) for code in links} == links


def test_a_few_round_numbers_in_a_flat_list_imply_nothing():
    assert not likely_rules(dict.fromkeys(f"{n * 52 % 900:03}" for n in range(1, 100)))
