"""The ML backend of Label Studio, for its Taxonomy control."""

import re
from functools import cache
from typing import Any, NamedTuple

from defusedxml import ElementTree
from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from constrained_generation.errors import HidecError
from constrained_generation.labels.label_studio import choice_values
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import Answer
from modeling_hidec.core.input_rows import Row
from modeling_hidec.tasks.serve.batcher import Batcher


class Setup(BaseModel):
    label_config: str = Field(alias="schema")


class Task(BaseModel):
    data: dict[str, Any]


class Tasks(BaseModel):
    tasks: list[Task]
    label_config: str | None = Field(None, description="By default the one that `hidec taxonomy` writes.")


class Control(NamedTuple):
    """A project's Taxonomy control. The defaults are those of `to_label_studio`."""

    name: str = "taxonomy"
    to_name: str = "text"
    template: str = "$text"
    """What the project shows as the text. `$key` stands for a task's data."""
    leaves_only: bool = False

    @classmethod
    def of(cls, label_config: str | None) -> "Control":
        if label_config is None:
            return cls()
        try:
            view = ElementTree.fromstring(label_config)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise HidecError(f"The labelling configuration is no valid XML: {error}") from None
        shown = {tag.get("name"): tag for tag in view.iter() if tag.tag in ("Text", "HyperText")}
        for control in view.iter("Taxonomy"):
            text = shown.get(control.get("toName", ""))
            if text is None:
                continue
            if text.get("valueType") == "url":
                raise HidecError("The project's texts are links, which this server does not follow. Import the texts.")
            leaves_only = control.get("leafsOnly", "").lower() == "true"
            return cls(control.get("name", ""), text.get("name"), text.get("value", ""), leaves_only)
        raise HidecError(
            "The labelling configuration has no <Taxonomy> for a <Text>. "
            "`hidec taxonomy FILE --output FILE.xml` writes one."
        )

    def text_of(self, task: Task) -> str:
        def value_of(variable: re.Match[str]) -> str:
            value: Any = task.data
            for key in variable[1].split("."):
                if not isinstance(value, dict) or key not in value:
                    raise HidecError(f"A task's data lacks {variable[1]!r}, which the project shows as its text.")
                value = value[key]
            return "" if value is None else str(value)

        return re.sub(r"\$(\w+(?:\.\w+)*)", value_of, self.template)


def label_studio_routes(taxonomy: Taxonomy, version: str, batcher: Batcher) -> APIRouter:
    """`version` is what Label Studio files the predictions under. It skips the tasks that have one of that version."""
    router = APIRouter(prefix="/label-studio", tags=["Label Studio"])
    values = cache(lambda: choice_values(taxonomy))

    def prediction(control: Control, answers: list[Answer]) -> dict[str, Any]:
        paths = [[values()[node] for node in taxonomy.route(taxonomy.index(answer["id"]))] for answer in answers]
        region = {
            "from_name": control.name,
            "to_name": control.to_name,
            "type": "taxonomy",
            "value": {"taxonomy": paths},
        }
        score = min((answer["score"] for answer in answers), default=0.0)
        return {"model_version": version, "score": score, "result": [region] if paths else []}

    @router.post("/setup")
    def label_studio_setup(setup: Setup) -> dict[str, str]:
        """Check that the project has a Taxonomy control."""
        Control.of(setup.label_config)
        return {"model_version": version}

    @router.post("/predict")
    async def label_studio_predict(request: Tasks) -> dict[str, list[dict[str, Any]]]:
        """A prediction for each task. Its score is that of its least sure label."""
        control = await run_in_threadpool(Control.of, request.label_config)
        rows: list[Row] = [{"text": control.text_of(task)} for task in request.tasks]
        answers = await batcher.predict_in_parts(rows, {"leaves_only": control.leaves_only})
        return {"results": [prediction(control, own) for own in answers]}

    @router.post("/webhook")
    async def label_studio_webhook() -> dict[str, str]:
        """Label Studio reports each annotation here. The model does not learn while it serves."""
        return {"status": "ignored"}

    return router
