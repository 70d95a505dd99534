import json
import subprocess
import sys
import threading

import pytest
from chat_server import chat_server, options_of, text_of
from support import environment

from constrained_generation import HidecError, Taxonomy
from constrained_generation.generation.chat_api import ask_chat_api

PATHS = ["Men > Shoes", "Women > Shoes", "Toys > Kites", "Toys > Dolls"]
TAXONOMY = Taxonomy.from_paths(PATHS, {"Toys > Kites": "They fly\non a string."})


@pytest.fixture(autouse=True)
def own_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-for-tests")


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
    assert server.keys == ["Bearer key-for-tests"]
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


def test_settings_that_a_server_lacks_are_dropped(ask):
    def reply(request):
        extra = sorted(request.keys() - {"model", "messages"})
        return (400, f"{extra[0]} is not supported") if extra else "Kites"

    with chat_server(reply) as server:
        assert ask(server, ["a", "b"], concurrency=1) == [["Toys > Kites"]] * 2
    assert len(server.requests) == 4


def test_a_refused_text_stays_blank_and_the_others_are_answered(ask):
    with chat_server(lambda request: (400, "too long") if text_of(request) == "b" else "Kites") as server:
        with pytest.warns(match="refused 1 texts.*too long"):
            assert ask(server, ["a", "b"]) == [["Toys > Kites"], None]
        with pytest.raises(HidecError, match=r"refused every text.*too long"):
            ask(server, ["b"])


def test_a_wrong_key_stops_the_run(ask):
    with chat_server(lambda request: (401, "wrong key")) as server, pytest.raises(HidecError, match="OPENAI_API_KEY"):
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
