"""The Train page: pre-train a tiny BERT, or train for a task with a linear probe or full fine-tuning."""

from bertlab.training.api import get_default_settings
from bertlab.training.probe import ProbeSettings as Options
from components.pages.train import fine_tuning, linear_probe, pretraining, probe_inference
from components.pages.train.datasets import TASKS
from components.state.page_settings import PENALTY_RANGE, SEED_RANGE
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import controls
from components.views.blocks import Blocks, FileMenu, FileStatus, Group, catch_input_errors, row, stack


def get_initial_settings(context: ViewContext, settings: Settings) -> Settings:
    """Open the pre-training tab, because pre-training is BERT's first training stage."""
    return settings.with_values(train__tab="pretrain")


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, task = settings.t, settings.train.tab
    if task == "pretrain":
        yield row(*controls.tabs(settings), *pretraining.build_controls(settings), gap="xsmall")
        yield from pretraining.build_blocks(context, settings)
        return
    kind, options = TASKS[task].kind, _resolve_options(context, settings)
    if task == "tag":
        method_selector = controls.toggle(settings, "train.tag.crf", t("train.crf"))
    else:
        methods = {"frozen": t("fine_tuning.frozen"), "all": t("fine_tuning.all_weights")}
        method_selector = controls.choice(settings, "train.weights", t("fine_tuning.method"), methods)
    is_fine_tuning = task != "tag" and settings.train.weights == "all"
    options_menu = _build_options_menu(settings, options, is_fine_tuning)
    yield row(*controls.tabs(settings), method_selector, FileMenu(kind), options_menu, gap="xsmall")
    yield FileStatus(kind)
    if is_fine_tuning:
        yield from fine_tuning.build_blocks(context, settings, options)
        return
    yield from catch_input_errors(linear_probe.build_blocks(context, settings, options))
    yield FileMenu(probe_inference.PROBE_UPLOAD)
    yield FileStatus(probe_inference.PROBE_UPLOAD)
    yield from probe_inference.build_uploaded_probe(context, settings)


def _resolve_options(context: ViewContext, settings: Settings) -> Options:
    task = settings.train.tab
    overrides, defaults = settings.get_value(f"train.{task}"), get_default_settings(context.model, task)
    return Options(
        layer=defaults.layer if overrides.layer is None else overrides.layer,
        pooling=overrides.pooling or defaults.pooling,
        penalty=overrides.penalty or defaults.penalty,
        crf=overrides.crf and task == "tag",
        seed=overrides.seed,
    )


def _build_options_menu(settings: Settings, options: Options, is_fine_tuning: bool) -> Group:
    t, task = settings.t, settings.train.tab
    penalty = controls.number_input(
        settings, f"train.{task}.penalty", t("train.penalty"), PENALTY_RANGE, options.penalty, step=10.0
    )
    seed = controls.number_input(settings, f"train.{task}.seed", t("train.seed"), SEED_RANGE)
    advanced_controls = [
        *(fine_tuning.build_option_controls(settings) if is_fine_tuning else [penalty]),
        seed,
    ]
    return stack(advanced_controls, "popover", label=t("bar.options"))
