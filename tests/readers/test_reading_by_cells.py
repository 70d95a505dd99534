"""Tables whose headers say nothing: what is read, what is refused, and what the user is told."""

import re
import shlex

import openpyxl
import pytest
from input_files import paths_of, read_taxonomy, write, write_workbook
from openpyxl.styles import Alignment

from constrained_generation import HidecError, Taxonomy
from constrained_generation.files.readings import UnclearFileError
from constrained_generation.readers import codes, read_and_explain
from modeling_hidec.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# (The rows, each node's id and the id of its parent)
LAYOUTS = {
    "a name before codes that are filled with na": (
        "Tekst,Afsnit,Del,Led\nBIKES,A,na,na\nParts,A,03,na\nBells,A,03,031\nChains,A,03,032\nTENTS,B,na,na\n",
        {"A": "", "03": "A", "031": "03", "032": "03", "B": ""},
    ),
    "codes that are filled with zeros": (
        "大,中,小,名\nA,00,000,Bikes\nA,03,000,Parts\nA,03,031,Bells\nA,03,032,Chains\nB,00,000,Tents\n",
        {"A": "", "03": "A", "031": "03", "032": "03", "B": ""},
    ),
    "leaves with their ancestors' codes": (
        "Del,Led,Nr,Tekst\nA,03,031,Bells\nA,03,032,Chains\nA,04,041,Pumps\nB,07,071,Pegs\n",
        {"A": "", "03": "A", "031": "03", "032": "03", "04": "A", "041": "04", "B": "", "07": "B", "071": "07"},
    ),
    "pairs that step to the right": (
        "Del,,\n,Led,\n4,Bikes,\n,41,Bells\n,42,Chains\n5,Tents,\n,51,Pegs\n",
        {"4": "", "41": "4", "42": "4", "5": "", "51": "5"},
    ),
    "lost leading zeros": (
        "Kod,Nazwa\n1,Bikes\n11,Bells\n2,Tents\n21,Pegs\n10,Maps\n101,Atlases\n11,Boots\n111,Laces\n",
        {"01": "", "011": "01", "02": "", "021": "02", "10": "", "101": "10", "11": "", "111": "11"},
    ),
    "leaves that only seem to nest": (
        "kod,del,tekst\n1300,A,Bells\n1500,A,Chains\n1700,A,Pumps\n13000,D,Pegs\n15000,D,Poles\n26000,D,Ropes\n",
        {"A": "", "1300": "A", "1500": "A", "1700": "A", "D": "", "13000": "D", "15000": "D", "26000": "D"},
    ),
    "two digits a level after a dot": (
        'Kode,Tekst\n="04",Bikes\n="04.01",Parts\n="04.0101",Bells\n="05",Tents\n',
        {"04": "", "04.01": "04", "04.0101": "04.01", "05": ""},
    ),
    "check digits": (
        "Kode,Tekst\n40000000-3,Bikes\n40100000-4,Parts\n40110000-7,Bells\n41000000-9,Tents\n53000000-1,Maps\n",
        {"40000000-3": "", "40100000-4": "40000000-3", "40110000-7": "40100000-4", "41000000-9": "", "53000000-1": ""},
    ),
    "numbered spacers and titled sections": (
        "rang,kode,tekst\n1,,\n2,PARTIE A,Bikes\n3,,\n4,03,Parts\n5,03.1,Bells\n6,PARTIE B,Tents\n7,07,Pegs\n",
        {"PARTIE A": "", "03": "PARTIE A", "03.1": "03", "PARTIE B": "", "07": "PARTIE B"},
    ),
    "headings without codes": (
        "Kode,Navn\n,BIKES\n31,Bells\n32,Chains\n33,Pumps\n,TENTS\n51,Pegs\n52,Poles\n",
        {"BIKES": "", "31": "BIKES", "32": "BIKES", "33": "BIKES", "TENTS": "", "51": "TENTS", "52": "TENTS"},
    ),
    "a second header and a total": (
        "Kode,Navn\nKodo,Nomo\n03,Bikes\n031,Bells\n032,Chains\n04,Tents\n041,Pegs\nSumme,5\n",
        {"03": "", "031": "03", "032": "03", "04": "", "041": "04"},
    ),
    "a shop's hidden root": (
        "nr;über;platz;titel\n12;2;1;Bikes\n13;12;1;Bells\n14;12;2;Chains\n15;2;2;Tents\n16;15;1;Pegs\n",
        {"12": "", "13": "12", "14": "12", "15": "", "16": "15"},
    ),
    "columns that spaces line up": (
        "001 B10  0 Bikes  Bikes\n002 B101 1 Bells  Bells\n003 B102 1 Locks  Locks\n004 B20  0 Tents  Tents\n",
        {"B10": "", "B101": "B10", "B102": "B10", "B20": ""},
    ),
    "an outline with lettered sections": (
        "A Bikes\n  03 Parts\n    03.1 Bells\nB Tents\n  07 Pegs\n",
        {"A": "", "03": "A", "03.1": "03", "B": "", "07": "B"},
    ),
    "a quoted code and name in one cell": (
        'Category\n03 Bikes\n"03.1 Bells, horns"\n03.2 Chains\n04 Tents\n',
        {"03": "", "03.1": "03", "03.2": "03", "04": ""},
    ),
    "nested records with foreign keys": (
        '[{"kod": "X7", "nazwa": "Bikes", "dalej": [{"kod": "Q2", "nazwa": "Bells"}]}, {"kod": "R5", "nazwa": "Maps"}]',
        {"X7": "", "Q2": "X7", "R5": ""},
    ),
    "flat records with foreign keys, in a wrapper": (
        '{"className": "Goods", "wyniki": [{"kod": "71", "nazwa": "Bikes", "nad": "#"}, '
        '{"kod": "35", "nazwa": "Bells", "nad": "71"}, {"kod": "52", "nazwa": "Tents", "nad": "#"}]}',
        {"71": "", "35": "71", "52": ""},
    ),
    "a mapping from codes to names": (
        '{"03": "Bikes", "031": "Bells", "04": "Tents", "041": "Pegs"}',
        {"03": "", "031": "03", "04": "", "041": "04"},
    ),
    "children listed in a cell": (
        'Category,Subcategories\nBikes,"Bells, Chains"\nTents,Pegs\n',
        {"Bikes": "", "Tents": "", "Bikes > Bells": "Bikes", "Bikes > Chains": "Bikes", "Tents > Pegs": "Tents"},
    ),
    "a tariff's headings": (
        "Kode,Tekst\n87,Bikes\n87.14,Parts\n8714.10,Bells\n8714.20,Chains\n88,Tents\n",
        {"87": "", "87.14": "87", "8714.10": "87.14", "8714.20": "87.14", "88": ""},
    ),
    "numbering that runs on past 9": (
        "Kode,Tekst\n1,Bikes\n1.1,Bells\n1.9,Pumps\n1.10,Locks\n1.12,Chains\n",
        {"1": "", "1.1": "1", "1.9": "1", "1.10": "1", "1.12": "1"},
    ),
    "the path to each row's parent": (
        "Nr,Tekst,Sti\n70,Bells,Bikes > Parts\n35,Chains,Bikes > Parts\n52,Pegs,Tents > Parts\n",
        {"Bikes": "", "Bikes > Parts": "Bikes", "70": "Bikes > Parts", "35": "Bikes > Parts"}
        | {"Tents": "", "Tents > Parts": "Tents", "52": "Tents > Parts"},
    ),
    "a shop's addresses": (
        "Adresse,Titel\n/bikes,Our bikes\n/bikes/bells,Loud bells\n/tents,Our tents\n/tents/pegs,Steel pegs\n",
        {"/bikes": "", "/bikes/bells": "/bikes", "/tents": "", "/tents/pegs": "/tents"},
    ),
    "a graph's edges": ("source,target\nBikes,Parts\nParts,Bells\n", {"Parts": "Bikes", "Bells": "Parts", "Bikes": ""}),
    "rows of a table in JSON": (
        '[["code", "name", "parent"], ["7", "Bikes", ""], ["3", "Bells", "7"]]',
        {"7": "", "3": "7"},
    ),
    "steps to the right below a title, with no header": (
        ",List of goods\n,A,Bikes\n,,03,Parts\n,,,031,Bells\n,,04,Tools\n,B,Tents\n,,07,Pegs\n\n,© The office 2020\n",
        {"A": "", "03": "A", "031": "03", "04": "A", "B": "", "07": "B"},
    ),
    "a title and a header on each page": (
        "The whole list of goods,,\nDel,Led,Tekst\nA,,Bikes\n,03,Bells\n,04,Chains\n(continued),,\n"
        "The whole list of goods,,\nDel,Led,Tekst\n,05,Pumps\nB,,Tents\n,07,Pegs\n",
        {"A": "", "03": "A", "04": "A", "05": "A", "B": "", "07": "B"},
    ),
    "a header of two rows": (
        "代码,,,名称,说明\n门类,大类,中类,名称,说明\nA,,,车,\n,01,,零件,各种零件\n,,011,铃,\nB,,,帐篷,\n,02,,钉,\n",
        {"A": "", "01": "A", "011": "01", "B": "", "02": "B"},
    ),
    "hundreds that start at 000": (
        "000 Bikes\n010 Bells\n020 Chains\n100 Tents\n110 Pegs\n150 Poles\n",
        {"000": "", "010": "000", "020": "000", "100": "", "110": "100", "150": "100"},
    ),
    "sections beside the codes": (
        "A;;Bikes\nA;03;Parts\nA;03.1;Bells\nA;03.11;Horns\nA;03.2;Chains\nA;04;Tools\n"
        "B;;Tents\nB;07;Pegs\nB;07.1;Steel pegs\nB;07.2;Oak pegs\n",
        {"A": "", "03": "A", "03.1": "03", "03.11": "03.1", "03.2": "03", "04": "A"}
        | {"B": "", "07": "B", "07.1": "07", "07.2": "07"},
    ),
    "a line below the header": (
        "| Group | Item |\n|---|---|\n| Bikes | Bells |\n| Bikes | Chains |\n| Tents | Pegs |\n",
        {"Bikes": "", "Tents": "", "Bikes > Bells": "Bikes", "Bikes > Chains": "Bikes", "Tents > Pegs": "Tents"},
    ),
    "records below the number of their standard": (
        '{"9001": [{"code": "03", "name": "Bikes"}, {"code": "031", "name": "Bells"}]}',
        {"03": "", "031": "03"},
    ),
    "a footer beside a blank margin": (
        ",Level 1,Level 2\n,Bikes,Bells\n,Bikes,Chains\n,Tents,Pegs\n\n,Source: the shop's own list,\n",
        {"Bikes": "", "Tents": "", "Bikes > Bells": "Bikes", "Bikes > Chains": "Bikes", "Tents > Pegs": "Tents"},
    ),
    "a stray comma far below the first row": (
        "10-19,Bells,K1-A\n20-29,Chains,K1-B\n30-39,Pumps,K1-C\n40-49,Pegs, poles,K2-A\n"
        "50-59,Maps,K2-B\n60-69,Boots,K2-C\n70-79,Laces,K3-A\n",
        {f"{tens}0-{tens}9": "" for tens in range(1, 8)},
    ),
    "codes in single quotes beside names in double quotes": (
        "'Kode','Tekst'\n'1',\"Bikes, all\"\n'1.1',\"Bells, horns\"\n'1.2',\"Locks, keys\"\n'2',\"Tents, all\"\n",
        {"1": "", "1.1": "1", "1.2": "1", "2": ""},
    ),
    "an apostrophe within single quotes": (
        "Kode,Tekst\n" + "".join(f"'K{n * 7}','Item {n}'\n" for n in range(20, 80)) + "'K9','Men's bikes'\n",
        {f"K{n * 7}": "" for n in range(20, 80)} | {"K9": ""},
    ),
    "the id of each row's unit": (
        "code;description;unit_id\n4012;Bells;unit_pce\n5733;Chains;unit_pce\n6921;Pegs;unit_pce\n",
        {"4012": "", "5733": "", "6921": ""},
    ),
    "one digit and then two a level": (
        "Kode,Tekst\n1-00-00,Bikes\n1-01-00,Parts\n1-01-01,Bells\n1-02-00,Lamps\n1-10-00,Tools\n1-11-00,Bags\n"
        "1-11-01,Panniers\n2-00-00,Tents\n",
        {"1-00-00": "", "1-01-01": "1-01-00", "1-11-01": "1-11-00", "2-00-00": ""}
        | dict.fromkeys(["1-01-00", "1-02-00", "1-10-00", "1-11-00"], "1-00-00"),
    ),
    "data beside a note on it": (
        '{"readme": "From the shop", "data": {"Bikes": ["Bells"], "Tents": []}}',
        {"Bikes": "", "Bikes > Bells": "Bikes", "Tents": ""},
    ),
    "a tariff that indents only below its headings": (
        "Kode,Tekst\n87,BIKES\n8712,Bicycles\n,- Racing\n8712 10,-- Steel\n8712 20,-- Carbon\n8712 90,- Other\n"
        "8714,Parts\n,- Noisy\n8714 11,-- Bells\n8714 12,-- Horns\n",
        {"87": "", "8712": "87", "8712 > Racing": "8712", "8712 10": "8712 > Racing", "8712 20": "8712 > Racing"}
        | {"8712 90": "8712", "8714": "87", "8714 > Noisy": "8714", "8714 11": "8714 > Noisy"}
        | {"8714 12": "8714 > Noisy"},
    ),
    "row numbers": (
        "tekst,code\n" + "".join(f"Item {chr(97 + n)}x,{n}\n" for n in range(14)),
        {str(n): "" for n in range(14)},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_read_with_no_flag_and_again_with_the_options_that_spell_it_out(tmp_path, layout):
    content, expected = LAYOUTS[layout]
    file = write(tmp_path, content, "list.csv")
    taxonomy, reading = read_and_explain(file)
    parents = ["".join(taxonomy.ids[node] for node in own) for own in taxonomy.to_dict()["parents"]]
    assert dict(zip(taxonomy.ids, parents, strict=True)) == expected
    assert Taxonomy.from_file(file, **reading.options) == taxonomy


def test_a_few_names_that_pair_up_are_levels_and_a_blank_column_is_none(tmp_path):
    content = "Ala,Rad,Noto,Ero\nBikes,Road,,Bells\nBikes,Road,,Chains\nTents,Dome,,Pegs\n"
    assert Taxonomy.from_file(write(tmp_path, content)).path(2) == ["Bikes", "Road", "Bells"]


def test_translations_are_one_level(tmp_path):
    rows = "Räder,Bikes,Klingeln,Bells\nRäder,Bikes,Ketten,Chains\nZelte,Tents,Heringe,Pegs\n"
    file = write(tmp_path, "Rad DE,Rad EN,Ero DE,Ero EN\n" + rows)
    assert Taxonomy.from_file(file).names[:2] == ("Bikes", "Bells")
    assert Taxonomy.from_file(file, language="de").names[:2] == ("Räder", "Klingeln")


def test_a_sheets_indents_are_levels(tmp_path):
    file = write_workbook(
        tmp_path / "a.xlsx", Liste=[["Nr", "Tekst"], [70, "Bikes"], [35, "Bells"], [52, "Chains"], [9, "Tents"]]
    )
    book = openpyxl.load_workbook(file)
    for address in ("B3", "B4"):
        book.active[address].alignment = Alignment(indent=1)
    book.save(file)
    assert paths_of(Taxonomy.from_file(file)) == ["Bikes", "Bikes/Bells", "Bikes/Chains", "Tents"]


def test_a_sheet_that_is_part_of_the_largest_is_passed_over_but_another_taxonomy_is_not(tmp_path):
    rows = [["Kode", "Tekst"], ["03", "Bikes"], ["031", "Bells"], ["04", "Tents"], ["041", "Pegs"]]
    file = write_workbook(tmp_path / "a.xlsx", Tops=[rows[0], rows[1], rows[3]], All=rows)
    assert len(Taxonomy.from_file(file)) == 4
    file = write_workbook(tmp_path / "b.xlsx", Old=[rows[0], ["07", "Maps"], ["071", "Atlases"]], New=rows)
    with pytest.raises(UnclearFileError) as refusal:
        Taxonomy.from_file(file)
    assert [reading.options["sheet"] for reading in refusal.value.readings] == ["New", "Old,New", "Old"]


def test_an_error_cell_is_refused_only_in_a_column_that_is_used(tmp_path):
    rows = [["id", "name", "parent", "stock"], [1, "Bikes", None, "#N/A"], [2, "Bells", 1, 4]]
    assert len(Taxonomy.from_file(write_workbook(tmp_path / "a.xlsx", A=rows))) == 2
    rows[2][1] = "#REF!"
    with pytest.raises(HidecError, match="the cell B3 holds the error #REF!"):
        Taxonomy.from_file(write_workbook(tmp_path / "a.xlsx", A=rows))


BROKEN = 'id,name,parent\n1,Bikes,\n2,Bells,1\n3,Pegs,9\n4,Steel pegs,3\n5,Maps,,old,new\n6,"Ropes" red,1\n7,Tents,\n'


def test_broken_rows_and_those_below_them_are_skipped_on_request_and_listed(tmp_path):
    file = write(tmp_path, BROKEN)
    with pytest.raises(UnclearFileError) as refusal:
        Taxonomy.from_file(file)
    [reading] = refusal.value.readings
    taxonomy, warned = read_taxonomy(file, **reading.options)
    assert paths_of(taxonomy) == ["Bikes", "Bikes/Bells", "Tents"]
    assert "4 broken rows" in warned and re.findall(r"line (\d)", warned) == ["4", "5", "6", "7"]


def test_a_column_that_may_be_a_unit_or_a_level_is_not_guessed(tmp_path):
    file = write(tmp_path, "Nr,Tekst,Art\n71,Bells,box\n35,Ropes,metre\n52,Pegs,box\n96,Chains,metre\n")
    with pytest.raises(UnclearFileError) as refusal:
        Taxonomy.from_file(file)
    grouped, flat = (reading.result for reading in refusal.value.readings)
    assert grouped == "6 labels in 2 levels, such as box > Bells" and flat.startswith("a flat list of 4 labels")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("code,title\n" + "".join(f"A{n // 3:02}.{n % 3},Ill {n}x\n" for n in range(36)), "do not settle"),
        ("Code,Title,Code,Title\n1,Bikes,3,Maps\n11,Bells,31,Atlases\n2,Tents,4,Boots\n", "a second table"),
        ('{"id": "0", "top": {"leaves": [{"what": {"name": "Bikes"}}]}}', "hold further lists"),
    ],
    ids=["leaves that end in 0", "two tables side by side", "records under unknown keys"],
)
def test_no_level_is_made_up_and_no_labels_are_dropped(tmp_path, content, problem):
    with pytest.raises(UnclearFileError, match=problem):
        Taxonomy.from_file(write(tmp_path, content))


def test_a_long_list_is_judged_by_its_lowest_codes_and_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(codes, "_JUDGED_CODES", 12)
    rows = [f"{top}{end},Item {top}{end}x\n" for end in ("", ".1", ".1.4", ".2") for top in range(40, 10, -1)]
    taxonomy = Taxonomy.from_file(write(tmp_path, "Kode,Tekst\n" + "".join(rows)))
    assert (len(taxonomy), len(taxonomy.layers[0]), taxonomy.depth) == (120, 30, 3)


def test_a_doubtful_sign_in_a_column_of_paths_can_be_settled_either_way(tmp_path):
    file = write(tmp_path, "id,path\n70,Bikes > Bells\n35,Bikes > Locks\n52,Tents>Pegs\n")
    with pytest.raises(UnclearFileError) as refusal:
        Taxonomy.from_file(file)
    assert [reading.options["path_separator"] for reading in refusal.value.readings] == [">", " > "]


def test_a_slash_stays_in_a_name_where_every_other_parent_has_a_line(tmp_path):
    lines = [line for letter in "abcdefghijkl" for line in (f"Shelf {letter}", f"Shelf {letter}/Parts")]
    taxonomy = Taxonomy.from_file(write(tmp_path, "\n".join([*lines, "Shelf a/AC/DC motors"])))
    assert taxonomy.path(len(taxonomy) - 1) == ["Shelf a", "AC/DC motors"]


def test_a_list_under_each_header_is_offered(tmp_path):
    file = write(tmp_path, "Bikes,Tents\nBells,Pegs\nChains,Poles\n,Ropes\n")
    with pytest.raises(UnclearFileError) as refusal:
        Taxonomy.from_file(file)
    [options] = [each.options for each in refusal.value.readings if each.options.get("form") == "columns"]
    taxonomy = Taxonomy.from_file(file, **options)
    assert paths_of(taxonomy)[:4] == ["Bikes", "Bikes/Bells", "Bikes/Chains", "Tents"] and len(taxonomy) == 7


def test_the_command_says_how_it_read_the_file(tmp_path, capsys):
    file = write(tmp_path, "Our goods;\n\nKode;Tekst\n03;Bikes\n031;Bells\n04;Tents\n")
    assert main(["taxonomy", str(file)]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert said.startswith("The header is line 3, below a title. Each row is a label, named in 'Tekst'.")
    assert "031 is below 03" in said


def test_a_command_with_a_table_prints_the_taxonomys_own_flags(tmp_path, capsys):
    table = write(tmp_path, "text,label\nring it,Bells\npitch it,Tents\n", "rows.csv")
    assert main(["dataset", str(table), "--taxonomy", str(write(tmp_path, BROKEN, "my list.csv"))]) == 2
    command = capsys.readouterr().err.splitlines()[-1]
    assert command.endswith("--taxonomy-skip-broken-rows")
    assert main(shlex.split(command)[1:]) == 0


@pytest.mark.parametrize(
    "content",
    [
        "Class,Subclass,Caption\nA,,Bikes\nA,AC,Bells\nA,AE,Chains\nB,,Tents\nB,BC,Pegs\n",
        "Level1/Code,Level2/Code,Name\nshop:1000,,Bikes\n,shop:2001,Bells\n,shop:2002,Chains\n"
        "shop:1001,,Tents\n,shop:2003,Pegs\n",
        "Del,Led,Tekst,Brug\n1,,Bikes,\n,11,Bells,To ring\n,12,Chains,To pull\n2,,Tents,\n,21,Pegs,To hold\n",
        "Code,Noms complets,Noms abrégés en 4 caractères\n1,Bikes,Bike\n11,Bells,Bell\n12,Chains,Chai\n"
        "2,Tents,Tent\n21,Pegs,Pegs\n",
    ],
)
def test_codes_remarks_and_abbreviations_do_not_take_the_place_of_the_names(tmp_path, content):
    taxonomy = Taxonomy.from_file(write(tmp_path, content, "list.csv"))
    paths = ["/".join(taxonomy.path(node)) for node in range(len(taxonomy))]
    assert paths == ["Bikes", "Bikes/Bells", "Bikes/Chains", "Tents", "Tents/Pegs"]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("ages.txt", "0-3 weeks\n3-6 weeks\n6-12 weeks\n1-2 years\n2-4 years\n", {"0-3 weeks", "2-4 years"}),
        ("list.txt", "# Bikes\n- Bells\n- Chains\n# Tents\n- Pegs\n", {"Bikes/Bells", "Tents/Pegs"}),
        ("teams.csv", "Team,Queue\nIT,Laptops\nIT,Phones\nHR,Pay\nHR,Leave\nSales,Offers\nSales,Leads\n", {"HR/Pay"}),
        ("edges.tsv", "Root\tIT\tSales\nIT\tPC\tPhones\nSales\tOffers\tLeads\n", {"IT/PC", "Sales/Leads"}),
    ],
)
def test_acronyms_amounts_and_headings_are_labels(tmp_path, name, content, expected):
    taxonomy = Taxonomy.from_file(write(tmp_path, content, name))
    assert expected <= {"/".join(taxonomy.path(node)) for node in range(len(taxonomy))}
