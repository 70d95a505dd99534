import pytest
from playwright.sync_api import expect
from support import random_model, ticket_rows, write_rows

from constrained_generation import Taxonomy
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec import evaluate, load
from modeling_hidec.cli import main
from modeling_hidec.tasks.evaluate.analysis import confused_siblings

MARKUP = "</script><b id=injected>$x</b><!--"
IN_TEXT = "</script $x <b id=injected"
"""Whole tags would be taken out of a text when it is read."""


@pytest.fixture
def show(browser):
    page, trouble = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
    yield lambda file: (page.goto(file.as_uri()), page)[1]
    assert not trouble


def test_confused_siblings_are_counted_by_hand():
    taxonomy = Taxonomy.from_paths(["A > B", "A > C", "D > E"])  # Nodes 0 to 4, and the root is 5.
    gold, predicted = (
        NodeSets.from_lists(rows).with_ancestors(taxonomy) for rows in ([[1], [1], [1], [2]], [[2], [2], [4], [2]])
    )
    assert confused_siblings(taxonomy, gold, predicted) == [[1, 2, 0, 2], [0, 3, 5, 1]]
    assert confused_siblings(taxonomy, gold, gold) == []


@pytest.mark.slow
def test_the_report_shows_scores_the_tree_and_a_mislabelled_row(trained, show, tmp_path):
    rows = [*ticket_rows(60, 3), {"text": "🙂 " + "kites wind string " * 12 + IN_TEXT, "labels": [["Toys", "Dolls"]]}]
    assert (
        main(
            [
                "evaluate",
                str(trained()),
                str(write_rows(tmp_path / "rows.jsonl", rows)),
                "--report",
                str(tmp_path / "r.html"),
            ]
        )
        == 0
    )
    page = show(tmp_path / "r.html")
    expect(page.locator("#headline b").first).to_have_text(
        f"{evaluate(trained(), rows, quiet=True)['exact_match']:.1f}"
    )
    expect(page.locator("#facts")).to_have_text("Modelhidec, with 6 nodesFilerows.jsonl, with 61 rowsOptionsnone")
    expect(page.locator("#sentences")).to_contain_text("among the first three")
    expect(page.locator("#automation")).to_contain_text("95%not promised")
    expect(page.locator("#against")).to_be_hidden()
    expect(page.locator("#levels tr")).to_have_count(3)
    expect(page.locator("#reliability circle").last).to_contain_text("nodes")
    expect(page.locator("#trade-off svg").last.locator("circle").first).to_have_text("Score 0.05")
    expect(page.locator("#confusions")).to_contain_text("DollsKitesToys1")
    expect(page.locator("#tree")).not_to_contain_text("Kites")
    page.locator("#tree summary", has_text="Toys").click()
    expect(page.locator("#tree")).to_contain_text("Kites")

    page.fill("#search", "kites toys")
    expect(page.locator("#matches")).to_contain_text("1 found")
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.querySelectorAll('section')].every(own => own.scrollWidth <= own.clientWidth)")

    mistake = page.locator("article", has_text="rows.jsonl, line 61")
    expect(mistake.locator(".text")).to_have_text(rows[-1]["text"])
    assert {"kites", "wind", "string"} & set(mistake.locator("mark").all_text_contents())
    assert page.locator("#injected").count() == 0 and str(tmp_path) not in (tmp_path / "r.html").read_text()


@pytest.mark.slow
def test_47000_nodes_stay_usable_and_names_stay_text(show, tmp_path):
    taxonomy = Taxonomy.from_paths([[MARKUP, "x"], *([f"group {n // 2000}", f"leaf {n}"] for n in range(47_000))])
    evaluate(random_model(taxonomy, single_path=True), [{"text": "kites", "label": "x"}], report=tmp_path / "r.html")
    page = show(tmp_path / "r.html")
    expect(page.locator("#tree summary").first).to_contain_text(MARKUP)
    page.locator("#tree summary", has_text="group 7").click()
    page.get_by_text("Show more (1,800 left)").click()
    expect(page.locator("#tree .leaf")).to_have_count(400)
    page.fill("#search", "LEAF 46999")
    expect(page.locator("#matches")).to_contain_text("group 23 > leaf 46999")
    page.fill("#search", "leaf")
    expect(page.locator("#matches")).to_contain_text("47,000 found")
    assert page.locator("*").count() < 5000 and page.locator("#injected").count() == 0


@pytest.mark.slow
def test_the_report_names_its_options_and_shows_a_comparison_as_text(trained, show, tmp_path):
    rows = [{**row, "text": row["text"] + 12 * " the" + IN_TEXT} for row in ticket_rows(12, 3)]
    other = random_model(load(trained()).taxonomy, single_path=True)
    scores = evaluate(trained(), rows, against=other, min_score=0.3, report=tmp_path / "r.html", quiet=True)
    page = show(tmp_path / "r.html")
    expect(page.locator("#facts")).to_contain_text("--min-score 0.3")
    expect(page.locator("#sentences")).to_contain_text("may give a broader label, or none")
    expect(page.locator("#better tr")).to_have_count(1 + len(scores["against"]["better"]))
    expect(page.locator("#better")).to_contain_text(scores["against"]["better"][0]["text"])
    assert page.locator("#injected").count() == 0
