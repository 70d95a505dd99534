"""The snippets of the README and the docs run. A tiny encoder stands in for the default one.

A stored export stands in for a new one, which takes many seconds to make and has tests of its own.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from openpyxl import Workbook
from support import CHECKOUT, ticket_rows

from modeling_hidec import train
from modeling_hidec.cli import main
from modeling_hidec.data.examples import infer_taxonomy, read_examples
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.storage import export
from modeling_hidec.training import language, run, settings

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
OTHER_PAGES = [CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("[be]*/**/README.md"))]
STORED_EXPORT = CHECKOUT / "tests/released/export-3-77ff294/hidec"
TICKETS = CHECKOUT / "examples" / "tickets.csv"


def snippets(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


WITH_SNIPPETS = [page for page in PAGES if snippets(page) and page.name != "tutorial.md"]  # That has its own test.


@pytest.fixture(scope="module")
def users_files(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    shutil.copytree(CHECKOUT / "examples", folder / "examples")
    taxonomy, book = infer_taxonomy(read_examples(TICKETS, ReadOptions(), "train")), Workbook()
    taxonomy.save(folder / "categories.txt", path_lines=True)
    (folder / "categories-new.txt").write_text((folder / "categories.txt").read_text() + "Billing > Vouchers\n")
    for row in [["Level 1", "Level 2", "Level 3"], *map(taxonomy.path, range(len(taxonomy)))]:
        book.active.append(row)
    book.save(folder / "categories.xlsx")
    lines = [f"{row['text']} parcel {n},Billing > Refund\n" for n, row in enumerate(ticket_rows(900)) if n % 6 == 1]
    (folder / "tickets-unseen.csv").write_text("text,label\n" + "".join(lines))
    rows = [{"text": row["text"], "label": "Billing > Refund"} for row in ticket_rows(30)]
    train(rows, folder / "out", taxonomy=taxonomy, encoder=encoder, epochs=0, quiet=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_SNIPPETS, ids=lambda page: page.name)
def test_the_snippets_run(page, users_files, encoder, tmp_path, monkeypatch, capsys):
    """A command with a placeholder, or one that pushes, only has its flags checked."""
    skipped = shutil.ignore_patterns("out") if page.name == "README.md" else None
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "user", ignore=skipped))
    for module in (settings, language, run):
        monkeypatch.setattr(module, "DEFAULT_ENCODER", encoder)
    monkeypatch.setattr(export, "export_onnx", lambda output, **options: shutil.copytree(STORED_EXPORT, output))
    names = {}
    for kind, code in snippets(page):
        if kind == "python":
            exec(code, names)
            continue
        for command in re.findall(r"^hidec (.*(?:\n +.*)*)", code, re.MULTILINE):
            words = shlex.split(command, comments=True)
            with pytest.raises(SystemExit):
                main([words[0], "--help"])
            assert set(re.findall(r"--[a-z][\w-]+", command)) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))
            if not any(re.fullmatch(r"[A-Z]{3,}|\[.*|owner/name", word) for word in words):
                assert main(words) == 0, command


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES], ids=lambda page: page.relative_to(CHECKOUT).as_posix())
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = Path(page.parent, file) if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings]
