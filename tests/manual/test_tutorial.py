"""The tutorial runs from start to end, and prints what it shows. A tiny encoder stands in for the default one."""

import re
import runpy
import shlex
import sys

import pytest
import support
from openpyxl import load_workbook

from modeling_hidec.cli import main
from modeling_hidec.training import language, run, settings

SHOP = support.CHECKOUT / "examples" / "shop.py"
BLOCKS = re.findall(r"```(sh|text)\n(.*?)```", (support.CHECKOUT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL)


def shape(line):
    """What does not depend on the encoder: a line of JSON's first keys, or a sentence's first words."""
    if line.startswith("{"):
        return re.findall(r'"(\w+)":', line)[:5]
    return re.sub(r"\d[\d,.]*", "0", line).split()[:7]


@pytest.mark.slow
@pytest.mark.usefixtures("encoder")  # It sets the precision of all trainings in this process.
def test_the_tutorial_ends_in_an_automated_file_that_keeps_its_promise(tmp_path, monkeypatch, capsys):
    shop = runpy.run_path(str(SHOP))
    products = shop["products"]()
    names = sorted(set(re.findall(r"\w+", str(shop["PRODUCTS"]))) - set(support.WORDS))
    others = sorted(set(re.findall(r"\w+", str(products))) - {*support.WORDS, *names})
    monkeypatch.setattr(support, "WORDS", support.WORDS + names + others)
    bert = support.tiny_bert()
    vectors = bert.embeddings.word_embeddings.weight.data
    vectors[-len(others) :] = 0  # As in a real one, sizes and colours say little,
    for products_of_one in shop["PRODUCTS"].values():  # and a category's products are alike.
        own = [support.WORDS.index(word) for word in re.findall(r"\w+", products_of_one)]
        vectors[own] += 2 * vectors[own].mean(0)
    bert.save_pretrained(tmp_path / "encoder")
    support.tiny_tokenizer().save_pretrained(tmp_path / "encoder")
    for module in (settings, language, run):
        monkeypatch.setattr(module, "DEFAULT_ENCODER", str(tmp_path / "encoder"))
    monkeypatch.chdir(tmp_path)

    printed = []
    for kind, block in BLOCKS:
        if kind == "text":
            assert all(shape(line) in printed for line in block.splitlines()), block
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            if program == "hidec":
                assert main(arguments) == 0, capsys.readouterr().err
            else:
                monkeypatch.setattr(sys, "argv", arguments)
                runpy.run_path(str(support.CHECKOUT / arguments[0]), run_name="__main__")
        printed = [shape(line) for stream in capsys.readouterr() for line in stream.splitlines()]

    header, *rows = load_workbook("answers.xlsx", read_only=True).active.values
    auto = [dict(zip(header, row, strict=True)) for row in rows if row[header.index("decision")] == "auto"]
    right = [row["predicted_label"] == products[int(row["sku"])][1] for row in auto]
    assert len(rows) == len(products) and len(auto) > len(rows) / 2 and sum(right) >= 0.95 * len(auto)
