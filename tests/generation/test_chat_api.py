import json
import subprocess
import sys
import threading
from functools import partial
from types import SimpleNamespace

import httpx2
import openai
import pytest
from chat_server import chat_server, options_of, text_of
from support import environment

from constrained_generation import HidecError, Taxonomy
from constrained_generation.generation.chat_api import ask_chat_api

PATHS = ["Men > Shoes", "Women > Shoes", "Toys > Kites", "Toys > Dolls"]
TAXONOMY = Taxonomy.from_paths(PATHS, {"Toys > Kites": "They fly\non a string."})


@pytest.fixture(autouse=True)
def own_key(monkeypatch):
    monkeypatch.setenv("HIDEC_LLM_KEY", "our-key")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"secret-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret-team\nuser-agent: secret-agent")


@pytest.fixture
def ask(tmp_path):
    def ask(server, texts, **options):
        defaults = {"url": server.url, "model": "big", "journal": tmp_path / "replies"}
        return ask_chat_api(TAXONOMY, texts, shortlist=[PATHS[:3]] * len(texts), **defaults | options)

    return ask


def kites(request):
    return '{"label": "Kites"}'


def test_the_question_shows_the_shortlist_and_is_announced_before_it_is_sent(ask, capsys):
    announcements = []

    def reply(request):
        announcements.append(capsys.readouterr().err)
        return json.dumps({"label": options_of(request)[1]})

    with chat_server(reply) as server:
        choices = ask(server, ["red {options}", " ", "red {options}"])
    assert choices == [["Women > Shoes"], None, ["Women > Shoes"]]
    assert announcements == [f"Sending 1 texts to big at {server.url}.\n"]
    [request] = server.requests
    assert text_of(request) == "red {options}"
    assert options_of(request) == ["Shoes", "(2) Shoes", "Kites", "None of these"]
    assert (
        "- (2) Shoes (under Women)\n- Kites (under Toys): They fly on a string.\n" in request["messages"][0]["content"]
    )


def test_only_replies_from_the_shortlist_count(ask):
    expected = {
        '{"label": "Kites"}': ["Toys > Kites"],
        '```json\n{"label": "kites"}\n```': ["Toys > Kites"],
        "Shoes\n": ["Men > Shoes"],
        '{"label": "None of these"}': [],
        '{"label": "Dolls"}': None,
        '{"label": ["Kites", "Shoes"]}': None,
        '{"label": null}': None,
        "Not Kites": None,
        '{"label": "Kit': None,
    }
    with chat_server(text_of) as server, pytest.warns(match="5 replies are not from their shortlists"):
        assert ask(server, list(expected)) == list(expected.values())


def test_several_labels(ask):
    replies = ['{"labels": ["Kites", "Shoes", "Kites"]}', '{"labels": []}', '{"labels": ["Kites", "Dolls"]}']
    with chat_server(text_of) as server, pytest.warns(match="1 replies"):
        assert ask(server, replies, several=True) == [["Toys > Kites", "Men > Shoes"], [], None]


def test_a_busy_server_is_asked_again(ask):
    replies = iter([(429, "slow down"), (503, "restarting"), "Kites"])
    with chat_server(lambda request: next(replies)) as server:
        assert ask(server, ["a"]) == [["Toys > Kites"]]


@pytest.mark.parametrize(
    ("url", "is_openai"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://example.test/api.openai.com", False),
    ],
)
def test_what_is_set_for_openai_goes_only_there(url, is_openai, ask, monkeypatch):
    sent = []

    def reply(request):
        sent.append(request.headers)
        return httpx2.Response(200, json={"choices": [{"message": {"content": "Kites"}}]})

    offline = httpx2.Client(transport=httpx2.MockTransport(reply), trust_env=False)
    monkeypatch.setattr(openai, "OpenAI", partial(openai.OpenAI, http_client=offline))
    assert ask(SimpleNamespace(url=url), ["a"]) == [["Toys > Kites"]]
    [headers] = sent
    assert headers["Authorization"] == ("Bearer secret-API_KEY" if is_openai else "Bearer our-key")
    assert sum("secret" in value for value in headers.values()) == (5 if is_openai else 0)


@pytest.mark.parametrize("name", ["Authorization", "authorization"])
def test_another_server_gets_no_key_unless_ours_is_set(name, ask, monkeypatch):
    monkeypatch.delenv("HIDEC_LLM_KEY")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"{name}: Bearer secret")
    with chat_server(kites) as server:
        ask(server, ["a"])
    assert "secret" not in str(server.headers[0])
    assert server.headers[0]["Content-Type"] == "application/json"


@pytest.mark.parametrize("route", ["", "/", "/chat/completions"])
def test_an_address_may_have_a_query_and_the_route_as_azures_do(route, ask):
    with chat_server(kites) as server:
        assert ask(server, ["a"], url=f"{server.url}{route}?api-version=2024-10-21") == [["Toys > Kites"]]
    assert server.paths == ["/v1/chat/completions?api-version=2024-10-21"]
    assert server.headers[0]["api-key"] == "our-key"


def test_a_quotation_mark_in_a_label_stays_out_of_the_schema(tmp_path):
    names = ['12" records', "12'' records"]
    with chat_server(lambda request: json.dumps({"label": options_of(request)[int(text_of(request))]})) as server:
        options = {"url": server.url, "model": "big", "journal": tmp_path / "replies"}
        choices = ask_chat_api(Taxonomy.from_paths(names), ["0", "1"], shortlist=[names] * 2, **options)
    assert choices == [[name] for name in names]
    assert '"' not in "".join(options_of(server.requests[0]))


def test_a_long_text_is_cut_and_comes_before_the_options(ask):
    with chat_server(kites) as server:
        ask(server, ["风筝" * 9000])
    [request] = server.requests
    assert text_of(request) == "风筝" * 1333
    assert "- Kites" in request["messages"][0]["content"][-300:]


def test_a_text_without_candidates_is_not_sent(tmp_path):
    with chat_server(kites) as server:
        options = {"url": server.url, "model": "big", "journal": tmp_path / "replies"}
        assert ask_chat_api(TAXONOMY, ["<br>"], shortlist=[[]], **options) == [None]
    assert not server.requests


def test_settings_that_a_server_lacks_are_given_up(ask):
    def reply(request):
        extra = sorted(request.keys() - {"model", "messages", "max_completion_tokens"})
        return (400, f"{extra[0]} is not supported") if extra else "Kites"

    with chat_server(reply) as server:
        assert ask(server, list("abcde"), concurrency=1) == [["Toys > Kites"]] * 5
    assert len(server.requests) == 3 * 4 + 2
    assert server.requests[0]["max_tokens"] == server.requests[-1]["max_completion_tokens"] == 2048


def test_a_schema_that_is_refused_for_some_texts_is_still_sent_with_others(ask):
    def reply(request):
        is_refused = text_of(request).isupper() and "response_format" in request
        return (400, "invalid response_format") if is_refused else "Kites"

    with chat_server(reply) as server:
        assert ask(server, list("AbCDEf"), concurrency=1) == [["Toys > Kites"]] * 6
    assert [text_of(request) for request in server.requests if "response_format" not in request] == list("ACDE")


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ((400, "too long"), "too long"),
        ((403, "flagged"), "flagged"),
        ((500, "crashed"), "crashed"),
        ({"message": {"content": "Shoes"}, "finish_reason": "length"}, "broken off"),
        ({"message": {"content": "Shoes"}, "finish_reason": "content_filter"}, "broken off"),
    ],
)
def test_a_text_that_always_fails_stays_blank_and_the_others_are_answered(failure, cause, ask):
    with chat_server(lambda request: failure if text_of(request) == "b" else "Kites") as server:
        with pytest.warns(match=f"did not answer 1 texts.*{cause}"):
            assert ask(server, ["b", "a"]) == [None, ["Toys > Kites"]]
        with pytest.raises(HidecError, match=f"answered no text.*{cause}"):
            ask(server, ["b"])


@pytest.mark.parametrize("status", [429, 503])
def test_a_server_that_breaks_down_stops_the_run(status, ask):
    replies = iter(["Kites"])
    with chat_server(lambda request: next(replies, (status, "down"))) as server:
        with pytest.raises(HidecError, match="replies so far are kept"):
            ask(server, list("abcdefgh"), concurrency=1)
        assert "h" not in map(text_of, server.requests)


def test_a_wrong_key_stops_the_run(ask):
    with chat_server(lambda request: (401, "wrong key")) as server, pytest.raises(HidecError, match="HIDEC_LLM_KEY"):
        ask(server, [str(number) for number in range(200)])
    assert len(server.requests) < 100


def test_a_killed_run_resumes_without_asking_twice(ask, tmp_path, capsys):
    texts = ["a", "b", "c", "d"]
    third_is_sent = threading.Event()
    is_killed = threading.Event()

    def reply(request):
        if text_of(request) == "c":
            third_is_sent.set()
            is_killed.wait(60)
        return "Kites"

    journal = tmp_path / "replies"
    with chat_server(reply) as server:
        program = (
            "from constrained_generation import Taxonomy\n"
            "from constrained_generation.generation.chat_api import ask_chat_api\n"
            f"taxonomy = Taxonomy.from_dict({TAXONOMY.to_dict()})\n"
            f"ask_chat_api(taxonomy, {texts}, shortlist={[PATHS[:3]] * 4}, url={server.url!r}, model='big', "
            f"journal={str(journal)!r}, concurrency=1)"
        )
        with subprocess.Popen([sys.executable, "-c", program], env=environment()) as process:
            assert third_is_sent.wait(60)
            process.kill()
        is_killed.set()
        journal.write_bytes(journal.read_bytes() + b'\n["cut sho')
        assert ask(server, texts, concurrency=1) == [["Toys > Kites"]] * 4
        assert ask(server, texts) == [["Toys > Kites"]] * 4
        assert [text_of(request) for request in server.requests] == ["a", "b", "c", "c", "d"]
        assert f"Sending 2 texts to big at {server.url}. 2 more are answered" in capsys.readouterr().err

        ask(server, ["a"], model="another")
        assert len(server.requests) == 6


def test_another_file_is_not_taken_for_the_journal(ask, tmp_path):
    (tmp_path / "replies").write_text("my notes")
    with chat_server(kites) as server, pytest.raises(HidecError, match="no journal"):
        ask(server, ["a"])
    assert (tmp_path / "replies").read_text() == "my notes"
    assert not server.requests


@pytest.mark.parametrize("url", ["", "127.0.0.1/v1", "http://", "http://127.0.0.1:port/v1"])
def test_there_is_no_default_address(ask, url, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)  # So that nothing can be sent if the check fails.
    with chat_server(kites) as server, pytest.raises(HidecError, match="must be a URL"):
        ask(server, ["a"], url=url)
