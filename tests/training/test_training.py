import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from datasets import Dataset
from safetensors.torch import load_file
from support import QUICK, distinct_rows, random_model, run_python, ticket_rows, without_known_rows, write_rows
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import evaluate, train
from modeling_hidec.progress import Progress
from modeling_hidec.training import accelerator, cost, loop, recipes
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.language import default_encoder
from modeling_hidec.training.optimizer import LazyAdamW, clip_gradients
from modeling_hidec.training.recipes import make_plan
from modeling_hidec.training.settings import Settings
from modeling_hidec.training.split import copy_groups, hold_out, set_aside


@pytest.fixture
def fit(encoder, tmp_path):
    def fit(rows=None, name="out", **options):
        rows = ticket_rows(120) if rows is None else rows
        model = train(rows, tmp_path / name, **{"encoder": encoder, "epochs": 1, **QUICK, **options})
        return model, json.loads((tmp_path / name / "training.json").read_text())

    return fit


def test_the_warm_start_classifies_before_any_step(fit):
    model, _ = fit(epochs=0)
    assert evaluate(model, ticket_rows(60, 1), quiet=True)["micro_f1"] > 80


def test_the_warm_start_reads_names_and_descriptions(fit):
    taxonomy = Taxonomy.from_paths(["kites", "dolls", "X", "refund"], descriptions={"X": "gift voucher cards"})
    model, _ = fit([{"text": text, "label": text} for text in ("kites", "dolls")], taxonomy=taxonomy, epochs=0)
    assert [row[0]["id"] for row in model.predict(["gift voucher", "refund"])] == ["X", "refund"]


def test_end_starts_from_how_often_rows_stop(fit):
    rows = [{"text": "billing", "label": "A" if n % 4 == 0 else "A > B"} for n in range(80)] + [
        {"text": "a", "label": "C"}
    ]
    model, _ = fit(rows, epochs=0, config={"lexical_tokens": 0, "uses_prototypes": False})
    assert {a["id"]: a["score"] for a in model.predict(["billing"], top_k=3)[0]}["A"] == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(("recipe", "changes"), [("fast", False), ("full", True), ("paper", True)])
def test_only_fast_freezes_the_encoder(recipe, changes, fit, encoder):
    model, record = fit(ticket_rows(60), recipe=recipe)
    name = "encoder.layer.0.output.dense.weight"
    assert torch.equal(model.encoder.state_dict()[name], load_file(f"{encoder}/model.safetensors")[name]) != changes
    assert (record["settings"]["recipe"], record["processes"], record["format_version"]) == (recipe, 1, 1)


def test_the_paper_recipe_has_the_papers_settings_and_learns(fit):
    rates = dict.fromkeys(["learning_rate", "decoder_learning_rate", "label_learning_rate"], 1e-2)
    model, record = fit(ticket_rows(240, 0, True), recipe="paper", epochs=25, **rates)
    config = model.config
    assert (config.decoder_layers, config.decoder_heads, config.residual, config.paper_rule) == (1, 2, False, True)
    assert model.label_biases is None and model.decoder_output is None
    assert config.label_spread == 300**-0.5
    assert record["history"][-1]["epoch"] == 25
    assert model.calibration.rows == record["data"]["validation_rows"]
    assert record["scores"]["micro_f1"] > 80


@pytest.mark.parametrize(("budget", "recipe"), [(1e9, "full"), (0, "fast")])
def test_the_default_recipe_follows_the_cost_and_is_announced(budget, recipe, fit, monkeypatch, capsys):
    monkeypatch.setattr(cost, "BUDGET_SECONDS", budget)
    model, record = fit(quiet=False)
    recipe = recipe if record["device"] == "cpu" else "full"
    assert (record["settings"]["recipe"], model.config.residual) == (recipe, recipe == "fast")
    assert f"(--recipe {recipe}" in capsys.readouterr().err


@pytest.mark.parametrize(("budget", "epochs"), [(1e9, 6), (0, 4)])
def test_full_takes_more_epochs_when_they_are_cheap(budget, epochs, fit, monkeypatch):
    monkeypatch.setattr(cost, "BUDGET_SECONDS", budget)
    monkeypatch.setattr(recipes, "LEAST_STEPS", 0)
    assert fit(ticket_rows(40), recipe="full", epochs=None)[1]["settings"]["epochs"] == epochs


def test_a_tight_budget_freezes_the_lowest_layers_before_it_freezes_all(fit, encoder, monkeypatch):
    monkeypatch.setattr(cost.Workload, "seconds", lambda self, plan: 0 if plan.frozen_share > 0.5 else 1e9)
    model, record = fit(ticket_rows(9))
    if record["device"] == "cpu":
        assert (record["settings"]["recipe"], record["settings"]["frozen_share"]) == ("full", pytest.approx(2 / 3))
        before, after = load_file(f"{encoder}/model.safetensors"), model.encoder.state_dict()
        assert {name.split(".")[0] for name in after if not torch.equal(before[name], after[name])} == {"encoder"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (1 / 3, 5, 2e-4)),
        ({"learning_rate": 1e-4}, (1 / 3, 5, 1e-4)),
        ({"epochs": 2}, (0, 2, 1e-4)),
        ({"frozen_share": 0.5}, (0.5, 6, 2e-4)),
    ],
)
def test_what_frozen_layers_save_goes_into_epochs_at_a_higher_rate(given, expected):
    settings = Settings(**given)
    workload = SimpleNamespace(rows=10_000, seconds=lambda plan: 250 * plan.epochs * (1 - plan.frozen_share))
    plans = [make_plan(settings, recipe, 10_000) for recipe in ("full", "fast")]
    plan = cost.choose_plan(settings, plans, workload, on_cpu=True)
    assert (plan.frozen_share, plan.epochs, plan.learning_rate) == expected


@pytest.mark.parametrize(("rows", "expected"), [(9000, (0, 6)), (15_000, (2 / 3, 3))])
def test_many_rows_need_fewer_epochs_and_layers(rows, expected):
    plans = [make_plan(Settings(), recipe, rows) for recipe in ("full", "fast")]
    plan = cost.choose_plan(Settings(), plans, SimpleNamespace(rows=rows, seconds=lambda plan: 1), on_cpu=True)
    assert (plan.frozen_share, plan.epochs) == expected


@pytest.mark.parametrize(
    ("texts", "names", "hint"),
    [
        (["The parcel is not here", "A café in Düsseldorf that my friend runs for the money"], ["Toys and games"], ""),
        (["Das Paket ist nicht da"], ["Toys"], "The texts"),
        (["我的包裹没有到"], ["Toys"], "The texts"),
        (["The parcel is late"], ["Spiele und Puppen"], "The labels"),
        (["The parcel is late"], ["Pokémon", "Los Angeles", "Dolls", "Kites"], ""),
        (["The parcel is late"] * 10, ["Spiele und Puppen"], ""),
    ],
)
def test_other_languages_get_the_multilingual_encoder(texts, names, hint, capsys):
    chosen = default_encoder(texts, Taxonomy.from_paths(names), Progress(quiet=False))
    assert ("multilingual" in chosen) == bool(hint)
    assert capsys.readouterr().err[: len(hint) or None] == hint


@pytest.mark.parametrize(
    ("strays", "override", "single"), [(2, None, True), (3, None, False), (0, False, False), (9, True, True)]
)
def test_single_path_data_is_detected_unless_overridden(strays, override, single, fit):
    rows = ticket_rows(200 - strays) + [{"text": "kites gift", "labels": ["Toys > Kites", "Gift cards"]}] * strays
    assert fit(rows, single_path=override, validation=distinct_rows(12, 1), epochs=0)[0].config.single_path == single


@pytest.mark.parametrize("recipe", ["fast", "full"])
def test_recorded_scores_are_those_of_the_saved_model_at_its_best_threshold(recipe, fit, tmp_path):
    validation = ticket_rows(60, 1, True)
    validation += [
        {**row, "text": f"{row['text']} {other['text'].split()[0]}"}
        for row, other in zip(validation[1:], validation, strict=False)
    ]
    _, record = fit(ticket_rows(120, 0, True), validation=validation, recipe=recipe)
    model = without_known_rows(tmp_path / "out")
    best = evaluate(model, validation, quiet=True)["micro_f1"]
    assert record["scores"]["micro_f1"] == pytest.approx(best)
    others = [evaluate(model, validation, threshold=t, quiet=True)["micro_f1"] for t in (0.1, 0.3, 0.5, 0.7, 0.9)]
    assert min(others) < best >= max(others)


def test_training_stops_early_and_keeps_the_best_epoch(fit, monkeypatch):
    scores, weights = iter([50, 70, 60, 65, 99]), []

    def validate(corpus, *others, real=loop.validate):
        weights.append(corpus.model.label_embeddings.weight.detach().clone())
        return real(corpus, *others)[0] | {"micro_f1": next(scores)}, 0.5

    monkeypatch.setattr(loop, "validate", validate)
    model, record = fit(validation=distinct_rows(30, 1), epochs=9, patience=2)
    assert (record["best_epoch"], len(record["history"])) == (1, 4)
    assert [torch.equal(model.label_embeddings.weight, w) for w in weights] == [False, True, False, False]


def test_accumulation_gives_the_steps_of_one_large_batch(fit):
    options = {"recipe": "fast", "config": {"decoder_dropout": 0, "embedding_dropout": 0}}
    whole, _ = fit(ticket_rows(70), "whole", batch_size=24, **options)
    pieces, _ = fit(ticket_rows(70), "pieces", batch_size=8, gradient_accumulation=3, **options)
    torch.testing.assert_close(pieces.label_embeddings.weight, whole.label_embeddings.weight, atol=1e-4, rtol=0)


def test_a_step_touches_only_the_label_vectors_in_its_batch(fit):
    taxonomy = Taxonomy.from_paths(["A > B", "A > C", "D > E"])
    rows = [{"text": "kites", "label": "B"}, {"text": "dolls", "label": "C"}]
    before, after = (
        fit(rows, f"{n}", taxonomy=taxonomy, epochs=n, recipe="fast")[0].label_embeddings.weight for n in (0, 3)
    )
    assert (before != after).any(1)[:5].tolist() == [True, True, True, True, False]


@pytest.mark.parametrize("sparse", [True, False])
def test_lazy_updates_equal_sparse_adam_and_are_clipped_like_dense_ones(sparse):
    torch.manual_seed(0)
    ours = torch.nn.Embedding(9, 4, sparse=sparse)
    theirs = torch.nn.Embedding.from_pretrained(ours.weight.detach().clone(), freeze=False, sparse=True)
    optimizers = (
        LazyAdamW([{"params": [ours.weight], "lr": 0.1, "lazy": True}], False),
        torch.optim.SparseAdam([theirs.weight], 0.1),
    )
    for rows in torch.randint(9, (6, 3)):
        for table, optimizer in zip((ours, theirs), optimizers, strict=True):
            table(rows).square().sum().backward()
            if table.sparse:
                table.weight.grad = table.weight.grad.coalesce()
            clip_gradients([table.weight], 0.5)
            assert table.weight.grad.to_dense().norm() == pytest.approx(0.5, abs=1e-4)
            optimizer.step()
            optimizer.zero_grad()
    torch.testing.assert_close(ours.weight, theirs.weight)


def test_batches_hold_every_row_once_and_group_lengths():
    texts = ["a " * n for n in np.random.default_rng(0).integers(1, 60, 500)]
    corpus = Corpus(random_model(Taxonomy.from_paths(["A"])), Labelled(texts, []))
    steps = corpus.steps(16, 0, 0)
    assert sorted(np.concatenate(steps)) == list(range(500))
    assert sum(len(rows) * corpus.lengths[rows].max() for rows in steps) < 1.1 * corpus.lengths.sum()
    assert not np.array_equal(np.concatenate(steps), np.concatenate(corpus.steps(16, 0, 1)))


def test_the_split_holds_out_whole_groups_of_new_rows_and_trains_on_a_text_that_often_recurs():
    groups = copy_groups([f"copy {n // 2}" for n in range(400)] + 100 * ["again"])
    for seed in range(20):
        held = hold_out(groups, np.arange(500) >= 100, seed)
        assert held.sum() == 40 and not held[:100].any() and not held[400:].any()
        assert (held[::2] == held[1::2]).all()


@pytest.mark.parametrize("count", [1, 2, 7])
def test_tiny_data_trains_without_validation(count, fit):
    model, record = fit(ticket_rows(count), epochs=2)
    assert (record["data"]["training_rows"], record["scores"]) == (count, None)
    assert np.isfinite(model.predict(["billing"], top_k=1)[0][0]["score"])


def test_a_data_set_is_read_with_its_own_validation_split(fit, tmp_path):
    (tmp_path / "set").mkdir()
    for split, count in (("train", 30), ("validation", 12), ("test", 7)):
        write_rows(tmp_path / "set" / f"{split}.jsonl", distinct_rows(count, seed=count))
    model, record = fit(str(tmp_path / "set"))
    assert (record["data"]["training_rows"], record["data"]["validation_rows"]) == (30, 12)
    assert evaluate(model, tmp_path / "set", quiet=True)["rows"] == 7
    assert evaluate(model, Dataset.from_list(ticket_rows(9)), quiet=True)["rows"] == 9


def test_trackers_get_the_scores(fit, tmp_path):
    _, record = fit(report_to="tensorboard")
    logged = EventAccumulator(str(tmp_path / "out.logs" / "hidec")).Reload().Scalars("epoch/micro_f1")
    assert [event.value for event in logged] == pytest.approx([entry["micro_f1"] for entry in record["history"]])


@pytest.mark.parametrize(("native", "chosen"), [([], "no"), (["bf16", "fp16"], "bf16"), (["fp16"], "fp16")])
def test_mixed_precision_only_where_the_hardware_has_it(native, chosen, monkeypatch):
    monkeypatch.setattr(accelerator, "native_precisions", lambda device: native)
    cpu = torch.device("cpu")
    assert (accelerator.choose_precision(None, cpu), accelerator.choose_precision("no", cpu)) == (chosen, "no")
    if chosen != "bf16":
        with pytest.raises(HidecError, match="no native bf16"):
            accelerator.choose_precision("bf16", cpu)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epoch": 1}, "no option 'epoch'"),
        ({"epochs": -1}, "--epochs must be 0 or more"),
        ({"recipe": "quick"}, "one of instant, fast, full, best, paper"),
        ({"encoder": "bigru", "recipe": "fast"}, "starts untrained"),
        ({"encoder": "./nowhere"}, "Cannot load the encoder"),
        ({"config": {"residuals": True}}, "no setting 'residuals'"),
        ({"config": {"decoder_layers": 1.5}}, "decoder_layers"),
        ({"config": {"decoder_heads": 5}}, "must divide"),
        ({"report_to": "nobody"}, "tracker 'nobody'"),
        ({"rows": [{"text": "a", "labels": []}]}, "has a label"),
        ({"taxonomy": Taxonomy.from_paths(["Biling"])}, "row 1.*'Billing'.*'Biling'"),
    ],
)
def test_mistakes_are_explained_and_leave_nothing_behind(options, message, fit, tmp_path):
    with pytest.raises(HidecError, match=message):
        fit(**options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_many_rows_and_labels_train_without_a_matrix(encoder, tmp_path):
    program = f"""
import resource, sys
from modeling_hidec import train
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
before = peak()
rows = [dict(text="kites", label=f"a{{n % 20}} > b{{n % 400}} > c{{n % 4000}}") for n in range(40_000)]
model = train(rows, "out", validation=rows[:9], encoder={encoder!r}, recipe="fast", epochs=1, batch_size=1024)
print(len(model.taxonomy), peak() - before)
"""
    nodes, growth = map(int, run_python("-c", program, cwd=tmp_path).split())
    assert nodes == 4420
    assert growth < 600e6  # One float per row and label would be 707 MB.


@pytest.mark.parametrize("seed", [0, 42])
def test_a_sorted_file_that_was_shuffled_with_the_same_seed_is_held_out_evenly(seed):
    labels = np.random.default_rng(seed).permutation(np.arange(3000) // 300)
    groups = np.arange(3000)
    for drawn in (hold_out(groups, np.ones(3000, bool), seed), set_aside(groups, seed)):
        assert len(set(labels[drawn])) == 10
