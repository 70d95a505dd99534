"""A Hub that fails or never answers neither stalls a command nor changes a model."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from huggingface_hub import constants, snapshot_download
from safetensors.torch import save
from support import CHECKOUT, QUICK, ticket_rows
from torch import eye

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import init, load, train
from modeling_hidec.cli import main
from modeling_hidec.manifest import hub as hub_access

TAXONOMY = Taxonomy.from_paths(["Toys > Kites", "Toys > Dolls", "Gift cards"])
MODULES = [{"path": path, "type": path[2:] or "Transformer"} for path in ("", "1_Pooling", "2_Dense")]
SENTENCE_FILES = {
    "modules.json": json.dumps(MODULES).encode(),
    "1_Pooling/config.json": b'{"pooling_mode": "cls"}',
    "2_Dense/config.json": b'{"in_features": 32, "out_features": 8, "bias": false}',
    "2_Dense/model.safetensors": save({"linear.weight": eye(8, 32)}),
    "config_sentence_transformers.json": b'{"prompts": {"query": "about "}}',
}

pytestmark = pytest.mark.filterwarnings("ignore:The Hugging Face Hub does not answer")


@pytest.fixture(autouse=True)
def repositories(hub, encoder, t5, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    released = CHECKOUT / "tests/released/format-4"
    folders = {"plain": encoder, "t5": t5, "hidec": released / "hidec", "instant": released / "instant"}
    for name, folder in folders.items():
        hub.repos["model", f"me/{name}"] = {"main": {file.name: file.read_bytes() for file in Path(folder).iterdir()}}
    hub.repos["model", "me/sentence"] = {"main": hub.files("me/plain") | SENTENCE_FILES}


@contextmanager
def silent_hub():
    """It takes connections and never answers. The code inside must call it just once."""
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.MonkeyPatch.context() as patch:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        patch.setattr(constants, "ENDPOINT", url)
        patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        patch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.1)
        patch.setattr(hub_access, "PATIENCE_SECONDS", 0.1)
        rescue = threading.Timer(120, server.close)
        rescue.start()
        try:
            yield
        finally:
            rescue.cancel()
        server.setblocking(False)
        calls = 0
        with suppress(BlockingIOError):
            while True:
                server.accept()[0].close()
                calls += 1
    assert calls == 1 and not constants.HF_HUB_OFFLINE


@pytest.mark.parametrize("name", SENTENCE_FILES)
def test_a_part_of_the_encoder_that_fails_to_arrive_is_not_taken_for_absent(name, hub, tmp_path):
    hub.fault = (name, "drop")
    with pytest.raises(HidecError, match=f"Cannot get {name}"):
        init(TAXONOMY, tmp_path / "model", encoder="me/sentence", quiet=True)
    with silent_hub(), pytest.raises(HidecError):
        init(TAXONOMY, tmp_path / "model", encoder="me/sentence", quiet=True)


def test_a_part_of_a_checkpoint_that_fails_to_arrive_is_not_called_damage(hub):
    hub.fault = ("tokenizer_config.json", "drop")
    with pytest.raises(HidecError, match=r"Cannot get tokenizer_config\.json"):
        load("me/hidec")


@pytest.mark.parametrize(
    "options",
    [
        {"encoder": "me/sentence"},
        {"encoder": "me/plain", "recipe": "instant"},
        {"encoder": "me/t5", "model": "seq2tree", "epochs": 0},
    ],
)
def test_training_takes_the_cached_encoder(options, tmp_path):
    online = train(ticket_rows(12), tmp_path / "online", **options, **QUICK)
    with silent_hub():
        offline = train(ticket_rows(12), tmp_path / "offline", **options, **QUICK)
    assert offline.predict(["kites"], top_k=2) == online.predict(["kites"], top_k=2)


def test_a_mirror_whose_404_gives_no_reason_is_asked_for_its_list_of_files(hub, tmp_path):
    hub.fault = ("modules.json", 404)
    with pytest.raises(HidecError, match="Cannot load the encoder me/sentence"):
        init(TAXONOMY, tmp_path / "sentence", encoder="me/sentence", quiet=True)
    init(TAXONOMY, tmp_path / "online", encoder="me/plain", quiet=True)
    with silent_hub():
        assert init(TAXONOMY, tmp_path / "offline", encoder="me/plain", quiet=True).config.pooling == "mean"


def test_an_encoder_that_was_downloaded_whole_is_known_to_have_no_modules(tmp_path):
    snapshot_download("me/plain")
    with silent_hub(), pytest.warns(UserWarning, match="this machine's copy of me/plain"):
        assert init(TAXONOMY, tmp_path / "model", encoder="me/plain", quiet=True).config.pooling == "mean"


@pytest.mark.parametrize("name", ["me/hidec", "me/instant"])
def test_prediction_takes_the_cached_model_and_without_one_says_why_it_cannot(name, capsys):
    command = ["predict", name, "--text", "kites wind"]
    with silent_hub():
        assert main(command) == 2
    assert "Hub does not answer, and this machine has no copy" in capsys.readouterr().err
    assert main(command) == 0
    online = capsys.readouterr().out
    with silent_hub():
        assert main(command) == 0
    assert capsys.readouterr().out == online
