"""The first step of every text."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling_hidec.core.text import MOST_READ, MOST_WRITTEN, readable, text_digests, traced

CASES = {
    "a styled block": ('<div style="color: red"><p class=lead>Hair <b>sal</b>on</p></div>', "Hair salon"),
    "cells": ("<table><tr><td>red</td><td>kite</td></tr></table>", "red\nkite"),
    "a comparison": ("<p> if a<b then the refund fails", "if a<b then the refund fails"),
    "two comparisons": ("<p>if a<b and c>d then stop</p>", "if a<b and c>d then stop"),
    "deep nesting": (300 * "<div>" + "kite" + 300 * "</div>", "kite"),
    "words behind the end": ("<html><body><p>My bell broke</p></body></html>Order 17", "My bell broke\nOrder 17"),
    "what a browser hides": ("<style>p>b{top:0}</style><!-- a <b>note</b> --><p>kite<script>a<b</script>", "kite"),
    "an open script": ("<p>the <script> tag is blocked", "the\ntag is blocked"),
    "a cut-off page": ('<span style="top:0">red kite', "red kite"),
    "Word's tags": ("<!DOCTYPE html><P>red<o:p></o:p></P>", "red"),
    "quotes within quotes": ('<div style="font-family:"Segoe UI",Arial; color:#333">kite</div>', "kite"),
    "escaped quotes": (r'<p class=\"MsoNormal\" title="a>b">kite', "kite"),
    "escaped markup": ("&lt;div style=&quot;top:0&quot;&gt;R&amp;amp;D&lt;/div&gt;", "R&D"),
    "bare attributes": ("<table border><tr><td nowrap>kite</table>", "kite"),
    "a mail's head": ('<head><title>News</title></head><div style="display: none">Hi <b>you</b></div>kite', "kite"),
    "spans side by side": ("<span>hair</span><span>salon</span>", "hair\nsalon"),
    "a cut-off tag": ('<p>kite</p><img src="data:image/png;base64,iVBOR', "kite"),
    "a tag in plain text": ("the <select> of List<String>, <ann@example.org>", None),
    "entities": ("R&amp;D&nbsp;caf&eacute; &#x41;&#66; &notes; a&b", "R&D café AB &notes; a&b"),
    "full width": ("ｈａｉｒ\u3000ｓａｌｏｎ ﬁne", "hair salon fine"),
    "invisible characters": ("\ufeffre\xadfund\u200b\x00now\ud83d", "refund now"),
    "line ends": (" one\r\n\r\ntwo\rthree\t four ", "one\ntwo\nthree four"),
    "only markup": ("<p>&nbsp;</p><br>", ""),
}
PIECES = ["<p>", "</b>", "<br>", "<", ">", "&amp;", "&#769;", "&", " ", "\r\n", "e", "\u0301", "ﬁ", "ｶ", "ﾞ", "ᄀ", "ᅡ"]


@pytest.mark.parametrize("case", CASES)
def test_what_a_model_reads(case):
    text, expected = CASES[case]
    assert readable(text) == (text if expected is None else expected)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_the_result_is_folded_and_each_character_has_its_origin(text):
    result, spans = traced(text)
    assert result == readable(text)
    assert unicodedata.is_normalized("NFKC", result)
    assert len(spans) == len(result) and spans == sorted(spans)
    for character, (start, end) in zip(result, spans, strict=True):
        source = text[start:end]
        assert character.isspace() or character == source or not source.isascii() or "&" in source


@pytest.mark.parametrize("piece", ["<a x='", "<script>", "<!--", "<b c ", "<", "&a", "<p x=1", "<i display:none>"])
def test_unfinished_markup_is_not_searched_again_and_again(piece):
    """With a search to the end from each piece, this would never finish."""
    assert readable("<p>kite<br>" + 300_000 * piece).startswith("kite")


def test_digests_are_the_same_in_every_release():
    assert text_digests(["Red kite!", "<p>ｒｅｄ-KITE</p>"]).tolist() == 2 * [3580248115280088393]


def test_only_the_beginning_of_an_endless_text_is_read():
    endless = "<p>" + "word" * MOST_READ
    assert readable(endless) == traced(endless)[0] == "word" * (MOST_READ // 4)
    assert readable("<p>" + " " * MOST_WRITTEN + "late") == ""
