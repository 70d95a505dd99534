"""The server's routes."""

import hashlib
import os
import uuid
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer

from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.summary import counts
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.input_rows import input_rows
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.manifest.parts import file_digest, model_files
from modeling_hidec.tasks.serve.batcher import Answers, Batcher
from modeling_hidec.tasks.serve.gate import AsciiJSONResponse, Gate, add_error_handlers
from modeling_hidec.tasks.serve.label_studio import label_studio_routes
from modeling_hidec.tasks.serve.options import ServeOptions
from modeling_hidec.tasks.serve.schemas import AnswerList, Failure, Health, Limits, ModelFacts, Node, PredictRequest
from modeling_hidec.tasks.serve.search import NodeSearch

INTERFACE_VERSION = "1"
FAILURES = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    408: "The body stopped coming.",
    413: "The body or its number of texts is over the limit.",
    415: "The body is not marked as JSON.",
    422: "The request is wrong, or the model cannot do what it asks.",
    429: "The queue is full.",
}
PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; script-src 'unsafe-inline'; style-src 'unsafe-inline'"
)


def create_app(model: Predictor, options: ServeOptions, token: str | None = None) -> FastAPI:
    batcher = Batcher(model, options.max_queue)
    app = FastAPI(
        title="hidec",
        version=INTERFACE_VERSION,
        summary="Puts texts into a taxonomy.",
        lifespan=lambda app: batcher.running(),
        default_response_class=AsciiJSONResponse,
        docs_url=None,  # Both of these pages load their scripts from the network.
        redoc_url=None,
        telemetry={"logs": False},  # It would record the values that fail validation.
    )
    app.state.batcher = batcher
    app.add_middleware(Gate, token=token, max_bytes=options.max_bytes)
    add_error_handlers(app)

    async def predict(inputs: list[Any], parameters: dict[str, Any]) -> Answers:
        if len(inputs) > options.most_rows:
            raise HTTPException(413, f"The request has {len(inputs):,} texts, and the limit is {options.most_rows:,}.")
        rows = input_rows(["" if item is None else item for item in inputs], model.config.text_columns)
        return await batcher.predict(list(rows), parameters)

    facts = _facts(model, options)
    routes = _model_routes(model.taxonomy, facts)

    # Inference Endpoints sends its requests to `/`.
    @routes.post("/", response_model=AnswerList | list[AnswerList], include_in_schema=False)
    @routes.post("/predict", response_model=AnswerList | list[AnswerList], name="predict")
    async def answer(request: PredictRequest) -> Response:
        """For a list of inputs, a list of answers for each, best first. For a single input, only its list."""
        parameters = request.parameters.model_dump(exclude_defaults=True) if request.parameters else {}
        if isinstance(request.inputs, list):
            return AsciiJSONResponse(await predict(request.inputs, parameters))
        [answers] = await predict([request.inputs], parameters)
        return AsciiJSONResponse(answers)

    routes.include_router(label_studio_routes(model.taxonomy, facts.version, batcher))
    app.include_router(_open_routes())
    app.include_router(
        routes,
        responses={status: {"model": Failure, "description": text} for status, text in FAILURES.items()},
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],  # For OpenAPI. `Gate` checks it.
    )
    return app


def _open_routes() -> APIRouter:
    router = APIRouter()
    page = _page()

    @router.get("/", include_in_schema=False)
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    @router.get("/health")
    async def health() -> Health:
        """The server answers only once its model is loaded."""
        return Health()

    @router.get("/label-studio/health", tags=["Label Studio"])
    async def label_studio_health() -> dict[str, str]:
        return {"status": "UP"}

    return router


def _model_routes(taxonomy: Taxonomy, facts: ModelFacts) -> APIRouter:
    router = APIRouter()
    search = NodeSearch(taxonomy)

    @router.get("/model")
    async def model_facts() -> ModelFacts:
        return facts

    @router.get("/taxonomy")
    def search_taxonomy(
        q: Annotated[str, Query(max_length=200)] = "",
        limit: Annotated[int, Query(ge=1, le=1000)] = 20,
    ) -> list[Node]:
        """The nodes with all the words of `q` in their name, id, codes, synonyms or description."""
        return [_node(taxonomy, node) for node in search.find(q, limit)]

    return router


def _facts(model: Predictor, options: ServeOptions) -> ModelFacts:
    name = model.name_or_path or "hidec"
    if os.path.isdir(model.name_or_path):
        name = Path(name).resolve().name  # A folder's path may be private.
    return ModelFacts(
        name=name,
        version=f"{name}-{_checksum(model.folder)[:8]}",
        **counts(model.taxonomy),
        single_path=model.rule().single_path,
        calibration=model.calibration.status,
        text_columns=model.config.text_columns,
        limits=Limits(max_bytes=options.max_bytes, max_rows=options.most_rows, max_queue=options.max_queue),
    )


def _checksum(folder: Path | None) -> str:
    """Of a model's files. A model without any may differ from one start of the server to the next."""
    own = model_files(folder) if folder else []
    return hashlib.sha256(" ".join(map(file_digest, own)).encode()).hexdigest() if own else uuid.uuid4().hex


def _node(taxonomy: Taxonomy, node: int) -> Node:
    path = taxonomy.path(node)
    return Node(
        id=taxonomy.ids[node],
        label=join_path(path),
        path=path,
        codes=list(taxonomy.codes[node]),
        description=taxonomy.descriptions[node],
        is_leaf=bool(taxonomy.is_leaf[node]),
    )


def _page() -> str:
    """The page with its style and its script inside it."""
    folder = files(__package__)
    page = (folder / "page.html").read_text("utf-8")
    for name in ("page.css", "page.js"):
        page = page.replace(f"/* {name} */", (folder / name).read_text("utf-8"))
    return page
