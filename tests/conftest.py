import os
import shutil

import pytest
from filelock import FileLock
from huggingface_hub import constants
from huggingface_hub.utils import _http
from loopback_hub import TOKEN, Hub


def pytest_addoption(parser):
    parser.addoption("--oldest-transformers", help="a folder in which the oldest supported transformers is installed")


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time, and the test processes must agree on every test's name."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None and not os.environ.get("CI"):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic", "--disable-gpu"])


@pytest.fixture
def page(browser):
    """As wide as a phone. No script may fail, and no request may leave the server."""
    from playwright.sync_api import expect

    page = browser.new_context(viewport={"width": 360, "height": 740}).new_page()
    page.set_default_timeout(60_000)
    expect.set_options(timeout=60_000)
    errors = []
    addresses = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: addresses.append(request.url))
    yield page
    assert not errors
    assert all(address.startswith(page.url.partition("#")[0]) for address in addresses)
    page.context.close()


@pytest.fixture(scope="session")
def server():
    with Hub() as server:
        yield server
        server.shutdown()


@pytest.fixture
def hub(server, monkeypatch, tmp_path):
    server.empty()
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_TOKEN_PATH": str(tmp_path / "none"),
    }
    for name, value in (settings | {"HF_HUB_DISABLE_XET": True, "HF_HUB_OFFLINE": False}).items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(_http.time, "sleep", lambda seconds: None)  # The client waits between its retries.
    monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # It keeps the first address that it sees.
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    return server


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny BERT that knows the words of `support.ticket_rows`."""
    import torch
    from accelerate import Accelerator
    from support import tiny_bert, tiny_tokenizer

    torch.set_num_threads(1)
    Accelerator(mixed_precision="no")  # Every training in this process follows it, on any hardware.
    folder = tmp_path_factory.mktemp("private") / "tiny-bert"
    tiny_bert().save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def t5(tmp_path_factory):
    """The folder of a tiny T5 with the same words."""
    from support import tiny_t5, tiny_tokenizer

    folder = tmp_path_factory.mktemp("private") / "tiny-t5"
    tiny_t5().save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def trained(encoder, t5, tmp_path_factory, request):
    """`trained(model, multi_path)` gives the folder of a checkpoint, which tests must not change."""
    from support import QUICK, TINY_RATES, ticket_rows

    from modeling_hidec import train

    shared = tmp_path_factory.getbasetemp()
    if hasattr(request.config, "workerinput"):  # The processes of pytest-xdist train each model only once.
        shared = shared.parent

    def make(output, model, multi_path):
        rows = ticket_rows(180, 0, multi_path)
        seen = {row["text"] for row in rows}
        validation = [row for row in ticket_rows(60, 1, multi_path) if row["text"] not in seen]
        options = {"encoder": t5 if model == "seq2tree" else encoder, "model": model, "recipe": "full"}
        options["epochs"] = 25 if model == "seq2tree" else 12
        train(rows, output, validation=validation, **options, **TINY_RATES, **QUICK)

    def checkpoint(model="hidec", multi_path=False):
        folder = shared / ("trained-multi-path" if multi_path else "trained-single-path")
        with FileLock(f"{folder}-{model}.lock"):
            if not (folder / model).exists():
                make(folder / model, model, multi_path)
        return folder / model

    return checkpoint


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """A calibrated model and its export, which takes many seconds to make."""
    from support import ticket_rows

    from modeling_hidec import calibrate, export_onnx, load

    model = calibrate(load(trained()), ticket_rows(300, 3), quiet=True)
    return model, export_onnx(model, tmp_path_factory.mktemp("export") / "onnx", quiet=True)
