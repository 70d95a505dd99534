"""The workbench's routes. They are for its own page, and are no public interface."""

import re
import shutil
import sqlite3
import uuid
from typing import Annotated, Any, Literal

from fastapi import APIRouter, BackgroundTasks, Body, FastAPI, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel

from constrained_generation.errors import HidecError
from modeling_hidec.core.promise import STATED_LEVELS
from modeling_hidec.tasks import serve
from modeling_hidec.tasks.serve.gate import AsciiJSONResponse, Gate, add_error_handlers, failure
from modeling_hidec.tasks.serve.pages import page_routes, shown_node
from modeling_hidec.tasks.serve.search import NodeSearch
from modeling_hidec.tasks.workbench import browsing, exports, intake, labelling, quality
from modeling_hidec.tasks.workbench.guard import Guard
from modeling_hidec.tasks.workbench.project import Project
from modeling_hidec.tasks.workbench.worker import Worker

MAX_BYTES = 200 * 10**6
TOO_LARGE = f"The file is larger than {MAX_BYTES // 10**6} MB. Save fewer rows or columns. Nothing was changed."
WRITERS = {"answers": exports.write_answers, "labels": exports.write_labels, "to-check": exports.write_blank_sheet}

Id = Annotated[int, Body(embed=True, ge=0, lt=2**63)]


class Bulk(BaseModel):
    """The ticked `texts` with the labels that the page shows, or else all that a filter finds."""

    texts: dict[int, list[str]] | None = None
    filter: browsing.Filter = browsing.Filter()
    expected: int = 0
    seen_action: int = 0
    labels: list[str] | None = None
    """Without these, each text's answer is accepted."""


def create_app(project: Project, worker: Worker, secret: str) -> FastAPI:
    app = FastAPI(openapi_url=None, default_response_class=AsciiJSONResponse, telemetry={"logs": False})
    app.add_middleware(Gate, token=None, max_bytes=MAX_BYTES, too_large=TOO_LARGE)
    app.add_middleware(Guard, secret=secret)
    add_error_handlers(app)

    @app.exception_handler(OSError)
    @app.exception_handler(sqlite3.OperationalError)
    async def not_saved(request: Request, error: Exception) -> Response:
        return failure(507, f"That was not saved: {error}. Check that the disk has room, and try again.")

    intake.remove_unused_uploads(project)
    labels = _LabelSearch(project)
    app.include_router(page_routes("index.html", serve.__name__, __package__))
    app.include_router(_project_routes(project, worker))
    app.include_router(_file_routes(project, worker, labels))
    app.include_router(_text_routes(project, worker, labels))
    return app


class _LabelSearch:
    """Its index is the labelled texts that came from other files than the table."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.rebuild()

    def rebuild(self) -> None:
        project = self._project
        if project.get("table"):
            rows = project.all("SELECT text, labels FROM texts WHERE NOT copies AND labels IS NOT NULL")
            index = zip(
                [row["text"][:200] for row in rows], project.unpacked([row["labels"] for row in rows]), strict=True
            )
            self.find = NodeSearch(project.taxonomy, index).find


def _project_routes(project: Project, worker: Worker) -> APIRouter:
    router = APIRouter()

    @router.get("/state")
    def state() -> dict[str, Any]:
        model = project.get("model")
        settings = {name: project.get(name) for name in ("table", "several", "activity")}
        precision = quality.promised(project)["level"]
        room = labelling.room_in_draw(project)
        return settings | {
            "name": project.folder.name,
            "drafts": {} if settings["table"] else project.get("drafts", {}),
            "precision": precision,
            "forecast": quality.forecast(project.get("evidence"), precision, project.get("gone", 0), room),
            "counts": browsing.counts(project),
            "model": model,
            "is_behind": bool(model) and model["changes"] != project.get("changes", 0),
            "failure": worker.failure,
            "last_action": labelling.last_action(project),
            "max_bytes": MAX_BYTES,
            "too_large": TOO_LARGE,
        }

    @router.post("/settings")
    def change_settings(
        precision: Annotated[float | None, Body()] = None, several: Annotated[bool | None, Body()] = None
    ) -> None:
        with project.transaction():
            if precision in STATED_LEVELS:
                project.set(precision=precision)
            if several is not None:
                project.set(several=several, changes=project.get("changes", 0) + 1)

    @router.post("/retry")
    def retry() -> None:
        worker.close()
        worker.start()

    return router


def _file_routes(project: Project, worker: Worker, search: _LabelSearch) -> APIRouter:
    router = APIRouter()

    @router.put("/uploads")
    async def upload(request: Request, name: str) -> intake.Upload:
        safe_name = re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name).strip(". ")[-60:] or "file"
        received = intake.Upload(folder=uuid.uuid4().hex, name=safe_name)
        path = received.path(project)
        path.parent.mkdir(parents=True)
        try:
            with path.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
        except BaseException:
            shutil.rmtree(path.parent)
            raise
        return received

    @router.post("/read/{kind}")
    def read(kind: intake.Kind, upload: intake.Upload) -> dict[str, Any]:
        return intake.describe(project, kind, upload)

    @router.post("/start")
    def start(with_labels: Annotated[bool, Body(embed=True)]) -> None:
        intake.start(project, with_labels)
        search.rebuild()

    @router.post("/reset")
    def reset() -> None:
        worker.close()
        try:
            intake.reset(project)
        finally:
            worker.start()

    @router.post("/add-labels")
    def add_labels(upload: intake.Upload) -> str:
        message = intake.add_labels(project, upload)
        search.rebuild()
        return message

    @router.get("/download/{name}.{suffix}")
    def download(
        name: Literal["answers", "labels", "to-check", "model"],
        suffix: Literal["xlsx", "csv", "zip"],
        after: BackgroundTasks,
    ) -> FileResponse:
        if not (model := project.get("model")) and name in ("answers", "model"):
            raise HidecError("There are no answers yet. Wait for the first ones.")
        file = project.uploads / uuid.uuid4().hex / f"{name}.{'zip' if name == 'model' else suffix}"
        file.parent.mkdir(parents=True)
        after.add_task(shutil.rmtree, file.parent)
        if name == "model":
            shutil.make_archive(str(file.with_suffix("")), "zip", project.models / model["folder"])
        else:
            WRITERS[name](project, file)
        return FileResponse(file, filename=file.name)

    return router


def _text_routes(project: Project, worker: Worker, search: _LabelSearch) -> APIRouter:
    router = APIRouter()

    def nodes(ids: list[str]) -> list[int]:
        return list(map(project.taxonomy.index, ids))

    @router.get("/taxonomy")
    def search_taxonomy(
        q: Annotated[str, Query(max_length=200)], limit: Annotated[int, Query(ge=1, le=100)] = 20
    ) -> Any:
        return [shown_node(project.taxonomy, *match) for match in search.find(q, limit)]

    @router.get("/next")
    def next_text() -> Any:
        return next((browsing.for_review(project, text) for text in labelling.upcoming(project, 1)), None)

    @router.get("/texts/{text}")
    def open_text(text: int) -> Any:
        worker.ask_about(text)
        found = browsing.for_review(project, text)
        return found and found | {"similar": browsing.similar(project, text)}

    @router.post("/label")
    def label(text: Id, action: Id, labels: Annotated[list[str] | None, Body()] = None) -> int | None:
        labelling.label(project, text, action, None if labels is None else nodes(labels))
        return labelling.last_action(project)

    @router.post("/bulk")
    def bulk(wanted: Bulk) -> int:
        if wanted.texts is not None:
            answers = {text: nodes(ids) for text, ids in wanted.texts.items()}
        else:
            rows = wanted.filter.select(project, "id, coalesce(labels, answer) AS own")
            if len(rows) != wanted.expected:
                raise HidecError("The list has changed since you saw it, so nothing was labelled. Look at it again.")
            answers = dict(
                zip([row["id"] for row in rows], project.unpacked([row["own"] for row in rows]), strict=True)
            )
        if wanted.labels is not None:
            return labelling.label_in_bulk(project, dict.fromkeys(answers, nodes(wanted.labels)), wanted.seen_action)
        return labelling.label_in_bulk(project, {text: own for text, own in answers.items() if own}, wanted.seen_action)

    @router.post("/undo")
    def undo(action: Id) -> dict[str, Any]:
        texts = labelling.undo(project, action)
        if any(not row["copies"] for row in project.texts(texts)):
            search.rebuild()
        return {"texts": len(texts), "first": texts[0], "last_action": labelling.last_action(project)}

    @router.post("/rows")
    def rows(filter: browsing.Filter, start: Id) -> Any:
        return browsing.page(project, filter, start)

    @router.get("/spread")
    def spread(parent: str | None = None) -> Any:
        return browsing.spread(project, parent)

    return router
