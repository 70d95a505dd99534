"""What users of transformers and PEFT type first."""

import json

import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from support import TOPICS, assert_same_answers, batch_of, random_model, random_taxonomy, random_texts, ticket_rows
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, Trainer, TrainingArguments, pipeline
from transformers.pipelines.pt_utils import KeyDataset

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import hierarchical_metrics, load
from modeling_hidec.models.auto import MODELS
from modeling_hidec.models.configuration import MOST_SAVED_NAMES

TEXTS = [text for label, text in TOPICS.items() if label]
LONG = "kites wind string " * 40
MIXED = ["kites refund", "the a my", "dolls and gift prices"]
ADAPTED = {"hidec": ["query", "key", "value"], "flat": ["query", "value"], "seq2tree": ["q", "v"]}


def trainer_for(model, rows, folder, **arguments):
    features = Dataset.from_dict(model.prepare([row["text"] for row in rows], [row["labels"] for row in rows]))
    arguments = TrainingArguments(folder, report_to="none", use_cpu=True, save_strategy="no", **arguments)
    data = {"train_dataset": features, "eval_dataset": features}
    return Trainer(model, arguments, data_collator=model.collate, compute_metrics=model.compute_metrics, **data)


@pytest.mark.parametrize("kind", MODELS)
def test_the_text_classification_pipeline_gives_the_models_answers(kind, trained):
    model = load(trained(kind))
    classify = pipeline("text-classification", model=str(trained(kind)))
    texts = [*TEXTS, LONG]
    expected = [
        {"label": own["label"], "score": pytest.approx(own["score"], abs=0.1)} for [own] in model.predict(texts)
    ]
    assert classify(texts) == expected == classify(texts, batch_size=4)
    assert classify(TEXTS[1], truncation=True) == expected[1:2]
    assert list(classify(KeyDataset(Dataset.from_dict({"text": texts}), "text"))) == expected

    [ranked] = model.predict(["kites refund"], top_k=3)
    assert [own["label"] for own in classify("kites refund", top_k=3)] == [own["label"] for own in ranked]
    everything = classify(TOPICS[""], top_k=None)
    assert sorted(own["label"] for own in everything) == sorted(model.taxonomy.ids)
    assert everything[0]["score"] < 0.4, "A text that belongs nowhere must not look sure."


@pytest.mark.parametrize("kind", MODELS)
def test_on_multi_path_data_the_sigmoid_of_the_logits_is_the_score(kind, trained):
    model = AutoModelForSequenceClassification.from_pretrained(trained(kind, True))
    texts = ["refund money kites wind", "the gift cards the the"]
    inputs = model.tokenizer(texts, padding=True, return_tensors="pt")
    scores = model(**inputs).logits.sigmoid()
    assert model.config.problem_type == "multi_label_classification"
    for row, answers in zip(scores, model.predict(texts), strict=True):
        assert answers
        assert [row[model.config.label2id[own["label"]]] for own in answers] == pytest.approx(
            [own["score"] for own in answers], abs=1e-4
        )
    numbers = batch_of(model, texts, [["Refund", "Kites"], ["Gift cards"]])["labels"]
    flags = torch.tensor([[float(node in row) for node in range(len(model.taxonomy))] for row in numbers])
    assert model(**inputs, labels=flags).loss == model(**inputs, labels=numbers).loss


@pytest.mark.parametrize("seed", range(4))
def test_the_best_logit_is_the_answer_even_if_a_narrow_beam_misses_a_likelier_one(seed, tmp_path):
    random_model(random_taxonomy(seed, seed % 2, 40), seed, single_path=True, beam_size=1).save_pretrained(tmp_path)
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    texts = random_texts(seed, 20)
    best = model(**batch_of(model, texts)).logits.argmax(1)
    answered = [
        (model.taxonomy.ids[node], own[0]["id"]) for node, own in zip(best, model.predict(texts), strict=True) if own
    ]
    assert answered and all(found == expected for found, expected in answered)


@pytest.mark.parametrize("size", [3, MOST_SAVED_NAMES + 1])
def test_id2label_names_the_nodes_and_is_saved_only_when_small(size, tmp_path):
    taxonomy = Taxonomy.from_paths([f"A > b{number}" for number in range(size - 1)])
    random_model(taxonomy).save_pretrained(tmp_path)
    assert ("id2label" in json.loads((tmp_path / "config.json").read_text())) == (size == 3)
    for config in (AutoConfig.from_pretrained(tmp_path), load(tmp_path).config):
        assert (config.num_labels, config.id2label[1], config.label2id["A > b1"]) == (size, "A > b0", 2)


def test_the_hierarchical_pipeline_takes_the_stock_inputs_and_options(trained):
    model = load(trained())
    classify = pipeline("hierarchical-classification", model=model, num_workers=2, truncation=True)
    texts = KeyDataset(Dataset.from_dict({"body": TEXTS}), "body")
    assert_same_answers(list(classify(texts, truncation=True, num_workers=0, batch_size=2)), model.predict(TEXTS))


@pytest.mark.parametrize("kind", MODELS)
def test_forward_takes_embeddings_and_gives_hidden_states(kind, trained):
    model = load(trained(kind))
    batch = batch_of(model, TEXTS, [["Kites"]] * len(TEXTS))
    expected = model(**batch)
    assert list(expected) == ["loss", "nodes", "scores"]
    ids = batch.pop("input_ids")
    embeddings = model.get_input_embeddings()(ids).detach().requires_grad_()
    output = model(inputs_embeds=embeddings, lexical_ids=ids, **batch, output_hidden_states=True)
    torch.testing.assert_close(output.to_tuple()[:3], expected.to_tuple())
    assert [states.shape for states in output.hidden_states] == [embeddings.shape] * 2
    torch.testing.assert_close(output.hidden_states[-1], model.encode(ids, batch["attention_mask"]).states)
    model(inputs_embeds=embeddings, **batch).loss.backward()
    assert embeddings.grad.any()


@pytest.mark.parametrize("auto_class", [AutoModel, AutoModelForSequenceClassification])
@pytest.mark.parametrize(("kind", "multi_path"), [("hidec", True), ("flat", False), ("seq2tree", False)])
def test_the_trainer_reports_the_packages_metrics(kind, multi_path, auto_class, trained, tmp_path):
    model = auto_class.from_pretrained(trained(kind, multi_path))
    rows = [row for row in ticket_rows(30, 7, multi_path) if row["labels"]]
    rows[0]["labels"] = [["Toys", "Dolls"]]
    answers = [[own["id"] for own in row] for row in model.predict([row["text"] for row in rows])]
    expected = hierarchical_metrics(model.taxonomy, [row["labels"] for row in rows], answers)
    scores = trainer_for(model, rows, tmp_path).evaluate()
    for name in ("micro_f1", "macro_f1", "exact_match"):
        assert 50 < scores[f"eval_{name}"] == pytest.approx(expected[name]) != 100


@pytest.mark.parametrize("kind", MODELS)
def test_lora_trains_saves_and_merges(kind, trained, tmp_path):
    def answers_of(model):
        return model.predict(MIXED, top_k=3)

    torch.manual_seed(0)
    base = AutoModelForSequenceClassification.from_pretrained(trained(kind))
    before = answers_of(base)
    model = get_peft_model(base, LoraConfig(task_type="SEQ_CLS", target_modules=ADAPTED[kind]))
    rows = [{**row, "labels": [["Toys", "Dolls"]]} for row in ticket_rows(16)]
    trainer = trainer_for(model, rows, tmp_path, max_steps=4, learning_rate=0.01)
    first_loss = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < first_loss
    unused = [name for name, weight in model.named_parameters() if "lora_B" in name and not weight.any()]
    assert unused == []
    tuned = answers_of(model)
    assert not np.allclose(*([own["score"] for row in rows for own in row] for rows in (tuned, before)), atol=1e-4)
    assert_same_answers([model.predict([text], top_k=3)[0] for text in MIXED], tuned)

    model.save_pretrained(tmp_path / "adapter")
    again = PeftModel.from_pretrained(
        AutoModelForSequenceClassification.from_pretrained(trained(kind)), tmp_path / "adapter"
    )
    assert_same_answers(answers_of(again), tuned)
    assert_same_answers(answers_of(AutoModelForSequenceClassification.from_pretrained(tmp_path / "adapter")), tuned)
    again.merge_and_unload().save_pretrained(tmp_path / "merged")
    merged = load(tmp_path / "merged")
    assert_same_answers(answers_of(merged), tuned, 1e-4)
    assert not merged.is_calibrated


def test_seq2trees_output_layer_refuses_an_adapter_at_once_but_can_be_trained_whole(trained):
    with pytest.raises(HidecError, match="modules_to_save"):
        get_peft_model(load(trained("seq2tree")), LoraConfig(task_type="SEQ_CLS", target_modules=["lm_head"]))
    config = LoraConfig(task_type="SEQ_CLS", target_modules=["q"], modules_to_save=["lm_head"])
    model = get_peft_model(load(trained("seq2tree")), config)
    model(**batch_of(model, ["kites"], [["Dolls"]])).loss.backward()
    assert model.lm_head.modules_to_save["default"].weight.grad.any()


@pytest.mark.parametrize("kind", MODELS)
def test_layers_can_be_offloaded_and_label_vectors_are_refused_at_once(kind, trained, tmp_path):
    model = load(trained(kind))
    places = dict.fromkeys({name.split(".")[0] for name in model.state_dict()}, "cpu")
    layers = {"hidec": ["encoder", "decoder"], "flat": ["encoder"], "seq2tree": ["encoder", "shared"]}[kind]
    offloaded = AutoModel.from_pretrained(
        trained(kind), device_map=places | dict.fromkeys(layers, "disk"), offload_folder=tmp_path
    )
    assert any(weight.is_meta for weight in offloaded.parameters())
    assert_same_answers(offloaded.predict(TEXTS), model.predict(TEXTS))
    vectors = {"hidec": "label_embeddings", "flat": "classifier", "seq2tree": "lm_head"}[kind]
    with pytest.raises(HidecError, match=f"{vectors} cannot be offloaded"):
        AutoModel.from_pretrained(trained(kind), device_map=places | {vectors: "disk"}, offload_folder=tmp_path)
