"""Redirect the root URL to the Overview, the served lesson or, for version 1 links, Embeddings."""

from starlette.requests import Request
from starlette.responses import RedirectResponse

from components.runtime import server_config
from components.state import query_params


async def handle_request(request: Request) -> RedirectResponse:
    page = server_config.get_route_path(query_params.get_root_page(request.query_params))
    return RedirectResponse(f"{page}?{request.url.query}" if request.url.query else page)
