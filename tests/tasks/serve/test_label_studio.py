"""The contract with Label Studio. The requests have the shape that version 1.23 sends."""

import shutil
from xml.etree import ElementTree

import pytest
from serving_support import HeldModel, WithoutAnswers, running
from support import random_model

from constrained_generation import Taxonomy
from constrained_generation.labels.label_studio import to_label_studio
from modeling_hidec import load
from modeling_hidec.cli import main

NAMES = ['<b> & "Toys"', "Other", "Other", "风筝\x00\n!", "Art"]
TAXONOMY = Taxonomy(list("01234"), NAMES, [[], [0], [0], [2, 4], []])
OWN_CONFIG = """<View><Header value="Ticket"/><Text name="body" value="$ticket.title: $rest"/>
<Taxonomy name="topic" toName="body" leafsOnly="true"><Choice value="Art"/></Taxonomy></View>"""


def choices(tag, above=()):
    for choice in tag.findall("Choice"):
        path = [*above, choice.get("value")]
        yield path
        yield from choices(choice, path)


@pytest.fixture(scope="module")
def model():
    return random_model(TAXONOMY, single_path=False, threshold=0.0)


@pytest.fixture(scope="module")
def client(model):
    with running(model) as client:
        yield client


def predict(client, config, data):
    tasks = [{"id": 1, "data": own, "annotations": [], "predictions": [], "project": 1} for own in data]
    params = {"login": None, "password": None, "context": None}
    body = {"tasks": tasks, "project": "1.1700000000", "label_config": config, "params": params}
    return client.post("/label-studio/predict", json=body)


def test_the_command_writes_each_node_as_one_choice(tmp_path):
    TAXONOMY.save(tmp_path / "taxonomy.json")
    assert main(["taxonomy", str(tmp_path / "taxonomy.json"), "--output", str(tmp_path / "labels.xml")]) == 0
    control = ElementTree.parse(tmp_path / "labels.xml").find("Taxonomy")
    toys = NAMES[0]
    assert list(choices(control)) == [[toys], [toys, "Other"], [toys, "(2) Other"], ["Art"], ["Art", "风筝  !"]]


def test_predictions_are_choices_of_the_written_control(client, model):
    config = to_label_studio(TAXONOMY)
    assert client.get("/label-studio/health").json()["status"] == "UP"
    setup = {"project": "1.1700000000", "schema": config, "hostname": "", "access_token": "", "extra_params": ""}
    version = client.post("/label-studio/setup", json=setup).json()["model_version"]

    texts = ["my refund", "a kite"]
    results = predict(client, config, [{"text": text} for text in texts]).json()["results"]
    path_of = dict(zip("01243", choices(ElementTree.fromstring(config).find("Taxonomy")), strict=True))
    for result, answers in zip(results, model.predict(texts), strict=True):
        value = {"taxonomy": [path_of[answer["id"]] for answer in answers]}
        assert result == {
            "model_version": version,
            "score": pytest.approx(answers[-1]["score"]),
            "result": [{"from_name": "taxonomy", "to_name": "text", "type": "taxonomy", "value": value}],
        }


def test_more_tasks_than_a_request_or_the_queue_may_hold_are_answered_in_parts(model):
    held = HeldModel(model)
    held.release.set()
    texts = ["my refund", "a kite", "a doll", "wind", "money"]
    with running(held, max_rows=1, max_queue=2) as client:
        results = predict(client, None, [{"text": text} for text in texts]).json()["results"]
    assert held.calls == [texts[:2], texts[2:4], texts[4:]]
    expected = [answers[-1]["score"] for answers in model.predict(texts)]
    assert [result["score"] for result in results] == pytest.approx(expected, abs=1e-5)


def test_a_task_without_an_answer_gets_an_empty_prediction(model):
    with running(blank := WithoutAnswers(model)) as client:
        results = predict(client, None, [{"text": None}, {"text": "<br>"}]).json()["results"]
    assert blank.calls == [["", "<br>"]]
    assert [(result["score"], result["result"]) for result in results] == [(0, [])] * 2


def test_the_version_changes_with_the_model_and_not_with_a_restart(trained, tmp_path):
    def version(checkpoint):
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        with running(load(shutil.copytree(checkpoint, tmp_path / "model"))) as client:
            setup = {"schema": to_label_studio(TAXONOMY)}
            return client.post("/label-studio/setup", json=setup).json()["model_version"]

    assert version(trained()) == version(trained()) != version(trained("flat"))


def test_a_projects_own_names_and_fields_are_followed(client, model):
    [result] = predict(client, OWN_CONFIG, [{"ticket": {"title": "refund"}, "rest": "my money"}]).json()["results"]
    [answers] = model.predict(["refund: my money"], leaves_only=True)
    assert result["score"] == pytest.approx(answers[-1]["score"])
    assert result["result"][0].items() >= {"from_name": "topic", "to_name": "body"}.items()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (OWN_CONFIG, "lacks 'ticket.title'"),
        ("<View>", "no valid XML"),
        ('<!DOCTYPE View [<!ENTITY a "b">]><View/>', "no valid XML"),
        ("<View/>", "no <Taxonomy>"),
        (OWN_CONFIG.replace("<Text ", '<Text valueType="url" '), "links"),
    ],
    ids=["field", "cut off", "entity", "control", "links"],
)
def test_a_project_that_does_not_fit_is_told_why(client, config, cause):
    response = predict(client, config, [{"text": "a"}])
    assert response.status_code == 422
    assert cause in response.json()["error"]
