"""The constraint under every mode of `generate`."""

import copy
import itertools

import pytest
import torch
from generation_support import PROMPTS, accepted, all_texts, byte_tokenizer, encode, language_model, named_taxonomy

from constrained_generation import HidecError, Taxonomy, TaxonomyLogitsProcessor, prefix_allowed_tokens_fn
from constrained_generation.grammars.text_grammars import FORMS, build_grammar

TOKENIZER = byte_tokenizer()
SHOP = Taxonomy.from_paths(["Toys > Kites", "Toys > Other > Other", "Art"])
MODES = {
    "greedy": {},
    "sampling": {"do_sample": True, "num_return_sequences": 4, "temperature": 3.0},
    "top_k=1": {"do_sample": True, "top_k": 1},
    "small top_p": {"do_sample": True, "top_p": 0.01},
    "beams": {"num_beams": 3, "num_return_sequences": 2},
    "beam sampling": {"num_beams": 3, "do_sample": True},
    "beam sampling, top_k=1": {"num_beams": 3, "do_sample": True, "top_k": 1},
    "min_new_tokens": {"min_new_tokens": 50},
    "min_new_tokens, beams": {"min_new_tokens": 50, "num_beams": 2},
    "no_repeat_ngram_size": {"no_repeat_ngram_size": 1},
    "bad_words_ids": {"bad_words_ids": [[token] for token in TOKENIZER(" >")["input_ids"]], "num_beams": 2},
}


def generate(model, processor, prompts=PROMPTS, **options):
    return model.generate(**encode(model, prompts), logits_processor=[processor], **{"max_new_tokens": 150, **options})


def answers(model, output, prompts=PROMPTS):
    """Read with the tokenizer, not with the parser under test."""
    start = 1 if model.config.is_encoder_decoder else encode(model, prompts)["input_ids"].shape[1]
    return [text.strip() for text in TOKENIZER.batch_decode(output[:, start:], skip_special_tokens=True)]


@pytest.mark.parametrize("kind", ["gpt2", "t5", "bart"])
@pytest.mark.parametrize(("seed", "mode"), list(enumerate(MODES)))
def test_every_mode_gives_valid_answers(kind, seed, mode):
    model, taxonomy = language_model(kind), named_taxonomy(seed, graph=seed % 2)
    torch.manual_seed(seed)
    for form in FORMS:
        processor = TaxonomyLogitsProcessor(taxonomy, TOKENIZER, form=form, max_paths=2)
        output = generate(model, processor, **MODES[mode])
        assert set(answers(model, output)) <= all_texts(taxonomy, form, True, 2)
        assert {parsed.status for parsed in processor.parse(output)} == {"complete"}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("mode", ["top_k=1", "small top_p", "beam sampling"])
def test_half_precision(dtype, mode):
    model, processor = copy.deepcopy(language_model("gpt2")).to(dtype), TaxonomyLogitsProcessor(SHOP, TOKENIZER)
    assert set(answers(model, generate(model, processor, **MODES[mode]))) <= all_texts(SHOP, "path", True, 1)
    assert processor(torch.tensor([[7]]), torch.zeros(1, 320, dtype=dtype)).dtype == dtype


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("draft", ["assistant_model", "prompt_lookup_num_tokens"])
def test_assisted_decoding_equals_greedy(form, draft):
    model, processor = language_model("llama"), TaxonomyLogitsProcessor(named_taxonomy(1), TOKENIZER, form=form)
    for prompts in ([f"Art > Toys > a > ab | Other > {prompt}"] for prompt in PROMPTS):
        output = generate(model, processor, prompts, **{draft: language_model("llama", 1) if "model" in draft else 4})
        assert processor.parse(output)[0].status == "complete"
        assert torch.equal(output, generate(model, processor, prompts))


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}])
def test_inputs_embeds_are_constrained_from_the_first_step(options):
    model, processor = language_model("gpt2"), TaxonomyLogitsProcessor(SHOP, TOKENIZER)
    inputs = encode(model, PROMPTS)
    embedded = {
        "inputs_embeds": model.get_input_embeddings()(inputs["input_ids"]),
        "attention_mask": inputs["attention_mask"],
    }
    parsed = processor.parse(model.generate(**embedded, logits_processor=[processor], max_new_tokens=40, **options))
    assert parsed == processor.parse(generate(model, processor, **options))
    assert {row.status for row in parsed} == {"complete"}


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
@pytest.mark.parametrize("sample", [False, True])
def test_more_beams_than_paths(kind, sample):
    taxonomy = Taxonomy.from_paths(["Art", "Toys > Artificial life"])
    processor = TaxonomyLogitsProcessor(taxonomy, TOKENIZER)
    torch.manual_seed(0)
    parsed = processor.parse(
        generate(language_model(kind), processor, num_beams=8, num_return_sequences=8, do_sample=sample)
    )
    assert all(row.status == "complete" for row in parsed[::8])
    assert {id_ for row in parsed for id_ in row.ids} == {"Art", "Toys > Artificial life"}
    assert all(not row.ids for row in parsed if row.status != "complete")


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_a_reused_processor_or_function_equals_a_fresh_processor(kind):
    model, taxonomy = language_model(kind), named_taxonomy(2)
    processor, function = TaxonomyLogitsProcessor(taxonomy, TOKENIZER), prefix_allowed_tokens_fn(taxonomy, TOKENIZER)
    calls = [
        PROMPTS,
        PROMPTS,
        [p + " and some more words" for p in PROMPTS],
        ["a", "b"],
        ["Label:"],
        ["Label:!"],
        ["Label:!?"],
    ]
    for prompts, beams in itertools.product(calls, [4, 1]):
        fresh = TaxonomyLogitsProcessor(taxonomy, TOKENIZER)
        expected = generate(model, fresh, prompts, num_beams=beams)
        assert torch.equal(generate(model, processor, prompts, num_beams=beams), expected)
        assert processor.parse(expected) == fresh.parse(expected)
        options = {"prefix_allowed_tokens_fn": function, "num_beams": beams, "max_new_tokens": 150}
        assert torch.equal(model.generate(**encode(model, prompts), **options), expected)


def test_a_prompt_that_extends_the_last_output_needs_its_length():
    model, processor = language_model("gpt2"), TaxonomyLogitsProcessor(SHOP, TOKENIZER)
    first = generate(model, processor, ["Label:"])
    processor.prompt_length = first.shape[1]
    second = model.generate(first, logits_processor=[processor], max_new_tokens=40)
    assert processor.parse(second)[0].status == "complete"


def test_an_answer_that_is_cut_short_is_flagged():
    processor = TaxonomyLogitsProcessor(Taxonomy.from_paths(["Toys > Kites", "Art > Other"]), TOKENIZER)
    assert processor.parse(generate(language_model("t5"), processor, max_new_tokens=2)) == [("cut_off", [], [])] * 3


@pytest.mark.parametrize("form", FORMS)
def test_the_processor_and_the_function_allow_the_same_tokens_and_scores_stay(form):
    taxonomy, options = named_taxonomy(3, graph=True), {"form": form, "leaves_only": False}
    processor = TaxonomyLogitsProcessor(taxonomy, TOKENIZER, **options)
    function = prefix_allowed_tokens_fn(taxonomy, TOKENIZER, **options)
    stateless = TaxonomyLogitsProcessor(taxonomy, TOKENIZER, prompt_length=2, renormalize=True, **options)
    torch.manual_seed(0)
    rows = torch.full((6, 2), 9)
    for step in range(30):
        scores = torch.randn(6, 320)
        before, masked = scores.clone(), processor(rows, scores)
        assert torch.equal(scores, before) and torch.equal(masked[masked.isfinite()], scores[masked.isfinite()])
        assert [row.isfinite().nonzero()[:, 0].tolist() for row in masked] == [function(0, row) for row in rows]
        if step % 3 == 0:
            torch.testing.assert_close(stateless(rows, scores), masked.log_softmax(1))
        tokens = masked.argmax(1)
        tokens[-1] = 319 if step == 4 else tokens[-1]  # A dead row, which stays last while the others are reordered.
        rows = torch.cat([rows, tokens[:, None]], 1)[[*torch.randperm(5).tolist(), 5]]


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_renormalised_beam_equals_exhaustive_scoring(kind, seed):
    model, taxonomy = language_model(kind), named_taxonomy(seed)
    sequences = accepted(build_grammar(taxonomy, TOKENIZER, "path", False, None, None))
    prompt, expected = encode(model, PROMPTS[:1])["input_ids"], {}
    for tokens in sequences:
        with torch.no_grad():
            whole = torch.cat([prompt, torch.tensor([tokens])], 1)
            logits = (
                model(prompt, labels=torch.tensor([tokens])).logits if kind == "t5" else model(whole[:, :-1]).logits
            )
        choices = [sorted({other[n] for other in sequences if other[:n] == tokens[:n]}) for n in range(len(tokens))]
        steps = zip(logits[0, -len(tokens) :], tokens, choices, strict=True)
        expected[TOKENIZER.decode(tokens[:-1])] = sum(
            x[token] - x[among].logsumexp(0) for x, token, among in steps
        ).item()

    processor = TaxonomyLogitsProcessor(taxonomy, TOKENIZER, leaves_only=False, renormalize=True)
    width = dict.fromkeys(["num_beams", "num_return_sequences"], len(sequences))
    output = generate(
        model, processor, PROMPTS[:1], length_penalty=0.0, output_scores=True, return_dict_in_generate=True, **width
    )
    texts = TOKENIZER.batch_decode(
        output.sequences[:, 1 if kind == "t5" else prompt.shape[1] :], skip_special_tokens=True
    )
    assert dict(zip(texts, output.sequences_scores.tolist(), strict=True)) == pytest.approx(expected, abs=1e-3)


def test_misuse_is_explained():
    processor = TaxonomyLogitsProcessor(SHOP, TOKENIZER)
    with pytest.raises(HidecError, match="prompt_length"):
        processor.parse([[5, 6]])
    with pytest.raises(HidecError, match="too few"):
        processor(torch.tensor([[5]]), torch.zeros(1, 10))
    with pytest.raises(HidecError, match="prompt has 1 tokens"):
        TaxonomyLogitsProcessor(SHOP, TOKENIZER, prompt_length=4)(torch.tensor([[5]]), torch.zeros(1, 320))
