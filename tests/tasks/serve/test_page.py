import pytest
from playwright.sync_api import expect
from serving_support import HeldModel, WithoutAnswers, running
from support import random_model

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import load

PHONE = {"width": 360, "height": 740}


@pytest.fixture
def page(browser):
    """No script may fail, and no request may leave the server."""
    page = browser.new_context(viewport=PHONE).new_page()
    page.set_default_timeout(30_000)
    expect.set_options(timeout=30_000)
    errors = []
    addresses = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: addresses.append(request.url))
    yield page
    assert not errors
    assert all(address.startswith(page.url) for address in addresses)
    page.context.close()


def classify(page, text):
    page.get_by_label("Text", exact=True).fill(text)
    page.get_by_role("button", name="Classify").click()
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false")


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
        first = page.locator("#tree > ul > li > button").first
        expect(first.locator(".name")).to_have_text(top["label"])
        assert float(first.locator(".score").inner_text().strip(">%")) == pytest.approx(100 * top["score"], abs=1)
        first.click()
        words = sorted(best["explanation"][0]["words"], key=lambda word: word["start"])
        assert words
        expect(page.locator("#words mark")).to_have_text([word["word"] for word in words])
        expect(page.locator("#words")).to_have_text(text)
        expect(page.locator("#decision")).to_contain_text("Cannot be automated")  # It has too few validation rows.


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"decision": "auto"}, "Would be automated as A > B"),
        ({"decision": "review", "reason": "not sure enough"}, "Goes to review: not sure enough."),
    ],
)
def test_the_page_shows_the_decision(page, fields, shown):
    def answer(route):
        if route.request.post_data_json["parameters"] == {"automate": 0.99}:
            route.fulfill(json=[{"label": "A > B", **fields}])
        else:
            route.continue_()

    with running(random_model(Taxonomy.from_paths(["A > B", "C"]))) as client:
        page.route("**/predict", answer)
        page.goto(str(client.base_url))
        page.get_by_label("Automate at").select_option("99%")
        classify(page, "refund")
        expect(page.locator("#decision")).to_have_text(shown)


def test_the_page_says_when_a_text_has_nothing_to_read(page):
    with running(WithoutAnswers(random_model(Taxonomy.from_paths(["A > B", "C"])))) as client:
        page.goto(str(client.base_url))
        classify(page, "<br>")
        expect(page.locator("#tree")).to_have_text("This text has nothing that the model can read.")
        expect(page.locator("#decision")).to_contain_text("Goes to review")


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
        expect(page.locator("#words")).to_have_text("No gradients.")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
