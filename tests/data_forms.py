"""Three labelled rows, written in every form that is read, and a way to read rows as training does."""

import json

from constrained_generation import Taxonomy
from modeling_hidec.core.text import readable
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.progress import Progress

SHOP = Taxonomy(
    ["1", "01", "1.10", "w", "ws", "wh", "mb"],
    ["Men", "Shoes", "Café, hats", "Women", "Shoes", "Heels", "Boots"],
    [[], [0], [0], [], [3], [4], [1]],
    codes=[[], [], [], [], [], ["H-7"], []],
    synonyms=[[], [], [], [], [], [], ["Wellies"]],
)
ROWS = [("Très bon, really", ["Men/Café, hats"]), ("tall ones", ["Women/Shoes/Heels"]), ("for him", ["Men"])]
LABELS = ["Men > Café, hats", "Women > Shoes > Heels", "Men"]


def read(source, taxonomy=SHOP, **options):
    """(text, paths) for each row, as training reads it."""
    examples = read_examples(source, ReadOptions(**options), "train", taxonomy)
    taxonomy, [examples] = with_taxonomy([examples], taxonomy, Progress(quiet=True))
    rows = [sorted("/".join(taxonomy.path(node)) for node in row) for row in examples.resolve(taxonomy).to_lists()]
    return list(zip(map(readable, examples.texts), rows, strict=True))


def labels(cells, taxonomy=SHOP, **options):
    return [paths for _, paths in read([("a text", cell) for cell in cells], taxonomy, **options)]


def each_row(pattern, separator=" > "):
    return "".join(pattern.format(text, paths[0].replace("/", separator)) for text, paths in ROWS)


FORMS = {
    "csv": "text,label\n" + each_row('"{}","{}"\n'),
    "semicolons and capitals": "Label;TEXT;\n" + each_row("{1};{0};\n", ">"),
    "tabs and padding": "text \t labels\n" + each_row(" {} \t {} \n\t\n", "/"),
    "a title": "Tickets of May,\nExported by,the desk\n,\ntext,category\n" + each_row('"{}", "{}"\n'),
    "a hint for Excel": "sep=|\ntext|label\n" + each_row("{}|{}\n", " :: "),
    "unknown names": "Nr;Anfrage;Zuordnung\n" + each_row("7;{};{}\n"),
    "levels with unknown names": "text;Bereich;Gruppe;Art\n" + each_row("{};{};;\n", ";"),
    "levels": "description;Cat1;Cat2;Cat3\n" + each_row("{};{}\n", ";"),
    "json lines": each_row('{{"text": "{}", "labels": [["{}"]]}}\n', '", "'),
    "json": "[\n" + each_row('{{"text": "{}",\n"label": "{}"}},')[:-1] + "]\n",
    "json in a wrapper": '{"version": 1, "data": [' + each_row('{{"body": "{}", "path": "{}"}},')[:-1] + "]}\n",
    "json columns": json.dumps({"text": [text for text, _ in ROWS], "label": LABELS}, ensure_ascii=False),
    "the papers' tokens": "".join(
        json.dumps({"token": text.split(), "label": paths[0].split("/")}, ensure_ascii=False) + "\n"
        for text, paths in ROWS
    ),
}
