"""`automate`: the promise on whole answers, the reasons for review, and answers that all rows share."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import FILLER, QUICK, distinct_rows, random_texts, write_rows

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import calibrate, evaluate, init, load, predict, train
from modeling_hidec.cli import main
from modeling_hidec.core.automation import FOREIGN_SHARE, confidences, min_familiarity
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.known import KNOWN_ROWS
from modeling_hidec.core.paths import along_fixed_routes
from modeling_hidec.core.promise import evidence_of, lowest_threshold
from modeling_hidec.metrics.answers import WholeAnswers
from modeling_hidec.training.split import set_aside


def noisy_rows(count, seed, multi_path=False):
    """A fifth of the texts lose the words that tell their labels."""
    rows = distinct_rows(count, seed, multi_path)
    for row in rows[::5]:
        row["text"] = " ".join(word for word in row["text"].split() if word in FILLER)
    return rows


@pytest.fixture(scope="module", params=[False, True], ids=["single-path", "multi-path"])
def promising(request, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("promising") / "model"
    return calibrate(trained("hidec", request.param), noisy_rows(450, 3, request.param), folder, quiet=True)


def test_auto_rows_are_wholly_right_as_promised_and_the_others_get_suggestions(promising):
    rows = noisy_rows(3000, 4, not promising.config.single_path)
    lines = predict(promising, [row["text"] for row in rows], automate=0.9, top_k=2, quiet=True)
    auto = [line for line in lines if line["decision"] == "auto"]
    right = [sorted(line["labels"]) == sorted(rows[line["row"]]["labels"]) for line in auto]
    assert len(auto) > 1200 and np.mean(right) >= 0.9 and not any("reason" in line for line in auto)
    for line in lines:
        if line["decision"] == "review":
            assert len(line["ids"]) == 2 and line["reason"]
    assert {"not sure enough", "no label fits"} & {line.get("reason") for line in lines}

    scores = evaluate(promising, rows, automate=0.9, quiet=True)
    assert scores["automated"] == pytest.approx(100 * len(auto) / len(rows))
    assert scores["automated_precision"] == pytest.approx(100 * np.mean(right))


def test_the_models_own_call_marks_each_answer(promising):
    sure, blank, greeting = promising.predict(
        ["kites wind the a my a the", " ", "hello bye the a my a the"], automate=0.9
    )
    assert [(answer["id"], answer["decision"]) for answer in sure] == [("Toys > Kites", "auto")]
    assert blank == []
    assert [(answer["decision"], answer["reason"]) for answer in greeting] == 3 * [("review", "no label fits")]


def test_the_card_and_the_command_say_how_much_can_be_automated(promising, tmp_path, capsys):
    evidence = promising.calibration.automation
    threshold = lowest_threshold(evidence, 0.9, single_path=True)
    share = evidence["answered"][evidence["scores"].index(threshold)] / evidence["rows"]
    card = (promising.folder / "README.md").read_text()
    assert f"| 90% | {share:.0%} |" in card and "| 99% | none |" in card

    assert main(["predict", str(promising.folder), "--text", "kites", "--automate", "0.99"]) == 2
    assert f"--automate 0.9 accepts {share:.0%}" in capsys.readouterr().err


def test_what_cannot_be_promised_is_refused(promising):
    with pytest.raises(HidecError, match="chooses the threshold itself"):
        promising.predict(["kites"], automate=0.9, precision=0.9)
    with pytest.raises(HidecError, match="above 0 and below 1"):
        promising.predict(["kites"], automate=95)
    older = load(promising.folder)
    older.set_calibration(replace(older.calibration, automation=None))
    with pytest.raises(HidecError, match="An earlier release"):
        older.predict(["kites"], automate=0.9)


def test_the_promise_holds_over_100_random_splits_although_the_scores_are_too_sure():
    random = np.random.default_rng(0)
    truth = random.beta(3, 0.6, 20_000)
    rows = WholeAnswers(truth**0.5, random.random(len(truth)) < truth)
    reached = []
    accepted, wrong = rows.counts()
    for sample in random.integers(len(truth), size=(100, 1500)):
        evidence = evidence_of(accepted[:, sample], wrong[:, sample])
        reached.append(rows.scores(lowest_threshold(evidence, 0.95, single_path=True) or 2))
    assert sum(each["automated"] > 0 and each["automated_precision"] < 95 for each in reached) <= 5
    assert np.median([each["automated"] for each in reached]) > rows.share_in_hindsight(0.95) * 2 / 3
    assert rows.is_right.mean() < 0.9


def test_the_share_in_hindsight_is_that_of_the_best_threshold():
    random = np.random.default_rng(0)
    for _ in range(30):
        rows = WholeAnswers(random.integers(6, size=25) / 5, random.random(25) < 0.75)
        tried = [rows.scores(threshold) for threshold in np.arange(1, 6) / 5]
        best = max((each["automated"] for each in tried if each["automated_precision"] >= 80), default=0)
        assert rows.share_in_hindsight(0.8) == pytest.approx(best)


def test_a_sets_confidence_is_the_chance_that_no_node_differs():
    taxonomy = Taxonomy.from_paths(["A > B", "A > C", "D > E"])
    scores = np.array([0.95, 0.9, 0.2, 0.3, 0.25, 1])  # A, B, C, D, E and the root.
    paths = along_fixed_routes(taxonomy, 1, np.zeros(6, int), np.arange(6), scores, scores)
    rule = Rule(single_path=False, threshold=0.5)
    assert confidences(rule, rule.choose(paths, taxonomy), taxonomy) == pytest.approx([0.9 * 0.8 * 0.7])


def test_ordinary_texts_are_rarely_taken_for_foreign():
    random = np.random.default_rng(0)
    flagged = [min_familiarity(random.random(59)) for _ in range(2000)]  # On [0, 1], a threshold is its own share.
    assert FOREIGN_SHARE - 0.005 < np.mean(flagged) < FOREIGN_SHARE + 0.002
    assert min_familiarity(random.random(18)) is None


def test_a_foreign_text_is_never_auto_and_many_of_them_get_a_warning(promising, tmp_path, capsys):
    def run(texts):
        file = write_rows(tmp_path / "rows.jsonl", [{"text": text} for text in texts])
        assert main(["predict", str(promising.folder), str(file), "--automate", "0.9"]) == 0
        return capsys.readouterr()

    usual = [row["text"] for row in noisy_rows(100, 4, not promising.config.single_path)]
    assert "warning" not in run(usual).err

    texts = random_texts(0, 3000)  # The words are the training's own, so few texts are strange.
    bar = promising.calibration.min_familiarity
    verdicts = promising.assess(texts)
    unknown = [(text, own) for text, own in zip(texts, verdicts, strict=True) if text and own.source == "model"]
    strange = [text for text, verdict in unknown if verdict.familiarity < bar - 1e-4]
    output = run(12 * strange[:1])
    assert {json.loads(line)["reason"] for line in output.out.splitlines()} == {"unlike the training texts"}
    assert "12 rows: 0 auto (0%), 12 for review (unlike the training texts: 12)." in output.err
    assert "warning: 100% of the rows are unlike the training texts, against 5%" in output.err


def test_a_lone_top_node_is_no_answer(encoder, tmp_path):
    rows = [{**row, "labels": [["All", *row["labels"][0]]]} for row in noisy_rows(700, 1) if row["labels"]]
    model = train(rows[:180], tmp_path / "model", validation=rows[180:], encoder=encoder, epochs=0, **QUICK)
    model.store(KNOWN_ROWS, None)
    answers = model.predict([row["text"] for row in rows[:100]], min_score=0.9)
    assert [] in answers and any(answers) and all(len(answer["path"]) > 1 for own in answers for answer in own)
    evidence = model.calibration.evidence
    assert evidence["answered"][evidence["scores"].index(0.9)] < evidence["rows"]
    assert evaluate(model, rows[:100], min_score=0.9, quiet=True)["coverage"] == sum(map(bool, answers))

    from_names = init(model.taxonomy, tmp_path / "names", encoder=encoder, quiet=True)
    assert from_names.predict(["the"], min_score=0.999) == [[]]


@pytest.mark.parametrize(("rows", "tests"), [(119, 0), (120, 40), (750, 250), (1500, 1000), (4000, 3000)])
def test_the_rows_that_fitting_does_not_need_go_to_the_promise(rows, tests):
    assert set_aside(np.arange(rows), seed=0).sum() == tests
