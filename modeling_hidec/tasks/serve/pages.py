"""What the server's page and the workbench share: their files, and labels as their scripts take them."""

from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.tasks.serve.schemas import Node

MEDIA_TYPES = {"css": "text/css", "html": "text/html", "js": "text/javascript"}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "Cache-Control": "no-cache",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def page_routes(page: str, *packages: str) -> APIRouter:
    """The file `page` at `/`, and the files in the packages' folders `static` below `/static`."""
    router = APIRouter(include_in_schema=False)
    folders = [files(package) / "static" for package in packages]
    contents = {file.name: file.read_bytes() for folder in folders for file in folder.iterdir()}

    @router.get("/static/{name}")
    async def show_file(name: str) -> Response:
        if name not in contents:
            raise HTTPException(404)
        return Response(contents[name], headers=HEADERS, media_type=MEDIA_TYPES.get(name.rpartition(".")[2]))

    @router.get("/")
    async def show_page() -> Response:
        return await show_file(page)

    return router


def shown_node(taxonomy: Taxonomy, node: int, entry: str = "") -> Node:
    path = taxonomy.path(node)
    return Node(
        id=taxonomy.ids[node],
        label=join_path(path),
        path=path,
        codes=list(taxonomy.codes[node]),
        description=taxonomy.descriptions[node],
        is_leaf=bool(taxonomy.is_leaf[node]),
        entry=entry,
    )
