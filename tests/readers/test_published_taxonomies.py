"""Taxonomies in the shapes that offices, libraries and annotation tools publish, and refusals whose advice works."""

import json
import re
import shlex

import pytest
from input_files import paths_of, read_taxonomy, write, write_workbook
from taxonomy_forms import SKOS

from constrained_generation import Taxonomy
from modeling_hidec.cli import main

TREE = ["Bikes", "Bikes/Parts", "Bikes/Parts/Bells", "Tents"]
URI = "http://example.org/s/"
THING = "http://www.w3.org/2002/07/owl#Thing"
OWL = (
    "@prefix owl: <http://www.w3.org/2002/07/owl#> .\n@prefix : <http://example.org/> .\n"
    "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .\n"
)

# (The content, the id of Bells)
SHAPES = {
    "stairs": ("Section,Division,Group,Activity\nA,,,Bikes\n,01,,Parts\n,,01.1,Bells\nB,,,Tents\n", "01.1"),
    "stairs that repeat the codes above": (
        "Top;Middle;Low;Wording\nA;;;Bikes\nA;01;;Parts\nA;01;01.1;Bells\nB;;;Tents\n",
        "01.1",
    ),
    "stairs that count from 1 on each level": ("a,b,c,Title\n1,,,Bikes\n,1,,Parts\n,,1,Bells\n2,,,Tents\n", "1.1.1"),
    "stairs without a header": ("A,,,Bikes\n,01,,Parts\n,,01.1,Bells\nB,,,Tents\n", "01.1"),
    "stairs with a title and a note": (
        "Edition 3,,,\nMajor,Minor,Detailed,\n11-0000,,,Bikes\n,11-1000,,Parts\n,,11-1011,Bells\n13-0000,,,Tents\n"
        "Source: the office,,,\n",
        "11-1011",
    ),
    "stairs with a heading and an unused level": (
        "Top,Unused,Middle,Low,Wording\nPart one,,,,\nA,,,,Bikes\n,,01,,Parts\n,,,01.1,Bells\nB,,,,Tents\n",
        "01.1",
    ),
    "stairs beside ids": (
        "URI,QCode,Level1/Code,Level2/Code,Level3/Code,Level4/Code,Name (de),Name (en-GB)\n"
        f"{URI}1,t:1,t:1,,,,Räder,Bikes\n{URI}2,t:2,,t:2,,,Teile,Parts\n"
        f"{URI}3,t:3,,,t:3,,Klingeln,Bells\n{URI}4,t:4,t:4,,,,Zelte,Tents\n",
        URI + "3",
    ),
    "pairs of URI and term": (
        "Level 0 URI,Level 0 term,Level 1 URI,Level 1 term,Level 2 URI,Level 2 term,Description,"
        "Level 0 code,Level 1 code,Level 2 code\n"
        f"{URI}1,Bikes,,,,,On wheels,B,,\n{URI}1,Bikes,{URI}2,Parts,,,To fit,B,B1,\n"
        f"{URI}1,Bikes,{URI}2,Parts,{URI}3,Bells,To ring,B,B1,B1.1\n{URI}4,Tents,,,,,To sleep in,T,,\n",
        URI + "3",
    ),
    "pairs under any noun": (
        "Segment,Segment Title,Family,Family Title,Brick Code,Brick Title\n1,Bikes,12,Parts,123,Bells\n2,Tents,,,,\n",
        "123",
    ),
    "X with Sub-X": ("Aisle,Sub-aisle,Sub-sub-aisle\nBikes,Parts,Bells\nTents,,\n", "Bikes > Parts > Bells"),
    "wildcards": ("code,text\n10-XX,Bikes\n10Axx,Parts\n10A05,Bells\n20-XX,Tents\n", "10A05"),
    "an ontology's table": (
        f"Class ID,Preferred Label,Obsolete,Old parent,Parents\n{URI}1,Bikes,false,,{THING}\n"
        f"{URI}2,Parts,false,{URI}4,{URI}1\n{URI}3,Bells,false,,{URI}2|{URI}5\n{URI}4,Tents,false,,{THING}\n"
        f"{URI}5,Horns,true,{URI}1,\n",
        URI + "3",
    ),
    "annif with notations": (
        f"<{URI}a>\tBikes\t1\n<{URI}b>\tParts\t1.1\n<{URI}c>\tBells\t1.1.1\n<{URI}d>\tTents\t2\n",
        URI + "c",
    ),
    "iso 25964": (
        SKOS + "@prefix iso: <http://purl.org/iso25964/skos-thes#> .\n"
        ':1 skos:prefLabel "Bikes" ; iso:narrowerPartitive :2 .\n:2 skos:prefLabel "Parts" .\n'
        ':3 skos:prefLabel "Bells" ; iso:broaderGeneric :2 .\n:4 a skos:Concept ; skos:prefLabel "Tents" .\n',
        "http://example.org/3",
    ),
    "owl": (
        OWL + ":Bikes a owl:Class ; rdfs:subClassOf owl:Thing .\n:Tents a rdfs:Class .\n"
        ':2 a owl:Class ; rdfs:label "Parts"@en ; rdfs:subClassOf :Bikes, [ a owl:Restriction ] .\n'
        ":old a owl:Class ; owl:deprecated true ; rdfs:subClassOf :2 .\n"
        ':3 rdfs:label "Bells" ; rdfs:subClassOf :old .\n',
        "http://example.org/3",
    ),
    "label studio's configuration": (
        '<View>\n<Choices name="mood"><Choice value="calm"/></Choices>\n<Taxonomy name="shelf">\n'
        '<Choice value="Bikes"><Choice value="Parts"><Choice value="Bells"/></Choice></Choice>\n'
        '<Choice value="Tents"/></Taxonomy></View>\n',
        "Bikes > Parts > Bells",
    ),
    "label studio's items": (
        '{"items": [{"value": "Bikes", "children": [{"value": "Parts", "children": [{"value": "Bells"}]}]}, '
        '{"value": "Tents"}]}',
        "Bikes > Parts > Bells",
    ),
    "a title above a single column": ("Our shelves\nPath\nBikes > Parts > Bells\nTents\n", "Bikes > Parts > Bells"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_tree_with_its_ids(tmp_path, shape):
    content, bells = SHAPES[shape]
    taxonomy, _ = read_taxonomy(write(tmp_path, content))
    assert paths_of(taxonomy) == TREE
    assert taxonomy.ids[taxonomy.names.index("Bells")] == bells


def test_a_sheets_names_may_have_no_header(tmp_path):
    rows = [["Major", "Minor"], ["11-0", None, "Bikes"], [None, "11-1", "Bells"], ["12-0", None, "Tents"]]
    taxonomy, _ = read_taxonomy(write_workbook(tmp_path / "a.xlsx", Codes=rows))
    assert paths_of(taxonomy) == ["Bikes", "Bikes/Bells", "Tents"]


def test_codes_beside_uris_aliases_and_valued_definitions_are_kept(tmp_path):
    for shape, code in [("stairs beside ids", "t:3"), ("pairs of URI and term", "B1.1")]:
        assert read_taxonomy(write(tmp_path, SHAPES[shape][0]))[0].codes[2] == (code,)
    choices, _ = read_taxonomy(write(tmp_path, '<Taxonomy name="t"><Choice value="A" alias="a1" hint="H"/></Taxonomy>'))
    assert (choices.codes, choices.descriptions) == ((("a1",),), ("H",))
    value = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#value>"
    content = SKOS + f':a a skos:Concept ; skos:prefLabel "A" ; skos:definition :d .\n:d {value} "Said so"@en .\n'
    assert read_taxonomy(write(tmp_path, content))[0].descriptions == ("Said so",)


@pytest.mark.parametrize(
    ("content", "paths"),
    [
        (f"<{URI}1>\ta bell\n<{URI}12>\ttents\n", ["a bell", "tents"]),
        (f"uri,notation,label_en\n{URI}p1,,bells\n{URI}p12,,tents\n", ["bells", "tents"]),
        ("code,text\n10-XX,A\n10-01,B\n10-11,C\n10Axx,D\n", ["A", "A/B", "A/C", "A/D"]),
        ('{"Wear": {"children": ["Bibs"], "men": []}}', ["Wear", "Wear/children", "Wear/children/Bibs", "Wear/men"]),
        ("Books:\n  Title: What it is called\n  Author: Who wrote it\n", ["Books", "Books/Author", "Books/Title"]),
        ("Books:\n  - Name: What it is called\n  - Author\n", ["Books", "Books/Author", "Books/Name"]),
        ('{"Name": "A", "Children": [{"Name": "B"}]}', ["A", "A/B"]),
        ("A: {Description: x}\nB: {Description: y}\n", ["A", "B"]),
        ("parent,child\nNA,Peru\nEU,Spain\n", ["EU", "EU/Spain", "NA", "NA/Peru"]),
        ("parent,child\nNA,EU\nEU,Spain\n", ["EU", "EU/Spain"]),
        ("Level 1,Level 2,Description\nUS,,A country\nUS,CA,A state\n", ["US", "US/CA"]),
        (f"uri,label,broaderUri,broaderLabel\n{URI}2,B,{URI}1,A\n", ["A", "A/B"]),
        ("<none>\nOther\n", ["<none>", "Other"]),
        ("a: &x {name: A}\nb: {<<: *x, name: !thing B}\n", ["A", "B"]),
    ],
)
def test_no_name_is_lost_or_misplaced(tmp_path, content, paths):
    assert paths_of(read_taxonomy(write(tmp_path, content))[0]) == paths


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("id,name,parent,colour,empty\n1,A,,red,\n", "columns are left out of the taxonomy: 'colour'."),
        ('{"name": "A", "size": 2, "children": ["B"]}', "keys are left out of the taxonomy: 'size'."),
        ('{"language": "English", "items": ["Cups"]}', "left out: 'language', 'items'."),
        (SHAPES["stairs with a title and a note"][0], "notes around the table are left out .*: line 7"),
        (SHAPES["an ontology's table"][0], "Obsolete rows.*: line 6"),
        (SHAPES["label studio's configuration"][0], "controls 'mood' are left out"),
    ],
)
def test_whatever_is_left_out_is_named(tmp_path, content, named):
    assert re.search(named, read_taxonomy(write(tmp_path, content))[1])


@pytest.mark.parametrize(
    ("content", "options", "paths"),
    [
        ('{"language": ["English"], "items": []}', {"keys": "names"}, ["items", "language", "language/English"]),
        ("k1:\n  Title: A\n", {"keys": "fields"}, ["A"]),
        ("a,b,c\nx,,A\n,y,B\n", {"code_column": "a,b", "name_column": "c"}, ["A", "A/B"]),
        ("a,b,c,d\n1,A,2,B\n", {"id_column": "a,c", "name_column": "b,d"}, ["A", "A/B"]),
        ("a,b\nA~B,red\n", {"name_column": "a", "path_separator": "~"}, ["A", "A/B"]),
        ("a,b\nA,red\nB,blue\n", {"name_column": "a"}, ["A", "B"]),
    ],
)
def test_flags_describe_a_layout_that_is_not_detected(tmp_path, content, options, paths):
    assert paths_of(read_taxonomy(write(tmp_path, content), **options)[0]) == paths


DEEP = "::".join("abcdefghijklmn")
# (The content, the numbers of nodes and of top-level nodes after each piece of advice in turn)
REFUSALS = {
    "names that are URIs": (f"{URI}1\t{URI}2\n{URI}2\t{URI}3\n", [(3, 1)]),
    "names that are markup": ("Bikes\n<b>Tents</b>\n", [(2, 2)]),
    "unknown XML": ("<shelves>\n<shelf/>\n</shelves>\n", [(3, 3)]),
    "a deep tree": (DEEP, [(1, 1), (14, 1)]),
    "two parent columns": (
        "id,name,parent a,parent b\n1,A,,\n2,B,1,\n3,C,2,1\n4,D,,1\n",
        [(4, 2), (4, 2), (4, 1)],
    ),
    "two runs of levels": ("Aisle,Sub-aisle,Fault,Sub-fault\nA,B,C,D\nA,E,F,G\n", [(3, 1), (4, 2)]),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", REFUSALS)
def test_following_a_refusals_advice_works(tmp_path, capsys, case):
    content, expected = REFUSALS[case]
    file = str(write(tmp_path, content))
    assert main(["taxonomy", file]) == 2
    found = []
    for command in re.findall(r"^ +hidec (taxonomy .*)", capsys.readouterr().err, re.MULTILINE):
        assert main([*shlex.split(command), "--json"]) == 0, command
        counts = json.loads(capsys.readouterr().out)
        found.append((counts["nodes"], counts["top_level"]))
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize("options", [{}, {"header": "id,parent,name"}, {"parent_column": "2", "header_row": 0}])
def test_a_table_needs_no_header(tmp_path, options):
    file = write(tmp_path, "1,,Food\n2,1,Tea\n3,1,Rice\n")
    assert paths_of(Taxonomy.from_file(file, **options)) == ["Food", "Food/Rice", "Food/Tea"]
