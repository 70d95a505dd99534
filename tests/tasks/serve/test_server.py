import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest
import schemathesis
import uvicorn
from hypothesis import HealthCheck, assume, given, settings
from schemathesis.specs.openapi.checks import positive_data_acceptance
from serving_support import TIMEOUT, HeldModel, WithoutAnswers, running, wait_until
from support import CHECKOUT, assert_same_answers, environment, random_model, ticket_rows

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import OnnxClassifier, init, load
from modeling_hidec.cli import main
from modeling_hidec.models.pipeline import OPTIONS
from modeling_hidec.tasks.serve import gate

TEXTS = [row["text"] for row in ticket_rows(8, seed=5)]


@pytest.fixture(scope="module")
def model(trained):
    return load(trained())


@pytest.fixture(scope="module")
def client(model):
    with running(model, max_bytes=10_000, max_rows=8) as client:
        yield client


def post(client, inputs, **parameters):
    return client.post("/predict", json={"inputs": inputs, "parameters": parameters})


@contextmanager
def busy(model, **options):
    """A server whose model is held in its first call. `send` returns once its request is in the queue."""
    held = HeldModel(model)
    with running(held, **options) as client, ThreadPoolExecutor(16) as pool:
        batcher = client.app.state.batcher

        def send(inputs, **parameters):
            before = batcher.waiting_rows
            response = pool.submit(post, client, inputs, **parameters)
            wait_until(lambda: batcher.waiting_rows > before or response.done())
            return response

        pool.submit(post, client, "first")
        wait_until(lambda: held.calls)
        try:
            yield held, send
        finally:
            held.release.set()


def test_the_answers_are_the_models(client, model):
    assert client.get("/health").status_code == 200
    assert_same_answers(post(client, TEXTS).json(), model.predict(TEXTS))
    assert_same_answers([client.post("/", json={"inputs": TEXTS[0]}).json()], model.predict(TEXTS[:1]))
    assert post(client, []).json() == []

    rows = [TEXTS[0], {"text": TEXTS[1], "block": model.taxonomy.ids[0]}]
    options = {"top_k": 2, "max_depth": 1, "allow": list(model.taxonomy.ids[:4])}
    assert_same_answers(post(client, rows, **options).json(), model.predict(rows, **options))


def test_every_option_of_the_pipeline_is_a_described_parameter(client):
    parameters = client.get("/openapi.json").json()["components"]["schemas"]["Parameters"]["properties"]
    assert set(parameters) == OPTIONS - {"rules"}  # A request must not name a file.
    assert all(parameter["description"].endswith(".") for parameter in parameters.values())


def test_half_a_surrogate_pair_is_a_text_like_any_other(client):
    body = b'{"inputs": "refund \\ud83d money", "parameters": {"explain": true}}'
    [answer] = client.post("/predict", content=body, headers={"Content-Type": "application/json"}).json()
    assert [step["name"] for step in answer["explanation"]] == answer["path"]


def test_waiting_requests_share_a_batch_if_their_options_agree(model):
    with busy(model) as (held, send):
        responses = [send(TEXTS[0]), send(TEXTS[1], top_k=2), send(TEXTS[2:5], explain=False), send(TEXTS[5], top_k=2)]
    assert held.calls == [["first"], [TEXTS[0], *TEXTS[2:5]], [TEXTS[1], TEXTS[5]]]
    answers = [response.result().json() for response in responses]
    assert_same_answers([answers[0], *answers[2]], model.predict(held.calls[1]))
    assert_same_answers([answers[1], answers[3]], model.predict(held.calls[2], top_k=2))


def test_a_bad_request_does_not_fail_its_batch(model):
    with busy(model) as (held, send):
        before = [send(text) for text in TEXTS[:2]]
        bad = send({"text": "bad", "start": "Nowhere"})
        after = [send(text) for text in TEXTS[2:4]]
    assert len(held.calls[1]) == 5
    assert bad.result().status_code == 422
    assert "'Nowhere' is not in the taxonomy" in bad.result().json()["error"]
    assert_same_answers([response.result().json() for response in before + after], model.predict(TEXTS[:4]))


def test_a_limit_that_breaks_a_promise_fails_only_its_own_request(model):
    class Promising(HeldModel):
        def predict(self, rows, automate=None):
            if automate and any("block" in row for row in rows):
                raise HidecError("No promise under limits.")
            return self.model.predict(rows)

    with busy(Promising(model)) as (held, send):
        responses = [send(row, automate=0.9) for row in (TEXTS[0], {"text": "a", "block": "Toys"}, TEXTS[1])]
    assert len(held.calls[1]) == 3
    assert [response.result().status_code for response in responses] == [200, 422, 200]


def test_texts_reach_the_model_as_they_were_sent_and_null_is_blank(model):
    texts = ["<p>ｒｅｆｕｎｄ &amp; more</p>", " ", ""]
    with running(blank := WithoutAnswers(model)) as client:
        assert post(client, [*texts, None, {"text": None}]).json() == [[]] * 5
        assert post(client, None).json() == []
    assert blank.calls == [[*texts, "", ""], [""]]


def test_a_stalled_upload_is_given_up(client, monkeypatch):
    monkeypatch.setattr(gate, "STALL_SECONDS", 0.05)
    with socket.create_connection((client.base_url.host, client.base_url.port), TIMEOUT) as connection:
        connection.sendall(
            b"POST / HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{"
        )
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")  # `read` ends when the server hangs up.


def test_a_full_queue_refuses_at_once(model):
    with busy(model, max_queue=3) as (_, send):
        accepted = send(TEXTS[:2])
        refused = send(TEXTS[:2]).result(TIMEOUT)
        assert send(TEXTS[:4]).result(TIMEOUT).status_code == 413
    assert refused.status_code == 429
    assert refused.headers["Retry-After"]
    assert accepted.result().status_code == 200


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"inputs": "a"', 422, "no valid JSON"),
        (b'{"inputs": "\xff"}', 400, "parsing the body"),
        (b'{"text": "a"}', 422, "inputs: Field required"),
        (b'{"inputs": [1]}', 422, "inputs: expected a text, a row, or a list of these"),
        (b'{"inputs": [{"text": {"a": 1}}]}', 422, "item 0"),
        (b'{"inputs": "a", "parameters": {"topk": 1}}', 422, "no parameter 'topk'. There are top_k"),
        (b'{"inputs": "a", "parameters": {"top_k": "3"}}', 422, "parameters.top_k"),
        (b'{"inputs": "a", "parameters": {"top_k": 101}}', 422, "100"),
        (b'{"inputs": "a", "parameters": {"min_score": NaN}}', 422, "finite"),
        (b'{"inputs": "a", "parameters": {"allow": 3}}', 422, "parameters.allow: expected a text"),
        (b'{"inputs": "a", "parameters": {"precision": 0.999}}', 422, "validation data"),
        (b'{"inputs": ["", "", "", "", "", "", "", "", ""]}', 413, "9 texts, and the limit is 8"),
        (b'{"inputs": "' + b"a" * 10_000 + b'"}', 413, "10,000 bytes"),
        ([b'{"inputs": "', b"a" * 6000, b"a" * 6000, b'"}'], 413, "10,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_cause(client, body, status, cause):
    response = client.post("/predict", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_a_body_that_is_not_marked_as_json(client):
    response = client.post("/predict", content='{"inputs": "a"}')
    assert response.status_code == 415
    assert "Content-Type" in response.json()["error"]


def test_the_token_guards_all_that_tells_of_the_model(model):
    with running(model, token="sesame") as client:
        document = client.get("/openapi.json").json()
        operations = [(method, path, own[method]) for path, own in document["paths"].items() for method in own]
        for method, path, operation in [*operations, ("post", "/", {"security": True})]:
            assert ("security" in operation) == (not path.endswith("/health"))
            for header in ({}, {"Authorization": "Bearer sesam"}, {"Authorization": "Basic !"}):
                status = client.request(method, path, headers=header).status_code
                assert status == (401 if "security" in operation else 200), path
        assert client.get("/model", headers={"Authorization": "Bearer sesame"}).status_code == 200
        assert client.get("/model", auth=("anyone", "sesame")).status_code == 200


def test_a_failure_is_logged_without_its_text(model, caplog):
    class Broken(HeldModel):
        def predict(self, rows, **options):
            raise ValueError(rows)

    with running(Broken(model)) as client:
        assert post(client, "my secret").status_code == 500
        assert client.get("/health").status_code == 200
    assert "ValueError" in caplog.text
    assert "secret" not in caplog.text


def test_the_facts_do_not_show_the_models_path(client, model):
    facts = client.get("/model").json()
    assert facts["name"] == "hidec"
    assert facts["nodes"] == len(model.taxonomy)
    assert facts["limits"] == {"max_bytes": 10_000, "max_rows": 8, "max_queue": 4096}


def test_the_search_puts_whole_matches_first():
    names = ["Toys", "Kite strings", "Gliders", "Kite", "Box kites"]
    extras = {"codes": [[], [], ["T.2"], [], []], "synonyms": [[], [], [], ["Drachen"], []]}
    taxonomy = Taxonomy(list("01234"), names, [[], [0], [0], [0], [3]], ["", "", "Like a kite", "", ""], **extras)
    with running(random_model(taxonomy)) as client:

        def found(query, **more):
            return [node["path"][-1] for node in client.get("/taxonomy", params={"q": query, **more}).json()]

        assert found("KITE") == ["Kite", "Box kites", "Kite strings", "Gliders"]
        assert found("kite", limit=1) == found("drachen") == ["Kite"]
        assert found("string kit") == ["Kite strings"]
        assert found("t.2") == ["Gliders"]
        assert found(" ") == ["Toys"]
        assert found("doll") == found("?!") == []
        assert found("glidres") == found("lgider") == found("toys gldi") == ["Gliders"]
        assert found("DRÄCHN") == ["Kite"]


def test_the_search_finds_index_entries(encoder, tmp_path):
    index = tmp_path / "index.csv"
    index.write_text("text,label\npuppet theatre,Dolls\nbox with string,Kites\n")
    taxonomy = Taxonomy.from_paths(["Toys > Dolls", "Toys > Kites"])
    model = init(taxonomy, tmp_path / "model", known=index, encoder=encoder, quiet=True)

    def found(client, query):
        return [(node["id"], node["entry"]) for node in client.get("/taxonomy", params={"q": query}).json()]

    with running(model) as client:
        assert found(client, "puppet theatre") == found(client, "pupet theatre") == [("Toys > Dolls", "puppet theatre")]
    with running(model, index=str(index)) as client:
        assert found(client, "strnig") == [("Toys > Kites", "box with string")]


@pytest.mark.filterwarnings("ignore:The data lacks")
@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_the_server_keeps_to_its_openapi_document(client, mode):
    """A well-formed request may still be refused, as for a label that the taxonomy lacks."""
    api = schemathesis.openapi.from_url(str(client.base_url.join("/openapi.json")))
    for operation in (found.ok() for found in api.get_all_operations()):
        if mode.is_negative and not (operation.body or operation.query):
            continue

        @given(operation.as_strategy(generation_mode=mode))
        @settings(max_examples=10, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
        def check(case):
            response = case.call()
            assume(response.status_code != 413)  # A random body may exceed this server's small limit.
            case.validate_response(response, excluded_checks=[positive_data_acceptance])

        check()


def test_a_port_that_is_taken_is_reported(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "model", "--port", str(taken.getsockname()[1])]) == 2
    assert "Change --host or --port" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("token", "flags", "starts"),
    [("", [], False), (" ", [], False), ("sesame", [], True), ("", ["--allow-anyone"], True)],
)
def test_other_machines_are_let_in_only_with_a_token_or_on_request(token, flags, starts, trained, monkeypatch, capsys):
    started = []
    create_server = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: create_server(("127.0.0.1", 0)))
    monkeypatch.setattr(uvicorn, "Config", lambda app, **_: app)  # It would take over the logging.
    monkeypatch.setattr(uvicorn.Server, "run", lambda server, sockets: started.append(server))
    monkeypatch.setenv("HIDEC_TOKEN", token)
    assert main(["serve", str(trained()), "--host", "0.0.0.0", *flags]) == (0 if starts else 2)
    assert bool(started) == starts
    assert ("Set HIDEC_TOKEN" in capsys.readouterr().err) != starts


@pytest.mark.slow
def test_an_export_is_served_until_sigterm_and_no_text_is_logged():
    export = CHECKOUT / "tests/released/export-2/hidec"
    command = [sys.executable, "-m", "modeling_hidec.cli", "serve", str(export), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment(HIDEC_TOKEN="sesame"), **pipes) as process:
        try:
            address = process.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            with httpx2.Client(base_url=address, timeout=TIMEOUT, trust_env=False) as client:
                assert client.get("/taxonomy?q=secret").status_code == 401

                def body():
                    """The signal comes between the two halves of the request."""
                    yield b'{"inputs": "my secret'
                    assert client.get("/health").status_code == 200
                    process.send_signal(signal.SIGTERM)
                    wait_until(lambda: has_stopped_listening(client))
                    yield b' refund"}'

                headers = {"Authorization": "Bearer sesame", "Content-Type": "application/json"}
                answers = client.post("/predict", content=body(), headers=headers).json()
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()
        assert "secret" not in process.stdout.read()
    assert_same_answers([answers], OnnxClassifier(export).predict(["my secret refund"]))


def has_stopped_listening(client):
    try:
        client.get("/health")
    except httpx2.TransportError:
        return True
    return False
