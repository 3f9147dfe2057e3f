"""The model picker's options, and the resolution of a typed model name."""

from pathlib import Path

from bertlab.engine import hub
from bertlab.interventions import RANDOM_WEIGHTS_SUFFIX
from components.catalog import DEFAULT_MODELS, MODELS, TRAINED_PREFIX
from components.runtime import model_cache, server_config
from components.state.settings import Settings
from components.state.workspaces import Workspace

_QUOTES = "\"'“”‘’"


def _list_session_models(workspace: Workspace) -> list[str]:
    """Return the names of the models that this session has loaded or trained."""
    return [
        *sorted(name for name in workspace.trusted_models if not name.startswith(TRAINED_PREFIX)),
        *workspace.get_trained_models(),
    ]


def get_titles(settings: Settings, workspace: Workspace, selected: str) -> dict[str, str]:
    t, catalog_titles = settings.t, {}
    for name, model in MODELS.items():
        locale_key = "bar.cached" if model_cache.is_cached(name) else "bar.not_cached"
        catalog_titles[name] = t(
            locale_key, name=t(f"model.{model.locale_key}"), megabytes=model.download_megabytes
        )
    if allowed_models := server_config.get_allowed_models():
        return {
            name: catalog_titles.get(name, t.format_model_name(name))
            for name in (*allowed_models, *workspace.get_trained_models(), selected)
        }
    # Streamlit's selectbox strips the current title from typed text that contains it. A suffix prevents that.
    custom = {
        name: t("bar.custom", name=name)
        for name in (*_list_session_models(workspace), selected)
        if not name.startswith(TRAINED_PREFIX)
    }
    return {
        name: catalog_titles.get(name) or custom.get(name) or t.format_model_name(name)
        for name in (*catalog_titles, *_list_session_models(workspace), selected)
    }


def resolve_name(text: str, settings: Settings, workspace: Workspace) -> str:
    """Return the model that `text` names.

    A catalog model also matches its title or the title's last word, and a trained model matches its id.
    """
    if server_config.get_allowed_models() or text in workspace.get_trained_models():
        return server_config.resolve_allowed_model(text)
    text = text.strip()
    if not hub.find_local_directory(text):  # a terminal or a file manager quotes a path that it copies
        text = text.strip(_QUOTES) or DEFAULT_MODELS[settings.language]
    if "/" in text or hub.find_local_directory(text):
        return hub.normalize_name(text)
    aliases = {name: {Path(name).name.lower()} for name in (*MODELS, *_list_session_models(workspace))}
    for name, entry in MODELS.items():
        title = settings.t(f"model.{entry.locale_key}").lower()
        aliases[name] |= {title, title.split()[-1]}
    for name in workspace.get_trained_models():
        if not name.endswith(RANDOM_WEIGHTS_SUFFIX):  # a run's initial model has the same id
            model_id = name.split()[1]
            aliases[name] |= {model_id, TRAINED_PREFIX + model_id}
    matches = [name for name in aliases if text.lower() in aliases[name]]
    return matches[0] if len(matches) == 1 else hub.normalize_name(text)
