"""The server's configuration, from the command line, environment variables and Streamlit's options."""

import argparse
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import streamlit as st

from bertlab.engine import hub
from components import lessons
from components.catalog import LESSON_MODELS, TRAINED_PREFIX
from components.lessons import Step
from components.runtime import streamlit_compat

LOOPBACK_HOSTS = {"127.0.0.1", "localhost", "::1"}


def get_device() -> str | None:
    """Return the device from `bertlab --device X`, `streamlit run app.py -- --device X` or BERTLAB_DEVICE."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--device", default=os.environ.get("BERTLAB_DEVICE"))
    return parser.parse_known_args()[0].device


def assign_public_names(sources: Sequence[str]) -> dict[str, str]:
    """Return `sources` by public name. A directory's name is the shortest unique suffix of its path."""
    paths = {
        source: Path(source).expanduser().absolute().parts
        for source in sources
        if hub.strip_directories(source) != source
    }
    sources_by_name = {}
    for source in sources:
        name = source
        for length in range(1, len(paths.get(source, ())) + 1):
            name = "/".join(paths[source][-length:])
            matching_paths = {parts for parts in paths.values() if parts[-length:] == paths[source][-length:]}
            if len(matching_paths) == 1 and (name == source or name not in sources):
                break
        sources_by_name[name] = source
    return sources_by_name


@cache
def _get_configured_models() -> dict[str, str]:
    names = (name.strip() for name in os.environ.get("BERTLAB_MODELS", "").split(","))
    return assign_public_names([hub.normalize_name(name) for name in names if name])


def get_source(public_name: str) -> str:
    """Return the path or Hub id to load for `public_name`. A path must not be exposed to users."""
    return _get_configured_models().get(public_name, public_name)


def get_public_name(name: str) -> str:
    """Return the public name of an allowed model directory, whose path a link or a lesson may hold."""
    return next((public for public, source in _get_configured_models().items() if source == name), name)


@cache
def get_served_lesson() -> list[Step]:
    """Return the lesson that `bertlab --lesson` gives the class, if any, with public model names."""
    path = os.environ.get("BERTLAB_LESSON")
    return [step.rename_models(get_public_name) for step in lessons.read_lesson(path)] if path else []


@cache
def get_allowed_models() -> tuple[str, ...] | None:
    """Return the allowlist of models, or None in single-user mode, where only this machine has access.

    Any remote access ends that mode: listening beyond loopback, or accepting another host name or another
    page's origin, as behind a proxy.
    """
    if configured := tuple(_get_configured_models()):
        return configured
    origins = [*st.get_option("server.corsAllowedOrigins"), st.get_option("browser.serverAddress")]
    hostnames = {
        st.get_option("server.address"),
        *(st.get_option("server.allowedHosts") or ["*"]),
        *map(streamlit_compat.get_hostname, origins),
    }
    if hostnames <= LOOPBACK_HOSTS and st.get_option("server.enableCORS"):
        return None
    return tuple(filter(hub.find_cached_directory, LESSON_MODELS)) or LESSON_MODELS[:1]


def is_model_allowed(model: str) -> bool:
    """Return whether users may load `model`. A trained model is looked up only in its owner's workspace."""
    return (allowed := get_allowed_models()) is None or model in allowed or model.startswith(TRAINED_PREFIX)


def resolve_allowed_model(model: str) -> str:
    """Return the public name of `model` if it is allowed, or else the first allowed model."""
    allowed, model = get_allowed_models(), get_public_name(model)
    return model if allowed is None or is_model_allowed(model) else allowed[0]


def get_share_urls() -> list[str]:
    """Return the URLs that `bertlab --share` printed, likeliest first."""
    return os.environ.get("BERTLAB_ADDRESS", "").split()


def get_route_path(route: str) -> str:
    """Return the URL path of the app's own `route`, under Streamlit's base path."""
    return "/" + "/".join(filter(None, (st.get_option("server.baseUrlPath").strip("/"), route)))
