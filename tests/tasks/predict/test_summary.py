"""A nightly job's summary, and its findings."""

import json
from collections import Counter

import numpy as np
import pytest
from support import CHECKOUT, ticket_rows, write_rows

from constrained_generation import HidecError
from modeling_hidec import FindingsError, predict
from modeling_hidec.cli import main
from modeling_hidec.tasks.predict.findings import findings_of


def summary_of(leaves, blank, auto, width):
    """The leaves are numbered, and each `width` of them are one branch."""
    branches = Counter(f"b{leaf // width}" for leaf in leaves)
    counts = Counter(map(str, leaves)) | branches
    facts = {"rows": len(leaves), "blank": int(blank.sum()), "out_of_scope": int(blank.sum()), "auto": int(auto.sum())}
    labels = {id_: {"label": id_, "rows": count} for id_, count in counts.items()}
    return facts | {"automate": 0.9, "automated": auto.mean(), "labels": labels, "branches": branches}


@pytest.mark.parametrize(("rows", "branches", "width"), [(200, 75, 1), (1000, 12, 10)])
def test_halves_of_one_file_give_no_finding_and_a_third_of_the_branches_always_does(rows, branches, width):
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.full(branches * width, 3.0))
    columns = [random.choice(len(shares), 2 * rows, p=shares), *(random.random(2 * rows) < p for p in (0.2, 0.7))]

    def findings(new, old):
        return list(findings_of(*(summary_of(*(column[own] for column in columns), width) for own in (new, old))))

    halves = [np.split(random.permutation(2 * rows), 2) for _ in range(200)]
    assert sum(bool(findings(*pair)) for pair in halves) <= 2
    for _, old in halves[:30]:
        third = random.permutation(branches)[: branches // 3]
        new = random.choice(np.isin(columns[0] // width, third).nonzero()[0], rows)
        assert "moved_shares" in [finding["kind"] for finding in findings(new, old)]


def test_a_strict_run_writes_everything_and_then_says_what_it_found(exported, tmp_path, capsys):
    def run(rows, name, *flags):
        files = [write_rows(tmp_path / "rows.jsonl", rows), "--output", tmp_path / f"{name}.csv"]
        flags = ["--summary", tmp_path / f"{name}.json", "--automate", "0.9", "--strict", *flags]
        status = main(["predict", *map(str, [exported[1].folder, *files, *flags])])
        return status, json.loads((tmp_path / f"{name}.json").read_text())

    rows = [{"text": row["text"], "shop": "a"} for row in ticket_rows(240, 7) if row["labels"]]
    (tmp_path / "rules.csv").write_text("shop,text,label\nsecret,,Dolls\n,*voucher*,Gift cards\n")
    rules = ["--rules", tmp_path / "rules.csv"]
    status, first = run(rows[:100], "first", *rules)
    vouchers = sum("voucher" in row["text"] for row in rows[:100])
    assert (status, first["findings"], first["rows"], first["automated"]) == (0, [], 100, first["auto"] / 100)
    assert first["rules"] == {"columns": ["shop", "text"], "hits": {"3": vouchers}, "unused": [2]}
    assert first["labels"]["Toys"]["share"] == pytest.approx(0.4, abs=0.03)
    assert "secret" not in str(first) and "voucher" not in str(first)
    against = ["--against", tmp_path / "first.json"]
    assert run(rows[100:], "second", *rules, *against)[0] == 0

    status, third = run(rows[4::5] + 40 * [{"text": " ", "shop": "a"}], "third", *against)
    assert [own["kind"] for own in third["findings"]] == ["blank", "automation", "moved_shares"]
    assert "Billing" in [own["id"] for own in third["findings"][-1]["labels"]]
    assert status == 3 and len((tmp_path / "third.csv").read_text().splitlines()) == 81
    assert "Billing from" in capsys.readouterr().err


def test_a_summary_of_format_1_is_still_compared_with():
    released = CHECKOUT / "tests/released"
    options = {"against": released / "summary-1/summary.json", "strict": True, "quiet": True}
    texts = [row["text"] for row in ticket_rows(100)]
    predict(released / "format-4-77ff294/instant", texts, **options)
    with pytest.warns(UserWarning, match="shares have moved"), pytest.raises(FindingsError):
        predict(released / "format-4-77ff294/instant", 3 * texts[::6], **options)


def test_many_blank_texts_are_a_finding_by_themselves_but_a_products_variants_are_not(trained):
    with pytest.warns(UserWarning, match="50% of the rows have no text"), pytest.raises(FindingsError) as caught:
        predict(trained(), 20 * ["kites wind", ""], strict=True, quiet=True)
    assert [own["kind"] for own in caught.value.findings] == ["blank"]
    variants = [{"Handle": "a", "Title": title, "Vendor": ""} for title in ["kites wind", *30 * [""]]]
    assert len(predict(trained(), variants, strict=True, quiet=True)) == 31


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own | {"model": own["model"] | {"taxonomy": "0"}}, "another taxonomy"),
        (lambda own: own | {"format_version": 2}, "Upgrade hidec"),
        (lambda own: own | {"automate": 0.9}, "its --automate was 0.9"),
        (lambda own: own | {"labels": []}, "damaged"),
        (lambda own: [], "no summary"),
    ],
)
def test_a_summary_that_does_not_fit_is_refused_before_any_work(change, message, trained, tmp_path):
    file = tmp_path / "summary.json"
    predict(trained(), ["kites"], summary=file, quiet=True)
    with pytest.raises(HidecError, match="another model"):
        predict(trained("flat"), ["kites"], against=file)
    file.write_text(json.dumps(change(json.loads(file.read_text()))))
    with pytest.raises(HidecError, match=message):
        predict(trained(), ["kites"], tmp_path / "out.csv", against=file)
    assert list(tmp_path.iterdir()) == [file]
