"""Names that only look like codes, headings or blanks stay names. Totals, footers and row numbers are none."""

import json

import pytest
from input_files import read_taxonomy, write

from constrained_generation import HidecError, Taxonomy
from constrained_generation.files.table import TableOptions, text_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TREE = ["Bikes", "Bikes/Bells", "Bikes/Locks", "Tents", "Tents/Pegs"]
LEVELS = "Level 1,Level 2\nBikes,Bells\nBikes,Locks\nTents,Pegs\n"


def paths(tmp_path, content):
    taxonomy = Taxonomy.from_file(write(tmp_path, content))
    return sorted("/".join(taxonomy.path(node)) for node in range(len(taxonomy)))


@pytest.mark.parametrize(
    "names",
    [
        "0.5 litre bottles|1 litre cartons|1.5 litre bottles|2 litre jugs|Kegs",
        "2019 Annual report|2020 Budget|2021 Audit|Archive|Other",
        "1920s Jazz|1950s Rock|1970s Disco",
        "Printers|3D Printers|4K Monitors|5G Routers|Cables|MP3 Players",
        "TV Stands|PC Games|3D Glasses|DJ Equipment",
        "HR|Finance|Legal|Marketing|IT|Sales|Support",
        "S2|S20|S21|S3|A5|A52|A53",
        "AAA|AA|A|BBB|BB|B",
        "Class 1: Explosives|Class 2: Gases|Class 3: Liquids",
        "Under $10|From $10 to $50|Over $50",
        "sales@shop.example|help@shop.example|jobs@shop.example",
    ],
)
def test_a_flat_list_keeps_its_names_in_any_form(tmp_path, names):
    names = names.split("|")
    table = "id,name\n" + "".join(f"{number},{name}\n" for number, name in enumerate(names, 1))
    for content in ("\n".join(names), json.dumps(names), table):
        assert paths(tmp_path, content) == sorted(names), content


def test_an_outlines_names_may_start_with_numbers(tmp_path):
    content = "Screens\n  4K Sets\n  32 Inch\nPaper\n  A4 Sheets\n  A3 Card\n"
    assert {"Screens/4K Sets", "Paper/A3 Card"} < set(paths(tmp_path, content))


def test_long_lists_of_codes_give_levels(tmp_path):
    bare = "".join(f"K{top}{end}\n" for top in range(11, 51, 2) for end in ("", "1", "4"))
    assert "K13/K134" in paths(tmp_path, bare)
    titled = "".join(f"Group {n}: Aisle {n}x\nClass {n}1: Shelf {n}x\nClass {n}2: Bin {n}x\n" for n in range(1, 6))
    assert "Aisle 2x/Bin 2x" in paths(tmp_path, titled)


@pytest.mark.parametrize(
    "content",
    [
        "Level 1,Level 2,Level 3\nBikes,Bells,None\nBikes,Locks,None\nTents,Pegs,None\n",
        "Level 1,Level 2,Sum\nBikes,Bells,3\n,Locks,4\nBikes Total,,7\nTents,Pegs,1\nTents Total,,1\nGrand Total,,8\n",
        '"Level 1","Level 2"\n"1","Bikes","Bells"\n"2","Bikes","Locks"\n"3","Tents","Pegs"\n',
        LEVELS + "\nSource: the shop, 2021, table 4\n",
    ],
    ids=["None for a blank", "a pivot table", "R's short header", "a footer with commas"],
)
def test_what_programs_add_to_a_table_is_no_label(tmp_path, content):
    assert paths(tmp_path, content) == TREE


def test_none_and_total_may_be_labels(tmp_path):
    found = paths(tmp_path, LEVELS + "Bikes,None\nTents,None\nTotal Care,\n")
    assert found == sorted([*TREE, "Bikes/None", "Tents/None", "Total Care"])


def test_totals_that_are_left_out_are_named(tmp_path):
    assert "line 5, line 6" in read_taxonomy(write(tmp_path, LEVELS + "Bikes Total,\nTents Total,\n"))[1]


def test_a_printed_thesaurus_is_refused(tmp_path):
    with pytest.raises(HidecError, match="thesaurus"):
        paths(tmp_path, "Bikes\n  NT Bells\n  NT Locks\nBells\n  BT Bikes\nLocks\n  BT Bikes\n")


def test_paths_under_the_header_description_are_offered(tmp_path):
    file = write(tmp_path, "Code,Description\nB71,Bikes / Bells\nB35,Bikes / Locks\nT52,Tents / Pegs\n")
    with pytest.raises(HidecError, match="5 labels in 2 levels"):
        Taxonomy.from_file(file)


def rows_of(content):
    table = text_table(content.splitlines(keepends=True), TableOptions(), {"text", "label", "id"}.__contains__)
    return [cells for _, cells in table.rows(least_cells=2)], list(table.broken.problems)


@pytest.mark.parametrize(("footer", "lines"), [("(2 rows)\n", [4]), ("\nExported on Monday\nBy Ada, Bo, Cy\n", [5, 6])])
def test_any_tables_footer_is_left_out_and_listed(footer, lines):
    assert rows_of("text,label\nRing,Bells\nKey,Locks\n" + footer) == ([["Ring", "Bells"], ["Key", "Locks"]], lines)


@pytest.mark.parametrize(
    "content",
    [
        "text,label\nRing,Bells\n\nA key\nOak,Pegs\n",
        'text,label\n"Two\nlines",Bells\ncut sh',
        "text,label\nRing, loud,Bells\nKey, long,Locks\nOak, old,Pegs\n",
        "id,label\n1,Bells,old\n2,Locks,new\n3,Pegs,old\n",
    ],
    ids=["rows follow", "cut short", "stray commas", "the last name is missing"],
)
def test_a_broken_row_is_neither_a_footer_nor_numbered_by_r(content):
    with pytest.raises(HidecError, match="but the header names 2"):
        rows_of(content)
