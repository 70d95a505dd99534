"""The server's routes."""

import hashlib
import os
import uuid
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, FastAPI, HTTPException, Query, Response
from fastapi.security import HTTPBearer

from constrained_generation.labels.summary import counts
from modeling_hidec.core.input_rows import input_rows
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.rule_table import rule_table
from modeling_hidec.core.text import readable
from modeling_hidec.data.known import read_index
from modeling_hidec.manifest.parts import file_digest, model_files
from modeling_hidec.progress import Progress
from modeling_hidec.tasks.serve.batcher import Answers, Batcher
from modeling_hidec.tasks.serve.gate import AsciiJSONResponse, Gate, add_error_handlers
from modeling_hidec.tasks.serve.label_studio import label_studio_routes
from modeling_hidec.tasks.serve.options import ServeOptions
from modeling_hidec.tasks.serve.pages import page_routes, shown_node
from modeling_hidec.tasks.serve.schemas import (
    AnswerList,
    Failure,
    Health,
    Level,
    Limits,
    ModelFacts,
    Node,
    PredictRequest,
)
from modeling_hidec.tasks.serve.search import Match, NodeSearch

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


def create_app(model: Predictor, options: ServeOptions, token: str | None = None) -> FastAPI:
    rules: dict[str, Any] = {} if options.rules is None else {"rules": rule_table(options.rules, model.lookup, [])}
    batcher = Batcher(partial(model.predict, **rules), options.max_queue)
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
    too_large = f"The body is over the limit of {options.max_bytes:,} bytes. Send less, or raise --max-bytes."
    app.add_middleware(Gate, token=token, max_bytes=options.max_bytes, too_large=too_large)
    add_error_handlers(app)

    async def predict(inputs: list[Any], parameters: dict[str, Any]) -> Answers:
        if len(inputs) > options.most_rows:
            raise HTTPException(413, f"The request has {len(inputs):,} texts, and the limit is {options.most_rows:,}.")
        rows = input_rows(["" if item is None else item for item in inputs], model.config.text_columns)
        return await batcher.predict(list(rows), parameters)

    facts = _facts(model, options)
    routes = _model_routes(model, facts, options.index)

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
    router.include_router(page_routes("page.html", __package__))

    @router.get("/health")
    async def health() -> Health:
        """The server answers only once its model is loaded."""
        return Health()

    @router.get("/label-studio/health", tags=["Label Studio"])
    async def label_studio_health() -> dict[str, str]:
        return {"status": "UP"}

    return router


def _model_routes(model: Predictor, facts: ModelFacts, index: str | None) -> APIRouter:
    router = APIRouter()
    taxonomy = model.taxonomy
    entries: list[tuple[str, list[int]]] = []
    if index is not None:
        examples, labels = read_index(index, taxonomy, model.config.text_columns, Progress(quiet=True))
        entries += zip(examples.texts, labels, strict=True)
    search = cache(lambda: NodeSearch(taxonomy, entries))

    @router.get("/model")
    async def model_facts() -> ModelFacts:
        return facts

    @router.get("/taxonomy")
    def search_taxonomy(
        q: Annotated[str, Query(max_length=200)] = "",
        limit: Annotated[int, Query(ge=1, le=1000)] = 20,
    ) -> list[Node]:
        """The nodes with all words of `q`, apart from typos, in their path, codes, synonyms, description or index."""
        found: dict[int, Match] = {}
        for match in (*_known_entries(model, q), *search().find(q, limit)):
            found.setdefault(match.node, match)
        return [shown_node(taxonomy, *match) for match in found.values()][:limit]

    @router.post("/reach", include_in_schema=False)
    def reach(text: Annotated[str, Body(embed=True)]) -> dict[str, bool]:
        """For the page: whether a text fills all that the encoder reads, and all that any part of the model reads."""
        [tokens] = model.tokenize([text])
        return {"is_long": len(tokens) >= model.config.max_tokens, "is_cut": len(tokens) >= model.config.read_tokens}

    return router


def _known_entries(model: Predictor, query: str) -> list[Match]:
    """A checkpoint has only digests of its index, so an entry is found whole: as typed, or with its typos mended."""
    texts = [query, model.spelling.apply(readable(query))] if model.spelling else [query]
    found = zip(texts, model.known_labels(texts, [model.known_rows]).to_lists(), strict=True)
    return [Match(node, text) for text, nodes in found for node in nodes if node != model.taxonomy.root]


def _facts(model: Predictor, options: ServeOptions) -> ModelFacts:
    name = model.name_or_path or "hidec"
    if os.path.isdir(model.name_or_path):
        name = Path(name).resolve().name  # A folder's path may be private.
    promise = model.automation_promise
    levels = [
        Level(precision=level, min_confidence=least, share=share)
        for level, share in promise.shares().items()
        if (least := promise.threshold(level)) is not None
    ]
    return ModelFacts(
        name=name,
        version=f"{name}-{_checksum(model.folder)[:8]}",
        **counts(model.taxonomy),
        single_path=model.rule().single_path,
        calibration=model.calibration.status,
        automation=levels,
        text_columns=model.config.text_columns,
        limits=Limits(max_bytes=options.max_bytes, max_rows=options.most_rows, max_queue=options.max_queue),
    )


def _checksum(folder: Path | None) -> str:
    """Of a model's files. A model without any may differ from one start of the server to the next."""
    own = model_files(folder) if folder else []
    return hashlib.sha256(" ".join(map(file_digest, own)).encode()).hexdigest() if own else uuid.uuid4().hex
