"""Each form allows exactly its answers, whatever the taxonomy and the tokenizer."""

import itertools

import pytest
from generation_support import accepted, all_routes, all_texts, byte_tokenizer, named_taxonomy
from support import tiny_tokenizer
from transformers import AutoTokenizer

from constrained_generation import HidecError, Taxonomy, TaxonomyLogitsProcessor, prefix_allowed_tokens_fn
from constrained_generation.grammars.text_grammars import FORMS, build_grammar

REAL = ["google-t5/t5-small", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
ODD_NAMES = [
    "Art",
    "Artificial life",
    "Müsli",
    "玩具",
    "书籍",
    "🙂",
    "🙃",
    "Age",
    "Age > 5",
    "Age >5",
    "a | b",
    "POP",
    "</s>",
]


@pytest.fixture(scope="module", params=REAL)
def real_tokenizer(request):
    return AutoTokenizer.from_pretrained(request.param)


@pytest.mark.parametrize(("form", "leaves_only", "graph"), list(itertools.product(FORMS, [True, False], [True, False])))
@pytest.mark.parametrize("seed", range(3))
def test_a_grammar_accepts_exactly_the_forms_answers(form, leaves_only, graph, seed):
    taxonomy, tokenizer, most = named_taxonomy(seed, 6, graph), byte_tokenizer(), 2 if seed or not leaves_only else 9
    grammar = build_grammar(taxonomy, tokenizer, form, leaves_only, most, None)
    sequences = accepted(grammar)
    texts = [tokenizer.decode(tokens[:-1]) for tokens in sequences]
    expected = all_texts(
        taxonomy, form, leaves_only, min(most, len({r[-1] for r in all_routes(taxonomy, leaves_only)}))
    )
    assert sorted(texts) == sorted(start + text for text in expected for start in ("", " "))

    reached = set()
    for tokens, text in zip(sequences, texts, strict=True):
        status, ids, paths = grammar.parse(tokens)
        assert status == "complete" and 0 < len(ids) == len(set(ids))
        assert form == "depth_first" or " | ".join(map(" > ".join, paths)) == text.strip()
        reached |= {(id_, *path) for id_, path in zip(ids, paths, strict=True)}
    routes = all_routes(taxonomy, leaves_only)
    assert reached == {(taxonomy.ids[route[-1]], *(taxonomy.names[n] for n in route)) for route in routes}


def test_cut_off_and_dead_sequences_are_flagged():
    tokenizer, taxonomy = byte_tokenizer(), Taxonomy.from_paths(["Toys > Kites", "Art history"])
    processor = TaxonomyLogitsProcessor(taxonomy, tokenizer, form="paths")
    texts = ["Art history</s><pad>", "Art history | Toys", "Art", "Toys</s>", "Art history | Art history</s>"]
    assert processor.parse(tokenizer(texts)["input_ids"], prompt_length=0) == [
        ("complete", ["Art history"], [["Art history"]]),
        ("cut_off", ["Art history"], [["Art history"]]),
        ("cut_off", [], []),
        ("dead", [], []),
        ("dead", [], []),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_odd_names_come_back_as_the_right_node(form, real_tokenizer):
    with pytest.warns(UserWarning, match="Siblings"):
        edges = [(None, name) for name in [*ODD_NAMES, "twin"]] + [
            (a, f"{a}/{b}") for a in ODD_NAMES[3:8] for b in ODD_NAMES
        ]
        taxonomy = Taxonomy.from_edges(
            edges, {child: child.partition("/")[2] for a, child in edges if a} | {"twin": "Art"}
        )
    grammar = build_grammar(taxonomy, real_tokenizer, form, False, 1, None)
    assert {id_ for tokens in accepted(grammar) for id_ in grammar.parse(tokens).ids} == set(taxonomy.ids)


@pytest.mark.slow
@pytest.mark.parametrize(("prompt", "gap"), [("Label:", " "), ("Label: ", ""), ("Label:\n", "")])
def test_the_natural_spelling_is_allowed_after_any_prompt(prompt, gap, real_tokenizer):
    paths = ["Art > Oil painting (19th century)", "Artificial life", "Müsli > 3D printing"]
    processor = TaxonomyLogitsProcessor(Taxonomy.from_paths(paths), real_tokenizer)
    start = real_tokenizer(prompt.rstrip(" "), add_special_tokens=False)["input_ids"]
    for path in paths:
        tokens = real_tokenizer(prompt + gap + path, add_special_tokens=False)["input_ids"]
        shared = sum(a == b for a, b in zip(start, tokens, strict=False))
        assert processor.parse([[*tokens, real_tokenizer.eos_token_id]], shared)[0].ids == [path]


@pytest.mark.parametrize("build", [TaxonomyLogitsProcessor, prefix_allowed_tokens_fn])
@pytest.mark.parametrize(
    ("options", "message"),
    [({"form": "tree"}, "one of path"), ({"max_paths": 0}, "max_paths"), ({"eos_token_id": [1, 2]}, "one end-of")],
)
def test_bad_options_are_refused(build, options, message):
    with pytest.raises(HidecError, match=message):
        build(Taxonomy.from_paths(["A"]), byte_tokenizer(), **options)


def test_a_tokenizer_that_cannot_tell_labels_apart_is_refused():
    with pytest.raises(HidecError, match="cannot tell"):
        TaxonomyLogitsProcessor(Taxonomy.from_paths(["x > y", "z > y"]), tiny_tokenizer(), eos_token_id=0)
