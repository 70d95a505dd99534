import io
import random
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing, contextmanager

import httpx2
import openpyxl
import pytest
from playwright.sync_api import expect
from serving_support import TIMEOUT, wait_until
from support import CHECKOUT, contents, distinct_rows, environment
from workbench_support import TAXONOMY, Clerk, as_csv, ids_of, workbench_on

from constrained_generation import HidecError
from modeling_hidec import load, workbench
from modeling_hidec.core.promise import THRESHOLDS
from modeling_hidec.data.examples import read_examples
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.tasks.workbench import app, browsing, learner
from modeling_hidec.tasks.workbench.labelling import in_line
from modeling_hidec.tasks.workbench.quality import forecast

RELEASED = CHECKOUT / "tests" / "released" / "workbench-1"


@pytest.fixture
def clerk(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr(learner, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(learner, "AHEAD", 2)
    random.seed(0)
    with workbench_on(tmp_path / "project", encoder) as clerk:
        yield clerk


def gold_of(count, multi_path=False):
    return {row["text"]: ids_of(row) for row in distinct_rows(count, 0, multi_path)}


def in_draw_order(clerk):
    return clerk.project.column("SELECT text FROM texts ORDER BY turn")


def sheet_of(clerk, tmp_path):
    """As `hidec train` reads it."""
    (tmp_path / "labels.xlsx").write_bytes(clerk.download("labels.xlsx"))
    examples = read_examples(tmp_path / "labels.xlsx", ReadOptions(), "train")
    drawn = [text for text, origin in zip(examples.texts, examples.origins, strict=True) if origin == "random"]
    return drawn, examples.unchecked


def test_the_road_ends_in_a_promise_that_holds_and_an_ordinary_checkpoint(clerk, tmp_path):
    gold = gold_of(400)
    clerk.start(gold)
    clerk.worker.catch_up()
    state = clerk.get("state")
    assert state["counts"]["open"] == 400 and not state["counts"]["unanswered"]
    assert sum(node["rows"] for node in clerk.get("spread")) == 400
    assert state["forecast"] == {"more": 78}
    assert clerk.get("next")["suggestions"][0]["words"]

    clerk.review(gold, 220)
    clerk.worker.catch_up()
    state = clerk.get("state")
    drawn, unchecked = sheet_of(clerk, tmp_path)
    labelled = set(clerk.project.column("SELECT text FROM texts WHERE state = 'checked'"))
    order = in_draw_order(clerk)
    assert len(drawn) == 110 and not unchecked and drawn == sorted(drawn, key=order.index)
    assert labelled.issuperset(order[: order.index(drawn[-1])])
    zipfile.ZipFile(io.BytesIO(clerk.download("model.zip"))).extractall(tmp_path / "model")
    model = load(tmp_path / "model")
    assert not model.has_learnt(drawn).any()
    assert model.automation_promise.evidence["rows"] == state["model"]["quality"]["rows"] == 110
    model.store("known_rows", None)
    answered = [[answer["id"] for answer in own] for own in model.predict(drawn)]
    assert state["model"]["quality"]["right"] == sum(
        own == gold[text] for own, text in zip(answered, drawn, strict=True)
    )

    rows = clerk.table("answers")
    assert [(row["id"], row["text"]) for row in rows] == [(str(n), text) for n, text in enumerate(gold, 100)]
    by_model = [row for row in rows if row["predicted_source"] == "model"]
    verdicts = model.assess([row["text"] for row in by_model], automate=0.9)
    assert all(own.decision == "auto" for row, own in zip(by_model, verdicts, strict=True) if row["decision"] == "auto")
    automated = [[row["predicted_id"]] == gold[row["text"]] for row in by_model if row["decision"] == "auto"]
    assert len(automated) == state["counts"]["automated"] and sum(automated) >= 0.9 * len(automated) > 0
    clerk.post("settings", precision=0.99)
    assert clerk.get("state")["counts"]["automated"] == 0

    row = clerk.get(f"texts/{clerk.get('next')['id']}")
    assert row["similar"] and all(other["is_labelled"] for other in row["similar"])

    # The rows that are left when the surest have been accepted may hold all the mistakes.
    clerk.post("settings", precision=0.9)
    for _ in range(3):
        surest = clerk.rows(status="automated", order="sure")[:45]
        clerk.post("bulk", texts={own["id"]: [own["labels"][0]["id"]] for own in surest})
    assert clerk.project.value("SELECT count(*) FROM texts WHERE state = 'open' AND level >= 0.9") > 0
    assert not clerk.get("state")["counts"]["automated"]
    assert not any(row["decision"] == "auto" for row in clerk.table("answers") if row["predicted_source"] == "model")


def test_bulk_labels_and_undo_cannot_get_round_a_random_row(clerk, tmp_path, monkeypatch):
    gold = gold_of(60)
    clerk.start(gold)
    pages = [clerk.post("rows", filter={}, start=start) for start in (0, 50)]
    assert [(own["texts"], len(own["shown"])) for own in pages] == [(60, 50), (60, 10)]
    monkeypatch.setattr(browsing, "MOST_SORTED", 1)
    assert clerk.post("rows", filter={}, start=50) == pages[1]

    clerk.review(gold, 3)
    on_screen = clerk.get("next")
    drawn, _ = sheet_of(clerk, tmp_path)
    clerk.post("undo", action=clerk.label(on_screen, None))
    assert clerk.post("bulk", filter={}, expected=60, labels=["Gift cards"]) == 60 - 3
    assert sheet_of(clerk, tmp_path)[0] == drawn
    row = clerk.get("next")
    assert row["id"] == on_screen["id"]
    action = clerk.label(row, gold[row["text"]])
    assert sheet_of(clerk, tmp_path) == ([*drawn, row["text"]], []) and clerk.get("next") is None
    clerk.post("undo", action=action)
    assert clerk.get("next")["id"] == row["id"]


def test_the_promise_rests_on_rows_like_those_that_have_no_label(clerk):
    """A shop's old products have labels, and say nothing of how the model fares with its new ones."""
    gold = gold_of(200)
    new = list(gold)[160:]
    cells = [(text, "" if text in new else (ids or ["no label"])[0]) for text, ids in gold.items()]
    cells += [("<p>a gnome</p>", "Gnomes")]
    clerk.bring("taxonomy", "taxonomy.txt", TAXONOMY)
    found = clerk.bring("table", "rows.csv", as_csv(["text", "label"], *cells).replace(",", ";"))
    assert "160 of them have labels" in found["summary"] and "Gnomes" in found["warnings"][0]
    clerk.post("start", with_labels=False)
    clerk.review(gold | {"a gnome": []}, 20)
    drawn = clerk.project.column("SELECT text FROM texts WHERE drawn_from")
    assert len(drawn) == 20 and set(drawn) <= {*new, "a gnome"} and clerk.project.get("gone") == 0

    # Of the 21 rows that are left, 10 are taken out by choice. The drawn rows stood for those too.
    clerk.post("bulk", texts={text: ["Toys"] for text in in_line(clerk.project, 11)[1:]})
    assert clerk.project.get("gone") == pytest.approx(sum(10 / rows for rows in range(22, 42)))
    clerk.project.set(model={"is_calibrated": False})
    answers = clerk.download("answers.csv").decode("utf-8-sig")
    assert answers.startswith("text;label;predicted_label;") and "\n<p>a gnome</p>;Gnomes;" in answers


def test_the_model_follows_the_very_first_labels_and_their_undoing(clerk):
    clerk.start(["kites", "my money", "hello"])
    kites, _, hello = clerk.rows()
    actions = []
    for row, labels in ((hello, []), (kites, ["Gift cards"])):
        actions.append(clerk.label(row, labels))
        clerk.worker.catch_up()
    assert clerk.worker.learner.model.predict(["kites"])[0][0]["id"] == "Gift cards"
    for action in reversed(actions):
        clerk.post("undo", action=action)
    clerk.worker.catch_up()
    assert clerk.rows()[0]["labels"][0]["id"] == "Toys > Kites" and not clerk.get("state")["is_behind"]


def test_a_skipped_random_row_counts_as_a_mistake(clerk):
    gold = gold_of(120)
    clerk.start(gold)
    order = in_draw_order(clerk)
    for _ in range(66):
        row = clerk.get("next")
        clerk.label(row, None if row["text"] in order[2:8] else gold[row["text"]])
    assert clerk.project.value("SELECT count(*) FROM texts WHERE state = 'skipped' AND drawn_from") >= 4
    clerk.review(gold, 4)
    clerk.worker.catch_up()
    quality = clerk.get("state")["model"]["quality"]
    assert quality["rows"] == clerk.worker.learner.model.automation_promise.evidence["rows"] >= 30
    assert quality["right"] <= quality["rows"] - 4


def test_the_forecast_is_for_rows_that_fare_like_those_so_far():
    def evidence(rows, wrong):
        counts = {"answered": rows, "answers": rows, "wrong": wrong, "loss": wrong}
        return {"rows": rows, "scores": list(THRESHOLDS), **{name: [n] * len(THRESHOLDS) for name, n in counts.items()}}

    assert forecast(evidence(100, 5), 0.9, gone=0, room=0) == {"more": 200, "gain": 1}
    assert forecast(evidence(100, 5), 0.9, gone=0, room=500) == {"more": 100, "gain": 1}
    assert forecast(evidence(100, 15), 0.9, gone=0, room=0) == forecast(evidence(100, 0), 0.9, gone=0, room=0) == {}
    assert forecast(evidence(100, 0), 0.9, gone=71, room=0) == {"more": 20}


def test_equal_texts_share_a_label_and_a_second_tab_overwrites_nothing(clerk):
    clerk.start(["Refund, please!", "kites", "refund  please", "", "C", "C#"])
    first, kites, *_ = clerk.rows()
    assert [row["copies"] for row in clerk.rows()] == [2, 1, 1, 1, 1]
    action = clerk.label(first, ["Billing > Refund"])
    assert clerk.get("state")["counts"]["labelled"] == 2
    assert "another tab" in clerk.refusal("label", text=first["id"], action=first["action"], labels=["Toys"])
    assert [row["id"] for row in clerk.rows(branch="Billing", words="PLEASE ref", status="labelled")] == [first["id"]]
    assert clerk.rows(branch="Toys") == clerk.rows(words="*") == clerk.rows(words="[a-z]") == []

    later = clerk.label(kites, [])
    assert "another tab" in clerk.refusal("undo", action=action)
    assert "has changed" in clerk.refusal("bulk", filter={"status": "open"}, expected=3, labels=["Toys"])
    ticked = {"texts": {row["id"]: ["Toys"] for row in clerk.rows(words="c#")}, "seen_action": later}
    bulk = clerk.post("bulk", **ticked) and clerk.get("state")["last_action"]
    assert "another tab" in clerk.refusal("bulk", **ticked)
    clerk.post("undo", action=bulk)
    assert "lose your labels" in clerk.refusal("reset")
    clerk.post("undo", action=later)
    clerk.post("undo", action=action)
    assert clerk.rows()[0] == first
    clerk.post("reset")
    clerk.start(["dolls"])
    assert "another tab" in clerk.refusal("label", text=first["id"], action=first["action"], labels=["Toys"])


def test_several_labels_and_a_tables_own_labels_are_learnt(clerk):
    gold = gold_of(120, multi_path=True)
    cells = [
        (text, " | ".join(ids) or "no label") if n < 90 else (text, "") for n, (text, ids) in enumerate(gold.items())
    ]
    clerk.bring("taxonomy", "taxonomy.txt", TAXONOMY)
    assert "90 of them have labels" in clerk.bring("table", "rows.csv", as_csv(["text", "label"], *cells))["summary"]
    clerk.post("start", with_labels=False)
    clerk.worker.catch_up()
    assert clerk.get("state")["several"] and not clerk.worker.learner.model.config.decides_one_path
    assert any(len(row["labels"]) == 2 for row in clerk.rows(status="open"))
    known = [row for row in clerk.table("answers") if row["predicted_source"] == "known"]
    assert [row["predicted_id"] or "no label" for row in known] == [label for _, label in cells[:90]]


def test_sheets_go_out_and_come_back_and_an_index_is_searched(clerk):
    gold = gold_of(20) | {'=HYPERLINK("x") kites': ["Toys > Kites"]}
    clerk.start(gold)
    clerk.worker.catch_up()
    assert clerk.table("answers")[-1]["text"] == '\'=HYPERLINK("x") kites'
    cells = openpyxl.load_workbook(io.BytesIO(clerk.download("answers.xlsx"))).active[22]
    assert ('=HYPERLINK("x") kites', "s") in [(cell.value, cell.data_type) for cell in cells]
    assert "problem" in clerk.bring("labels", "answers.csv", clerk.download("answers.csv"))  # They are no person's.

    rows = [
        row | {"reviewed_label": (gold[row["text"].lstrip("'")] or ["no label"])[0]} for row in clerk.table("to-check")
    ]
    found = clerk.bring("labels", "filled.csv", as_csv(rows[0], *(row.values() for row in rows)))
    assert clerk.post("add-labels", **found["upload"]) == "Texts with a new label: 21."
    assert {row["text"]: [label["id"] for label in row["labels"]] for row in clerk.rows()} == gold
    assert clerk.project.value("SELECT count(*) FROM texts WHERE drawn_from") == 21
    own = clerk.bring("labels", "own.xlsx", clerk.download("labels.xlsx"))
    assert clerk.post("add-labels", **own["upload"]) == "Texts with a new label: 0."

    for by, outcome in (("model: other", "label: 0."), ("", "1 had another label")):
        changed = rows[0] | {"reviewed_label": "Toys", "labelled_by": by}
        found = clerk.bring("labels", "again.csv", as_csv(changed, changed.values()))
        assert outcome in clerk.post("add-labels", **found["upload"])

    index = clerk.bring("labels", "index.csv", "text,label\nmarionette theatre,Dolls\nbox,Kites\nbox,Dolls\n")
    assert "different labels: 1" in clerk.post("add-labels", **index["upload"])
    assert [(node["id"], node["entry"]) for node in clerk.get("taxonomy", q="marrionet")] == [
        ("Toys > Dolls", "marionette theatre")
    ]
    clerk.worker.catch_up()
    assert clerk.worker.learner.model.predict(["marionette theatre"])[0][0]["source"] == "known"
    clerk.post("undo", action=clerk.get("state")["last_action"])
    assert clerk.get("taxonomy", q="marrionet") == []


def test_an_unclear_file_offers_readings_and_a_bad_one_loses_nothing(clerk):
    clerk.bring("taxonomy", "../../taxonomy.txt", TAXONOMY)
    sentences = [
        "the kite that I bought last week lost its string in the wind",
        "please send the money for the doll back",
    ]
    unclear = clerk.bring(
        "table",
        "two.csv",
        as_csv(["first", "second"], *((f"{sentences[0]} {n}", f"{sentences[1]} {n}") for n in "abcdef")),
    )
    reading = next(own for own in unclear["readings"] if own["options"] == {"text_column": "second"})
    assert "'second'" in clerk.post("read/table", **unclear["upload"] | {"options": reading["options"]})["summary"]
    drafts = clerk.get("state")["drafts"]

    for kind in ("taxonomy", "table", "labels"):
        for content in (b"", b"PK\x03\x04broken", bytes(range(256))):
            problem = clerk.bring(kind, "bad.xlsx", content)["problem"]
            assert problem.startswith("bad.xlsx") and " --" not in problem
    assert clerk.get("state")["drafts"] == drafts
    clerk.post("start", with_labels=False)
    assert clerk.rows()[0]["text"] == f"{sentences[1]} a"


def test_an_oversized_upload_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(app, "MAX_BYTES", 100)
    with workbench_on(tmp_path) as clerk:
        for content in (b"x" * 101, iter([b"x" * 60] * 2)):
            response = clerk.client.put("uploads?name=big.csv", content=content)
            assert (response.status_code, response.json()) == (413, {"error": app.TOO_LARGE})
        assert not list(clerk.project.uploads.glob("*"))


def test_only_its_own_page_with_the_secret_is_let_in(clerk):
    client = clerk.client
    root = str(client.base_url.join("/")).rstrip("/")
    for path in ("/", "/state", "/static/main.js", "/sesam/state", "/sesame2/state", "/sésame/state"):
        assert client.get(root + path).status_code == 403
    for headers in ({"Host": "shop.example"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        assert client.post("settings", json={"precision": 0.99}, headers=headers).status_code == 403
    assert client.get("state", headers={"Origin": root}).json()["precision"] == 0.9
    assert "default-src 'self'" in client.get("").headers["content-security-policy"]


def test_a_released_project_opens_and_a_newer_one_is_refused(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr(learner, "PAUSE_SECONDS", 0)
    folder = shutil.copytree(RELEASED, tmp_path / "project")
    with workbench_on(folder, encoder) as clerk:
        assert [(row["text"], row["state"], row["copies"]) for row in clerk.rows()] == [
            ("refund my money", "checked", 2),
            ("kites and string", "bulk", 1),
            ("hello", "skipped", 1),
            ("a dolls dress", "open", 1),
        ]
        clerk.worker.catch_up()
        assert [row["predicted_id"] for row in clerk.table("answers")][:2] == ["Billing > Refund", "Toys > Kites"]
        clerk.post("undo", action=clerk.get("state")["last_action"])
        assert clerk.rows()[1]["state"] == "open"
        with pytest.raises(HidecError, match="already runs"):
            workbench(folder, browser=False)

    newer = shutil.copytree(RELEASED, tmp_path / "newer")
    with closing(sqlite3.connect(newer / "project.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    before = contents(newer)
    with pytest.raises(HidecError, match=r"format version 2.*Upgrade"):
        workbench(newer, browser=False)
    assert contents(newer).items() >= before.items()
    with pytest.raises(HidecError, match="holds other files"):
        workbench(tmp_path, browser=False)


@contextmanager
def command(folder, encoder):
    """It ends by kill -9. Its output closes only once the learner's process has ended too."""
    words = [sys.executable, "-m", "modeling_hidec.cli", "workbench", folder, "--no-browser", "--encoder", encoder]
    process = subprocess.Popen(words, env=environment(), stderr=subprocess.PIPE, text=True)
    try:
        address = process.stderr.readline().split()[-1]
        assert address.startswith("http://127.0.0.1:")
        with httpx2.Client(base_url=address, timeout=TIMEOUT, trust_env=False) as client:
            yield Clerk(client)
    finally:
        process.kill()
        assert "Traceback" not in process.communicate(timeout=TIMEOUT)[1]


@pytest.mark.slow
def test_labels_survive_kill_9_and_the_secret_changes(tmp_path, encoder):
    gold = gold_of(12)
    with command(tmp_path, encoder) as first:
        first.start(gold)
        wait_until(lambda: first.get("state")["counts"]["unanswered"] == 0, seconds=300, pause=0.5)
        first.review(gold, 5)
    with command(tmp_path, encoder) as second:
        rows = second.rows(status="labelled")
        assert len(rows) == 5 and all([label["id"] for label in row["labels"]] == gold[row["text"]] for row in rows)
        old_address = second.client.base_url.copy_with(path=f"{first.client.base_url.path}state")
        assert "no longer valid" in second.client.get(old_address).json()["error"]


@pytest.mark.slow
def test_the_road_in_a_browser_by_keyboard(clerk, page):
    markup = "<img src=x onerror=alert(1)"
    taxonomy = f"code,name,parent\n1,Billing,\n11,Refund,1\n2,Toys,\n21,Kites,2\n22,Dolls {markup},2\n"
    table = as_csv(["text"], *([f"{row['text']} {markup}"] for row in distinct_rows(30)))
    toast = page.locator("#toast")
    text = page.locator("#text")

    def press(*keys, saying):
        before = text.inner_text()
        for key in keys:
            page.keyboard.press(key) if key == "Enter" else page.keyboard.type(key)
        expect(toast).to_contain_text(saying)
        expect(text).not_to_have_text(before)

    def go_to(view):
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        page.get_by_role("link", name=view).first.click()

    page.goto(str(clerk.client.base_url))
    for title, content, summary in (("1. Your taxonomy", taxonomy, "5 labels"), ("2. Your table", table, "30 rows")):
        page.get_by_label(title).set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": content.encode()})
        expect(page.locator("#drafts")).to_contain_text(summary)
    page.get_by_text("Read it another way").nth(1).click()
    for header_row, summary in (("0", "31 rows"), ("1", "30 rows")):
        page.get_by_label("Header row").nth(1).fill(header_row)
        page.get_by_role("button", name="Read it again").click()
        expect(page.locator("#drafts")).to_contain_text(summary)
        page.get_by_text("Read it another way").nth(1).click()
    page.get_by_role("button", name="Get first answers").click()
    expect(page.locator("#waiting")).to_contain_text("Reading your labels")
    clerk.worker.catch_up()
    expect(page.locator("#spread")).to_contain_text("Toys")

    go_to("Review")
    expect(text).to_contain_text(markup)
    expect(page.locator("#text mark").first).to_be_visible()
    second = page.locator("#suggestions .name").nth(1).inner_text()
    press("2", saying=f"Saved: {second}")
    press("s", saying="Skipped")
    press("n", saying="Saved: no label")
    last = text.inner_text()
    press("/", "kitse", "Enter", saying="Saved: Kites")
    page.reload()
    expect(page.locator("#review-view .shares")).to_contain_text("3 labelled")
    expect(text).to_contain_text(markup)
    press("u", saying="Undone")
    expect(text).to_have_text(last)

    other_tab = page.context.new_page()
    other_tab.goto(f"{clerk.client.base_url}#review")
    expect(other_tab.locator("#text")).to_have_text(last)
    press("Enter", saying="Saved")
    other_tab.keyboard.press("n")
    expect(other_tab.locator("#toast")).to_contain_text("another tab")
    other_tab.close()

    go_to("Files")
    page.locator("#files-view").get_by_label("several labels").check()
    go_to("Review")
    expect(page.locator("#about")).to_contain_text("Which labels fit?")
    page.keyboard.press("2")
    expect(page.locator("#suggestions [aria-pressed=true]")).to_have_count(2)
    press("Enter", saying=", ")

    go_to("Rows")
    page.locator("#status").select_option("To review")
    expect(page.locator("#found")).to_have_text("26 rows found")
    page.get_by_label("Select this page").check()
    page.get_by_label("Or give them all this label").fill("22")
    page.keyboard.press("Enter")
    expect(toast).to_contain_text("Saved for 26 rows")

    go_to("Files")
    with page.expect_download() as download:
        page.get_by_role("button", name="Your table with its answers: CSV").click()
    assert download.value.path().read_text("utf-8-sig").count("known") == 30
    assert page.locator("img").count() == 0
