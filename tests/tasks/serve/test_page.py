import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import numpy as np
import pytest
from playwright.sync_api import expect
from serving_support import HeldModel, WithoutAnswers, running
from support import WORDS, random_model

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import load
from modeling_hidec.core.promise import THRESHOLDS, evidence_of


def classify(page, text):
    page.get_by_label("Text", exact=True).fill(text)
    page.get_by_role("button", name="Classify").click()
    expect(page.locator("#result")).to_be_visible()


def test_the_page_shows_paths_scores_and_words(page, trained):
    model = load(trained())
    text = "🦔🦔 please refund my money"
    [[best]] = model.predict([text], top_k=1, explain=True)
    [[top]] = model.predict([text], top_k=1, max_depth=1)
    with running(model, token="sesame") as client:
        page.goto(str(client.base_url))
        page.get_by_label("token").fill("sesame")
        page.get_by_role("button", name="Open").click()
        classify(page, text)

        expect(page.locator("[aria-pressed=true] .name")).to_have_text(best["path"][-1])
        expect(page.locator("#words")).to_be_in_viewport()
        first = page.locator("#tree > ul > li > button").first
        expect(first.locator(".name")).to_have_text(top["label"])
        assert float(first.locator(".score").inner_text().strip(">%")) == pytest.approx(100 * top["score"], abs=1)
        first.click()
        words = sorted(best["explanation"][0]["words"], key=lambda word: word["start"])
        assert words
        expect(page.locator("#words mark")).to_have_text([word["word"] for word in words])
        expect(page.locator("#words")).to_have_text(text)
        expect(page.locator("#decision")).to_contain_text("Nothing is automated yet")  # It has too few validation rows.
        expect(page.get_by_label("Automate at")).to_be_hidden()


def test_only_levels_that_can_be_kept_are_offered_and_a_review_has_its_reason(page, trained):
    model = load(trained())
    answers = np.ones((len(THRESHOLDS), 100), int)
    evidence = evidence_of(answers, answers * (np.array(THRESHOLDS) < 0.9)[:, None])  # Right from 0.9 on.
    model.set_calibration(replace(model.calibration, evidence=evidence, automation=evidence, min_familiarity=None))
    texts = [f"{one} {two}" for one in WORDS[11:] for two in WORDS[11:16]]
    verdicts = model.assess(texts, automate=0.95)
    by_reason = {verdict.reason: text for text, verdict in zip(texts, verdicts, strict=True) if verdict.answers}
    with running(model) as client:
        page.goto(str(client.base_url))
        expect(page.locator("#automate option")).to_have_text(["90%", "95%"])
        classify(page, by_reason[None])
        expect(page.locator("#decision")).to_contain_text("Would be automated. At least 95%")
        classify(page, by_reason["not sure enough"])
        expect(page.locator("#decision")).to_contain_text("must be 90% sure")


def test_a_code_can_be_copied_a_cut_is_told_and_an_old_answer_goes(page):
    taxonomy = Taxonomy(["11", "1111"], ["Farming", "Grain"], [[], [0]])
    model = HeldModel(random_model(taxonomy, single_path=True))
    page.context.grant_permissions(["clipboard-read"])
    with running(model) as client:
        page.goto(str(client.base_url))
        page.get_by_label("Text", exact=True).fill("refund " * 3000)
        page.get_by_role("button", name="Classify").click()
        expect(page.locator("#status")).to_have_text("Classifying…")
        model.release.set()
        expect(page.locator("#cut")).to_contain_text("too long")
        expect(page.locator("#tree .code")).to_have_text(["11", "1111"])
        page.get_by_label("Text", exact=True).fill("refund")
        expect(page.locator("#result")).to_be_hidden()
        classify(page, "refund")
        expect(page.locator("#cut")).to_be_hidden()

        page.get_by_label("Look up a label").fill("grian")
        page.keyboard.press("Enter")
        page.locator("#looked-up").get_by_role("button", name="Copy code").click()
        assert page.evaluate("navigator.clipboard.readText()") == "1111"


def test_a_wrong_or_changed_token_keeps_the_form_and_the_text(page):
    model = random_model(Taxonomy.from_paths(["A > B", "C"]))

    def enter(token):
        page.get_by_label("token").fill(token)
        page.get_by_role("button", name="Open").click()

    with running(model, token="sesame") as client:
        page.goto(str(client.base_url))
        enter("“sesame”")
        expect(page.locator("#error")).to_contain_text("That is not the token")
        enter("sesame")
        classify(page, "refund")
    page.get_by_role("button", name="Classify").click()
    expect(page.locator("#error")).to_contain_text("cannot be reached")
    with running(model, token="it’s new", port=client.base_url.port):
        page.get_by_role("button", name="Classify").click()
        expect(page.locator("#error")).to_contain_text("token has changed")
        enter("it’s new")
        expect(page.locator("#login")).to_be_hidden()
        expect(page.get_by_label("Text", exact=True)).to_have_value("refund")
        classify(page, "refund")


class Proxy(BaseHTTPRequestHandler):
    """Serves the server's `upstream` below /model, and fails with a page of HTML as real proxies do."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        address = f"{self.server.upstream}{self.path.removeprefix('/model')}"
        try:
            reply = httpx2.request(self.command, address, content=body, headers=dict(self.headers), trust_env=False)
        except httpx2.ConnectError:
            self.send_error(502)
            return
        self.send_response(reply.status_code)
        self.send_header("Content-Type", reply.headers["content-type"])
        self.end_headers()
        self.wfile.write(reply.content)

    do_POST = do_GET


def test_the_page_works_behind_a_proxy_and_tells_its_error_plainly(page):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        with running(random_model(Taxonomy.from_paths(["A > B", "C"]))) as client:
            proxy.upstream = str(client.base_url).rstrip("/")
            page.goto(f"http://127.0.0.1:{proxy.server_port}/model/")
            classify(page, "refund")
        page.get_by_role("button", name="Classify").click()
        expect(page.locator("#error")).to_have_text("The server did not answer (error 502). Try again in a moment.")
        expect(page.locator("#result")).to_be_hidden()
        proxy.shutdown()


def test_the_page_says_when_a_text_has_nothing_to_read(page):
    with running(WithoutAnswers(random_model(Taxonomy.from_paths(["A > B", "C"])))) as client:
        page.goto(str(client.base_url))
        classify(page, "<br>")
        expect(page.locator("#tree")).to_have_text("This text has nothing that the model can read.")


def test_names_stay_text_and_fit_a_phone_and_a_model_need_not_explain(page):
    class LikeAnExport(HeldModel):
        def predict(self, rows, explain=False, **options):
            if explain:
                raise HidecError("No gradients.")
            return self.model.predict(rows, **options)

    names = ["<img src=x onerror=alert(1)>", "Long" * 40, *(f"Level {level}" for level in range(6))]
    with running(LikeAnExport(random_model(Taxonomy.from_paths([names]), single_path=True))) as client:
        page.goto(str(client.base_url))
        classify(page, "<b>refund</b>")
        expect(page.locator("#tree .name").first).to_have_text(names[0])
        expect(page.locator("#words")).to_have_text("This model cannot show them.")
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
