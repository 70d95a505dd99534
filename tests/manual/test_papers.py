"""Each published run's configuration, on a tiny file in the form of its corpus."""

import json
import runpy
import tomllib

import pytest
from support import CHECKOUT, ticket_rows

from modeling_hidec import load

FOLDER = CHECKOUT / "examples" / "papers"
RUNS = tomllib.loads((FOLDER / "runs.toml").read_text())
ROWS = [
    (row["text"], [name for path in row["labels"] for name in path])
    for row in ticket_rows(12, 0, True)
    if row["labels"]
]
TREE = {"Billing": ["Refund"], "Toys": ["Dolls", "Kites"], "Gift cards": []}


def write_corpus(name, folder):
    if name == "bgc":
        topics = [
            "".join(f"<d{min(n, 1)}>{label}</d{min(n, 1)}>" for n, label in enumerate(labels)) for _, labels in ROWS
        ]
        books = [
            f'<book date="x">\n<title>A & B</title>\n<body>{text}</body>\n<topics>\n{own}\n</topics>\n</book>\n'
            for (text, _), own in zip(ROWS, topics, strict=True)
        ]
        for split in ("train", "dev", "test"):
            (folder / f"BlurbGenreCollection_EN_{split}.txt").write_text("".join(books))
        edges = [f"{parent}\t{child}" for parent, children in TREE.items() for child in children]
        (folder / "hierarchy.txt").write_text("\n".join([*edges, "Gift cards"]))
    elif name == "eurlex57k":
        parents = dict.fromkeys([*TREE, "Unused"]) | {child: parent for parent in TREE for child in TREE[parent]}
        ids = {label: str(100 + number) for number, label in enumerate(parents)}
        concepts = {ids[x]: {"label": x, "parents": [ids[parents[x]]] if parents[x] else []} for x in ids}
        (folder / "EURLEX57K.json").write_text(json.dumps(concepts))
        for split in ("train", "dev", "test"):
            (folder / split).mkdir()
            for number, (text, labels) in enumerate(ROWS):
                act = {"header": "the", "recitals": "a", "main_body": [text], "concepts": [ids[labels[-1]]]}
                (folder / split / f"{number}.json").write_text(json.dumps(act))
    else:
        keys = ("doc_token", "doc_label") if name == "wos" else ("token", "label")
        lines = [json.dumps(dict(zip(keys, (text.split(), labels), strict=True))) for text, labels in ROWS]
        for split in ("train", "val", "test"):
            (folder / f"{name}_{split}.json").write_text("\n".join(lines))
        lists = [["Root", *TREE], *([parent, *children] for parent, children in TREE.items() if children)]
        (folder / f"{name}.taxonomy").write_text("\n".join(map("\t".join, lists)))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_trains_with_the_papers_recipe_and_scores_its_test_split(
    name, encoder, t5, tmp_path, monkeypatch, capsys
):
    write_corpus(RUNS[name]["corpus"], tmp_path)
    monkeypatch.syspath_prepend(FOLDER)
    tiny = {"bert": ["--encoder", encoder], "bigru": []}.get(name.split("-")[1], ["--encoder", t5])
    main = runpy.run_path(str(FOLDER / "run.py"))["main"]
    assert main([name, str(tmp_path), "--output", str(tmp_path / "out"), "--epochs", "1", *tiny]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == len(ROWS)
    model = load(tmp_path / "out")
    assert (len(model.taxonomy), model.config.paper_rule, model.lexicon) == (6, True, None)
    assert model.config.model_type.endswith(name.split("-")[0])
