"""Actions on a model that the user has trained: open, compare, download and save."""

import os
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from bertlab.engine.batches import Progress
from bertlab.training.trained_model import TrainedModel
from components.catalog import TRAINED_PREFIX
from components.runtime import model_cache, server_config
from components.state.settings import Action, Settings, set_values
from components.state.view_context import ViewContext
from components.views import controls, tasks
from components.views.blocks import Blocks, Button, Download, Note, Task, caption, stack

_WRITE_BYTES_PER_SECOND = 3e8


def generate_model_name(*parts: str) -> str:
    """Return a name from `parts`. A random ID comes first, so names truncated in a menu stay distinct."""
    return TRAINED_PREFIX + " ".join(filter(None, [uuid4().hex[:4], *parts]))


def create_open_action(trained: TrainedModel, **overrides: Any) -> Action:
    """Return an action that opens `trained`, clears interventions, masks and target, and sets `overrides`."""
    cleared_settings: dict[str, Any] = {
        "without": (),
        "left_to_right": False,
        "ablate": (),
        "masked_positions": (),
        "metric.target": "",
    }
    return set_values(**cleared_settings | overrides, model=trained.model.name)


def build_actions(
    context: ViewContext, settings: Settings, trained: TrainedModel, base_name: str, **overrides: Any
) -> Blocks:
    """Yield the open, compare, download and save controls for `trained`.

    `overrides` are the settings to open the model with, such as a sentence in its vocabulary.
    """
    t, name = settings.t, trained.model.name
    yield Button(
        t("trained_model.open"),
        create_open_action(trained, page="overview", **overrides),
        "open-made",
        "primary",
    )
    compare_action = create_open_action(
        trained, page="compare", compare__other_model=base_name, compare__selected_heads=(), **overrides
    )
    yield Button(t("trained_model.compare"), compare_action, "compare-made")
    yield Download(
        t("trained_model.download"), f"{name.removeprefix(TRAINED_PREFIX)}.zip", trained.stream_zip
    )
    if server_config.get_allowed_models():
        yield caption(t("trained_model.shared_server_caption"))
    else:
        yield stack(
            _build_save_controls(context, settings, trained), "popover", label=t("trained_model.save")
        )


def _save_model(trained: TrainedModel, output_directory: Path, progress: Progress) -> tuple[int, ...]:
    trained.save(output_directory)
    return model_cache.get_modification_times(output_directory)


def _build_save_controls(context: ViewContext, settings: Settings, trained: TrainedModel) -> Blocks:
    t, name = settings.t, trained.model.name
    yield controls.text_input(settings, "train.output_directory", t("trained_model.output_directory"))
    path_text = settings.train.output_directory.strip().strip('"') or name.removeprefix(TRAINED_PREFIX)
    output_directory = Path(os.path.expanduser(path_text)).absolute()
    yield caption(t("trained_model.output_directory_caption", directory=output_directory))
    seconds = trained.model.nbytes / _WRITE_BYTES_PER_SECOND
    task = Task(
        "saving",
        (name, output_directory),
        partial(_save_model, trained, output_directory),
        t("trained_model.write"),
        seconds,
        has_cache_notice=False,
    )
    if tasks.get_result(context, task) not in (
        None,
        model_cache.get_modification_times(output_directory),
    ):  # the saved files were deleted or replaced
        context.workspace.discard_result(task.slot, task.key)
    if (yield from tasks.yield_task(context, task)):
        yield Note(t("trained_model.saved"))
