import runpy

import pytest
from generation_support import PROMPTS, all_texts, byte_tokenizer, encode, language_model, named_taxonomy
from support import CHECKOUT, assert_same_answers
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from constrained_generation import HidecError, Taxonomy, TaxonomyLogitsProcessor, classify
from constrained_generation.grammars.text_grammars import FORMS

TOKENIZER = byte_tokenizer()
TEXTS = [*PROMPTS, "Other art", "ab", "Kites, kites and more kites"]


def assert_equals_greedy(model, tokenizer, taxonomy, texts, prompts, chat=None, **options):
    processor = TaxonomyLogitsProcessor(taxonomy, tokenizer, max_paths=3, **options)
    output = model.generate(**encode(model, prompts, tokenizer), logits_processor=[processor], max_new_tokens=200)
    found = classify(
        model, tokenizer, taxonomy, texts, prompt="{text}", batch_size=4, max_paths=3, chat=chat, **options
    )
    assert [[answer["id"] for answer in row] for row in found] == [row.ids for row in processor.parse(output)]


@pytest.mark.parametrize("kind", ["gpt2", "llama", "gemma2", "t5", "bart"])
@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_one_beam_gives_the_answers_of_greedy_generate(kind, seed, form):
    taxonomy = named_taxonomy(seed, 14, graph=seed == 1)
    assert_equals_greedy(language_model(kind), TOKENIZER, taxonomy, TEXTS, TEXTS, form=form, leaves_only=seed > 0)


@pytest.mark.parametrize("kind", ["gpt2", "gemma2", "t5"])
def test_a_wide_beam_gives_every_path_its_probability(kind):
    model, taxonomy = language_model(kind), named_taxonomy(0)
    count = len(all_texts(taxonomy, "path", True, 1))
    processor = TaxonomyLogitsProcessor(taxonomy, TOKENIZER, renormalize=True)
    options = {"length_penalty": 0.0, "output_scores": True, "return_dict_in_generate": True, "max_new_tokens": 60}
    options |= dict.fromkeys(["num_beams", "num_return_sequences"], 2 * count)
    output = model.generate(**encode(model, TEXTS[:1]), logits_processor=[processor], **options)
    expected = {}
    for row, score in zip(processor.parse(output), output.sequences_scores.exp().tolist(), strict=True):
        expected[row.ids[0]] = expected.get(row.ids[0], 0) + score

    answers = classify(model, TOKENIZER, taxonomy, TEXTS, prompt="{text}", num_beams=2 * count)
    assert {answer["id"]: answer["score"] for answer in answers[0]} == pytest.approx(expected, abs=1e-4)
    assert [answer["score"] for answer in answers[0]] == sorted((a["score"] for a in answers[0]), reverse=True)
    assert all(sum(answer["score"] for answer in row) == pytest.approx(1) for row in answers)


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_answers_do_not_depend_on_the_batch(kind):
    arguments = language_model(kind), TOKENIZER, named_taxonomy(4, 14), TEXTS
    assert_same_answers(classify(*arguments, num_beams=3), classify(*arguments, num_beams=3, batch_size=1), 1e-4)


def test_forced_tokens_go_in_chunks_and_a_forced_end_is_never_fed():
    model, shapes = language_model("t5"), []
    taxonomy = Taxonomy.from_paths([["Toys", "Artificial life", name, "Art history"] for name in ("Kites", "Shoes")])
    hook = model.decoder.embed_tokens.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    classify(model, TOKENIZER, taxonomy, ["a"])
    hook.remove()
    chunk = TOKENIZER("Toys > Artificial life >")["input_ids"]
    assert len(shapes) == 2 and len(chunk) <= shapes[1][1] <= len(chunk) + 2


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("one", {}, "list of texts"),
        ([None], {}, "list of texts"),
        (["a"], {"prompt": "x"}, "needs {text}"),
        (["a"], {"num_beams": 0}, "1 or more"),
    ],
)
def test_misuse_is_explained(texts, options, message):
    with pytest.raises(HidecError, match=message):
        classify(language_model("t5"), TOKENIZER, named_taxonomy(0), texts, **options)


@pytest.mark.slow
def test_flan_t5():
    name, taxonomy = (
        "google/flan-t5-small",
        Taxonomy.from_paths(["Sports > Football", "Sports > Tennis", "Food > Pizza"]),
    )
    texts = [f"What is this about? {text}" for text in ("She won Wimbledon with her backhand.", "Pizza with cheese.")]
    model = AutoModelForSeq2SeqLM.from_pretrained(name)
    assert_equals_greedy(model, AutoTokenizer.from_pretrained(name), taxonomy, texts, texts)


@pytest.mark.slow
def test_the_chat_model_example():
    names = runpy.run_path(str(CHECKOUT / "examples/constrain_a_chat_model.py"))
    assert names["parsed"].status == "complete"
    model, tokenizer, texts = names["model"], names["tokenizer"], ["My parcel is late.", "Refund me!"]
    chats = [[{"role": "user", "content": text}] for text in texts]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    assert_equals_greedy(model, tokenizer, names["taxonomy"], texts, prompts)
