"""The prototypes and their masses against plain loops, and the fit of wide parents."""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix
from support import batch_of, random_model, random_taxonomy, random_texts

from constrained_generation import Taxonomy
from modeling_hidec.core.calibration import ScoreWeights
from modeling_hidec.evidence import masses
from modeling_hidec.evidence.fitting import per_parent
from modeling_hidec.evidence.fitting.prototypes import RowSums, fit_prototypes, with_rows
from modeling_hidec.evidence.fitting.rivals import similar_groups
from modeling_hidec.evidence.fitting.svm import Svms, solve
from modeling_hidec.evidence.fitting.weights import BagOf, join_weights
from modeling_hidec.evidence.lexicon import CONSTANT, UNIT, Bag, features_of, idf_of_features
from modeling_hidec.evidence.prototypes import Prototypes, unit
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.progress import Progress


def random_prototypes(taxonomy, seed, width=8):
    random = np.random.default_rng(seed)
    centre = 0.1 * random.normal(size=width)
    return Prototypes.from_sums(taxonomy, centre, centre, random.normal(size=(len(taxonomy) + 1, width)))


def children_of(taxonomy, node):
    return taxonomy.children_of(np.array([node]))[1].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_shares_equal_sums_over_subtrees(seed):
    taxonomy = random_taxonomy(seed, graph=seed % 2)
    table = random_prototypes(taxonomy, seed)
    texts = unit(np.random.default_rng(seed).normal(size=(3, 8)))
    found = masses.Masses(table, texts, 6)
    config = ScoreWeights(mass_weight=1.0)

    def subtree(node):
        return {node}.union(*map(subtree, children_of(taxonomy, node)))

    for row, text in enumerate(texts):
        cosines = unit(table.sums()) @ unit(text - table.text_centre / UNIT)
        weights = np.exp(masses.SHARPNESS * cosines)
        floor = np.sort(weights)[-6]
        above = (weights - floor).clip(min=0)
        assert found.familiarity[row] == pytest.approx(cosines.max(), abs=1e-4)
        for node in (~taxonomy.is_leaf).nonzero()[0].tolist():
            groups = [subtree(child) for child in children_of(taxonomy, node)] + [{node}]
            expected = np.array([floor + above[list(group)].sum() for group in groups])
            nodes = np.array([node])
            shares = LexicalScorer(taxonomy, config, None, None, found).logits(np.array([row]), nodes)
            np.testing.assert_allclose(shares, np.log(expected / expected.sum()), atol=5e-3)


def name_sums(names):
    return RowSums(np.vstack([names, 0 * names[0]]), np.append(np.ones(len(names)), 0), names.sum(0), len(names))


def test_a_later_row_moves_only_its_own_label_and_towards_itself():
    taxonomy = random_taxonomy(0)
    random = np.random.default_rng(0)
    by_node = np.zeros((len(taxonomy) + 1, 8), np.float32)
    counts = np.zeros(len(by_node), np.float32)
    before = fit_prototypes(
        taxonomy, name_sums(unit(random.normal(size=(len(taxonomy), 8)))), RowSums(by_node, counts, by_node[0], 0)
    )
    by_node[3] = row = unit(random.normal(size=8))
    counts[3] = 1
    after = with_rows(before, RowSums(by_node, counts, row, 1))
    expected = before.sums()
    expected[3] += before.centred(row)
    np.testing.assert_allclose(after.sums(), expected, atol=1e-3)


def test_an_explanation_has_the_gradient_of_the_masses():
    taxonomy = random_taxonomy(1)
    model = random_model(taxonomy, single_path=True, logit_scale=0.0, mass_weight=0.5)
    model.set_prototypes(random_prototypes(taxonomy, 0, width=32))
    nodes = taxonomy.is_leaf.nonzero()[0][:2]
    with torch.no_grad():
        batch = model.encode(**batch_of(model, random_texts(1, 2)))
    states = batch.states.clone().requires_grad_()
    [gradient] = torch.autograd.grad(model.summed_log_scores(batch._replace(states=states), nodes), states)
    step = 0.01 * gradient / gradient.norm()
    up, down = (model.summed_log_scores(batch._replace(states=batch.states + move), nodes) for move in (step, -step))
    assert (up - down).item() == pytest.approx(0.02 * gradient.norm().item(), rel=0.1)


def test_problems_solved_together_get_the_weights_that_each_gets_alone(monkeypatch):
    monkeypatch.setattr("modeling_hidec.evidence.fitting.svm.COST", 1.0)  # The solver then stops close to the optimum.
    random = np.random.default_rng(0)
    problems = []
    for rows, columns in [(20, 6), (9, 12), (30, 4)]:
        matrix = csr_matrix(np.column_stack([unit(random.random((rows, columns)) ** 4), np.ones(rows)]))
        svms = Svms(matrix, np.ones(columns), np.ones(rows))
        problems += [svms.problem(np.arange(rows) % 3 == 0), svms.problem(np.zeros(rows, bool))]
    for problem, weights in zip(problems, solve(problems), strict=True):
        np.testing.assert_allclose(weights, solve([problem])[0], atol=0.1)


def test_groups_hold_every_row_once_and_keep_like_rows_together():
    random = np.random.default_rng(0)
    topics = random.permutation(np.arange(60) % 3)
    vectors = np.eye(3)[topics].repeat(5, 1) * random.random((60, 15))
    groups = similar_groups(csr_matrix(unit(vectors)), 20)
    assert sorted(np.concatenate(groups)) == list(range(60))
    assert [len(set(topics[group])) for group in groups] == [1, 1, 1]


def test_pruning_drops_just_the_weights_that_are_small_for_their_idf(monkeypatch):
    random = np.random.default_rng(0)
    idf = random.integers(UNIT, 6 * UNIT, 50)
    texts = list(random.integers(50, size=(60, 8)))
    data = per_parent.LexicalData(Taxonomy.from_paths(["a", "b"]), texts, [[0], [1]] * 30, [[0], [1]])
    least = per_parent.LEAST_EFFECT
    pruned = join_weights(idf, per_parent.fit_per_parent(data, BagOf(idf), Progress(True)))
    monkeypatch.setattr(per_parent, "LEAST_EFFECT", 0)
    whole = join_weights(idf, per_parent.fit_per_parent(data, BagOf(idf), Progress(True)))

    features = features_of(whole.keys)
    is_word = features != CONSTANT
    kept = ~is_word
    kept[is_word] = np.abs(whole.weights[is_word]) * idf_of_features(features[is_word], idf) >= least * UNIT**2
    assert 0 < kept.sum() < len(kept)
    np.testing.assert_array_equal(pruned.keys, whole.keys[kept])
    np.testing.assert_array_equal(pruned.weights, whole.weights[kept])


def test_a_wide_parent_is_fitted_in_work_that_follows_its_labels(monkeypatch):
    monkeypatch.setattr(per_parent, "MOST_RIVALS", 10)
    work = []
    monkeypatch.setattr(per_parent, "solve", lambda own: work.extend(len(one.truth) for one in own) or solve(own))

    def fit(labels):
        taxonomy = Taxonomy.from_paths([f"label {label}" for label in range(labels)])
        texts = [[label, 300 + label // 5, 400 + shared] for label in range(labels) for shared in range(2)]
        idf = np.full(500, UNIT)
        data = per_parent.LexicalData(taxonomy, texts, [text[:1] for text in texts], [[499]] * labels)
        work.clear()
        lexicon = join_weights(idf, per_parent.fit_per_parent(data, BagOf(idf), Progress(True)))
        bag = Bag.of([[label, 300 + label // 5] for label in range(labels)], idf)
        hits = lexicon.look_up(bag, np.arange(labels), np.full(labels, taxonomy.root))
        scores = np.zeros((labels, labels + 1))
        np.add.at(scores, (hits.queries, hits.targets), hits.weights * bag.values[hits.items])
        assert scores.argmax(1).tolist() == list(range(labels))
        return sum(work)

    assert fit(300) < 15 * fit(30)
