"""`audit` finds planted errors, since no row's label speaks for itself."""

import json

import numpy as np
import pytest
from openpyxl import load_workbook
from scipy import sparse
from support import distinct_rows, write_rows

from constrained_generation import HidecError
from modeling_hidec import audit
from modeling_hidec.cli import main
from modeling_hidec.core.text import readable
from modeling_hidec.data.examples import read_examples
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.evidence.prototypes import unit
from modeling_hidec.tasks.audit import neighbours, suspects

PLANTED = {3: [["Billing", "Refund"]], 10: [["Toys", "Dolls"]], 14: [], 23: [["Gift cards"]]}


def with_errors(multi_path=False):
    rows = distinct_rows(150, 0, multi_path)
    return rows, [row | {"labels": PLANTED.get(number, row["labels"])} for number, row in enumerate(rows)]


@pytest.mark.parametrize("multi_path", [False, True])
def test_the_worst_rows_are_the_planted_ones_with_their_true_labels(multi_path, encoder, tmp_path, capsys):
    truth, rows = with_errors(multi_path)
    assert main(["audit", str(write_rows(tmp_path / "rows.jsonl", rows)), "--rows", "12", "--encoder", encoder]) == 0
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [line["suspicion"] for line in lines] == sorted((line["suspicion"] for line in lines), reverse=True)
    found = [line for line in lines if line["row"] in PLANTED]
    assert len(lines) == 12 and len(found) == len(PLANTED)
    for line in found:
        assert line["labels"][:1] == truth[line["row"]]["labels"] and line["similar"]
        for case in line["similar"]:
            assert case["row"] != line["row"] and case["text"] == rows[case["row"]]["text"]
            assert case["labels"] == line["labels"][:1] or line["labels"][0] in case["labels"]


def test_copies_do_not_vouch_for_each_other_and_rows_beyond_the_sample_are_judged_too(encoder, monkeypatch):
    monkeypatch.setattr(suspects, "MAX_VOTERS", 100)
    monkeypatch.setattr(suspects, "MAX_BLOCK_ROWS", 40)
    _, rows = with_errors()
    lines = audit(iter(rows + 10 * [rows[3]]), rows=14, encoder=encoder, quiet=True)
    copies = {line["row"]: line["copies"] for line in lines}
    assert [copies[row] for row in PLANTED] == [11, 1, 1, 1] and max(copies) < 150


def test_correcting_the_one_entry_corrects_all_its_copies(encoder):
    truth, rows = with_errors()
    text = rows[3]["text"]
    rows += [rows[3], rows[3] | {"text": f"<p>{text}</p>"}]
    [line] = [line for line in audit(rows, rows=12, encoder=encoder, quiet=True) if text in line["text"]]
    assert line["copies"] == 3
    examples = read_examples([rows, [line | {"reviewed_label": line["labels"][:1]}]], ReadOptions(), "train")
    own_labels = [labels for own, labels in zip(examples.texts, examples.labels, strict=True) if readable(own) == text]
    assert own_labels == [truth[3]["labels"]]


def test_the_sheet_has_the_users_columns(encoder, tmp_path):
    rows = [{"ticket": f"T{number}", **row} for number, row in enumerate(with_errors()[1])]
    [line] = audit(
        write_rows(tmp_path / "rows.jsonl", rows), tmp_path / "sheet.xlsx", rows=1, encoder=encoder, quiet=True
    )
    cells = dict(zip(*load_workbook(tmp_path / "sheet.xlsx").active.values, strict=True))
    assert (cells["ticket"], cells["text"]) == (f"T{line['row']}", rows[line["row"]]["text"])
    assert cells["similar_1"].startswith(line["similar"][0]["text"]) and cells["reviewed_label"] is None


def test_what_cannot_be_audited_is_refused(encoder, tmp_path):
    file = write_rows(tmp_path / "rows.jsonl", distinct_rows(1))
    with pytest.raises(HidecError, match="at least two different texts"):
        audit(file, encoder=encoder, quiet=True)
    with pytest.raises(HidecError, match="would destroy the input"):
        audit(file, file, encoder=encoder)
    with pytest.raises(HidecError, match="one table at a time"):
        audit([file, file], encoder=encoder)


def test_with_all_rows_as_neighbours_the_votes_are_those_of_kernel_ridge_without_the_row():
    random = np.random.default_rng(0)
    words = unit(random.random((12, 9)) * (random.random((12, 9)) < 0.4))
    features = neighbours.Features(unit(random.normal(size=(12, 4))), sparse.csr_array(words))
    votes = neighbours.find_votes(features, features, np.arange(12))
    kernel = ((features.vectors @ features.vectors.T + 0.5 * words @ words.T) / 1.5) ** 2
    for row, others in enumerate(votes.voters):
        assert sorted(others) == [other for other in range(12) if other != row]
        weights = np.linalg.solve(kernel[np.ix_(others, others)] + neighbours.PENALTY * np.eye(11), kernel[row, others])
        assert votes.weights[row] == pytest.approx(weights / weights.sum(), abs=1e-5)
