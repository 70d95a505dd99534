"""Calibration and the promised precision. Simulated scores have a known truth to be checked against."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom
from sklearn.metrics import average_precision_score
from support import (
    FILLER,
    QUICK,
    TINY_RATES,
    TOPICS,
    batch_of,
    distinct_rows,
    random_texts,
    ticket_rows,
    without_known_rows,
    write_rows,
)

from constrained_generation import HidecError, Taxonomy
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec import calibrate, evaluate, hierarchical_metrics, load, train
from modeling_hidec.cli import main
from modeling_hidec.core import promise
from modeling_hidec.core.automation import min_familiarity
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import along_fixed_routes
from modeling_hidec.metrics.answers import answer_scores
from modeling_hidec.models.auto import MODELS
from modeling_hidec.models.records import CalibrationFeatures
from modeling_hidec.training import recipes
from modeling_hidec.training.calibration import answer_counts
from modeling_hidec.training.likelihood import Prior, fit_curve, fit_weights

TREE = Taxonomy.from_paths([[a, b] for a in "abc" for b in "xy"])


def noisy_rows(count, seed, multi_path=False):
    """A quarter of the texts say nothing about their labels."""
    random = np.random.default_rng(seed)
    return [
        {**row, "text": " ".join(random.choice(FILLER, 4))} if random.random() < 0.25 else row
        for row in ticket_rows(count, seed, multi_path)
    ]


def simulate(size, single_path):
    """Overconfident scores over `TREE`, and labels drawn from the true probabilities."""
    random, leaves = np.random.default_rng(0), TREE.is_leaf.nonzero()[0]
    logits = 2.5 * random.normal(size=(size, 6))
    scores = np.zeros((size, TREE.root + 1))
    if single_path:
        truth = np.eye(6, dtype=bool)[(logits + random.gumbel(size=logits.shape)).argmax(1)]
        scores[:, leaves] = np.exp(1.5 * logits) / np.exp(1.5 * logits).sum(1, keepdims=True)
    else:
        truth, scores[:, leaves] = random.random(logits.shape) < expit(logits - 1), expit(1.5 * logits)
    endings, pairs = scores.copy(), scores[:, leaves].reshape(size, 3, 2)
    scores[:, TREE.layers[0]], scores[:, -1] = pairs.sum(2) if single_path else pairs.max(2), 1
    paths = along_fixed_routes(TREE, size, *np.indices(scores.shape).reshape(2, -1), scores.ravel(), endings.ravel())
    return paths, NodeSets(size, truth.nonzero()[0], leaves[truth.nonzero()[1]]).with_ancestors(TREE)


@pytest.mark.parametrize("single_path", [False, True])
def test_the_promise_holds_over_100_random_splits_and_is_not_vacuous(single_path):
    (paths, gold), random, precisions = simulate(6000, single_path), np.random.default_rng(1), []
    rules = {least: Rule(single_path, 0.5, min_score=least) for least in promise.THRESHOLDS}
    truth = {least: answer_scores(rule.choose(paths, TREE), gold)["answer_precision"] for least, rule in rules.items()}
    answers, wrong = answer_counts(TREE, rules[0.99], paths, gold)
    for _ in range(100):
        drawn = random.choice(6000, 400, replace=False)
        least = promise.lowest_threshold(promise.evidence_of(answers[:, drawn], wrong[:, drawn]), 0.8, single_path)
        precisions.append(100 if least is None else truth[least])
    assert sum(value < 80 for value in precisions) <= 100 * (1 - promise.CONFIDENCE)
    assert np.median(precisions) < 88 and min(truth.values()) < 80


def test_the_binomial_tail_is_scipys():
    for events, trials, rate in [(0, 36, 0.1), (7, 120, 0.1), (450, 5000, 0.1), (3, 3, 0.5), (0, 0, 0.2)]:
        assert promise.binomial_tail(events, trials, rate) == pytest.approx(binom.cdf(events, trials, rate))


def test_fitting_recovers_a_temperature_and_a_curve():
    random = np.random.default_rng(0)
    logits = 3 * random.normal(size=(4000, 5))
    shares = np.eye(5)[(0.4 * logits + random.gumbel(size=logits.shape)).argmax(1)]
    choices = CalibrationFeatures(logits.reshape(-1, 1), np.repeat(np.arange(4000), 5), shares.ravel())
    assert fit_weights(choices, [Prior(1, 0.3, 0.05)], exclusive=True) == pytest.approx([0.4], abs=0.03)
    raw, fitted = fit_curve(expit(logits.ravel()), random.random(20_000) < expit(0.5 * logits.ravel() - 1))
    assert np.interp([0.5, 0.9], raw, fitted) == pytest.approx(expit(0.5 * np.log([1, 9]) - 1), abs=0.02)
    assert (np.diff(fitted) > 0).all()


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("multi_path", [False, True])
def test_calibrating_on_harder_data_mends_the_scores_and_keeps_a_promise(kind, multi_path, trained):
    model, test = load(trained(kind, multi_path)), noisy_rows(300, 4, multi_path)
    model.config.calibration["curve"] = [[0, 1], [0, 0.5]]
    assert evaluate(model, test, quiet=True)["calibration_error"] > 0.25
    calibrate(model, noisy_rows(450, 3, multi_path), quiet=True)
    assert evaluate(model, test, quiet=True)["calibration_error"] < 0.1
    promised = evaluate(model, test, precision=0.9, quiet=True)
    assert promised["answer_precision"] >= 90 and 40 < promised["coverage"] < 80
    blank, spaces, off_topic = model.predict(["", "  ", "the a my please"], precision=0.9)
    assert blank == spaces == [] and all(len(answer["path"]) == 1 for answer in off_topic)

    paths = model.rule().calibrated(model.score_tokens(model.tokenize(random_texts(0, 20))))
    assert (paths.scores <= paths.scores[paths.parents] + 1e-9)[paths.parents >= 0].all()


def test_an_unsure_answer_stops_at_the_parent():
    taxonomy, scores = Taxonomy.from_paths(["Toys > Dolls", "Toys > Kites"]), np.array([0.95, 0.5, 0.45, 1])
    paths = along_fixed_routes(taxonomy, 1, np.zeros(4, int), np.arange(4), scores, np.array([0, 0.5, 0.45, 0.05]))
    answers = [Rule(True, 0.5, min_score=x).choose(paths, taxonomy).answers(taxonomy)[0] for x in (0.4, 0.9, 0.99)]
    assert [[(a["id"], a["score"]) for a in row] for row in answers] == [[("Toys > Dolls", 0.5)], [("Toys", 0.95)], []]


def test_the_command_calibrates_in_place_and_keeps_other_files(trained, tmp_path, capsys):
    folder = shutil.copytree(trained(), tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    predict = ["predict", str(folder), "--text", TOPICS["Toys > Kites"], "--precision"]
    assert main([*predict, "0.9"]) == 2
    assert "too small to promise a precision of 0.9" in capsys.readouterr().err
    assert main(["calibrate", str(folder), str(write_rows(tmp_path / "rows.jsonl", noisy_rows(450, 3)))]) == 0
    assert main([*predict, "0.9"]) == 0
    assert json.loads(capsys.readouterr().out)["ids"] == ["Toys > Kites"]
    assert main([*predict, "0.999"]) == 2
    assert "takes at least 5,457 distinct validation rows" in capsys.readouterr().err
    assert (folder / "notes.txt").read_text() == "mine" and "calibrated on" in (folder / "README.md").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"model", "rows.jsonl"}


@pytest.mark.parametrize("kind", MODELS)
def test_further_training_makes_the_calibration_stale(kind, trained):
    model = load(trained(kind))
    assert model.is_calibrated and "calibrated" not in model.predict(["kites wind"])[0][0]
    model.train()(**batch_of(model, ["kites"], [["Kites"]]))
    assert model.predict(["kites wind"])[0][0]["calibrated"] is False
    with pytest.raises(HidecError, match="has changed since it was calibrated"):
        model.predict(["kites"], precision=0.5)


@pytest.mark.parametrize("multi_path", [False, True])
def test_long_texts_are_calibrated_as_they_are_predicted(multi_path, encoder, tmp_path, monkeypatch):
    """The finished model reads more of a text than its training did."""
    short = replace(recipes.RECIPES["full"], max_tokens=4, predict_tokens=16)
    monkeypatch.setitem(recipes.RECIPES, "full", short)
    validation = distinct_rows(120, 1, multi_path)
    options = {"validation": validation, "encoder": encoder, "recipe": "full", "epochs": 2, **TINY_RATES, **QUICK}
    train(distinct_rows(60, 0, multi_path), tmp_path / "model", **options)
    model = without_known_rows(tmp_path / "model")
    recorded = json.loads((tmp_path / "model" / "training.json").read_text())["scores"]
    assert model.config.max_tokens == 16
    assert recorded["micro_f1"] == pytest.approx(evaluate(model, validation, quiet=True)["micro_f1"])
    familiarities = [verdict.familiarity for verdict in model.assess([row["text"] for row in validation])]
    assert model.calibration.min_familiarity == pytest.approx(min_familiarity(np.array(familiarities)), abs=1e-3)


def test_ranking_metrics_by_hand():
    scores = [{"a > x": 0.55, "b > x": 0.35, "a > y": 0.15}, {"c > x": 0.95, "c > y": 0.25}, {"a": 0.01}]
    found = hierarchical_metrics(TREE, [["a > y", "b > x"], ["c > x"], []], [[], [], []], scores=scores)
    assert [found[key] for key in ("precision_at_1", "precision_at_3", "r_precision")] == pytest.approx([50, 50, 75])
    first = average_precision_score([1, 0, 1, 1, 1], [0.55, 0.55, 0.35, 0.35, 0.15])
    assert found["hierarchical_auprc"] == pytest.approx(100 * (first + 1) / 2)
    assert found["calibration_error"] == pytest.approx((0.1 + 1.3 + 0.85 + 0.1 + 0.25) / 8)
