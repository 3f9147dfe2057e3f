"""The second model: another checkpoint, or the current one without interventions or with random weights."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import bertlab
from bertlab.analysis.comparison import retokenize
from bertlab.encoding import MAX_TOKENS
from bertlab.errors import InputError
from bertlab.interventions import NO_INTERVENTIONS, RANDOM_WEIGHTS_SUFFIX
from components.catalog import BASELINE, MODELS, RANDOM
from components.pages.compare import base_models
from components.runtime import model_cache, server_config
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import codegen, controls, model_names
from components.views.blocks import Block, Blocks, Button, Control, Headline, ModelLoading
from components.views.codegen import Call, Code, Variable
from components.views.scores import truncate_text


@dataclass(frozen=True)
class SecondModel:
    context: ViewContext
    model_variable: Variable


@dataclass(frozen=True)
class ModelTitle:
    name: str
    qualifier_key: str = ""  # the locale key of a variant: "intervened", "baseline" or "random"

    def format(self, settings: Settings, max_length: int = 40) -> str:
        """Return the title. Only `name` is truncated, so that two variants of a model remain distinct."""
        name = truncate_text(self.name, max_length)
        return settings.t(f"compare.{self.qualifier_key}", name=name) if self.qualifier_key else name


def _create_title(settings: Settings, name: str) -> ModelTitle:
    """Return the title of model `name`: its name in the model picker, or else its last path component."""
    if name in MODELS:
        return ModelTitle(settings.t(f"model.{MODELS[name].locale_key}"))
    trained_name = name.removesuffix(RANDOM_WEIGHTS_SUFFIX)
    return ModelTitle(Path(trained_name).name, "" if trained_name == name else "random")


def get_titles(context: ViewContext, settings: Settings) -> tuple[ModelTitle, ModelTitle]:
    """Return the titles of the current model and the second model, which differ unless the models are one."""
    name, other_name = context.identity[0], get_selected_name(context, settings)
    first = _create_title(settings, name)
    if other_name == RANDOM:
        second = ModelTitle(first.name, "random")
    elif other_name in (BASELINE, name):
        second = ModelTitle(first.name, first.qualifier_key or "baseline")
    elif (second := _create_title(settings, other_name)) == first:  # such as a/model and b/model
        first, second = replace(first, name=f"1: {first.name}"), replace(second, name=f"2: {second.name}")
    if context.interventions != NO_INTERVENTIONS:
        first = ModelTitle(first.format(settings), "intervened")
    return first, second


def format_source(context: ViewContext, settings: Settings) -> str:
    """Return the second model's checkpoint name, for exports."""
    t, name = settings.t, get_selected_name(context, settings)
    if name not in (BASELINE, RANDOM):
        return t.describe_model(name, NO_INTERVENTIONS)
    key = "compare.random" if name == RANDOM else "compare.baseline"
    return t(key, name=t.describe_model(context.identity[0], NO_INTERVENTIONS))


def get_selected_name(context: ViewContext, settings: Settings) -> str:
    """Return the user's selection. Defaults, in order: baseline (if intervened), cached base, random."""
    if settings.compare.other_model:
        return settings.compare.other_model
    if context.interventions != NO_INTERVENTIONS:
        return BASELINE
    base_name = base_models.find_base_model(context.model)
    return base_name if base_name and model_cache.is_cached(base_name) else RANDOM


def _select_model(context: ViewContext, settings: Settings, name: str) -> Settings:
    if name in (BASELINE, RANDOM):
        return settings.with_values(compare__other_model=name, compare__selected_heads=())
    return settings.with_values(
        compare__other_model=model_names.resolve_name(name, settings, context.workspace),
        compare__selected_heads=(),
    )


def build_selector(context: ViewContext, settings: Settings) -> Control:
    t, name = settings.t, get_selected_name(context, settings)
    model_name = _create_title(settings, context.identity[0]).name
    titles = {RANDOM: ModelTitle(model_name, "random").format(settings, 20)}
    if context.interventions != NO_INTERVENTIONS or name == BASELINE:
        titles[BASELINE] = ModelTitle(model_name, "baseline").format(settings, 20)
    titles = model_names.get_titles(settings, context.workspace, name) | titles
    titles = dict(sorted(titles.items(), key=lambda entry: entry[0] not in (BASELINE, RANDOM)))
    menu = controls.menu(settings, "compare.other_model", t("compare.other"), titles, name, 330)
    options = {
        "accept_new_options": not server_config.get_allowed_models(),
        "placeholder": t("bar.model_hint"),
    }
    return replace(menu, reducer=partial(_select_model, context), props=menu.props | options)


def build_base_button(context: ViewContext, settings: Settings) -> Blocks:
    """Yield a button that selects a fine-tuned model's base. Only its click downloads that base."""
    name = base_models.find_base_model(context.model)
    if name is None or name == get_selected_name(context, settings) or settings.is_lesson_step:
        return
    label = settings.t(
        "compare.use_base" if model_cache.is_cached(name) else "compare.download_base",
        name=_create_title(settings, name).name,
        megabytes=base_models.get_download_megabytes(name),
    )
    yield Button(label, partial(_select_model, context, name=name), "compare-base")


def load_model(context: ViewContext, settings: Settings) -> Generator[Block, None, SecondModel | None]:
    """Return the second model. While it is loading, yield a headline and `ModelLoading`, and return None."""
    t, name = settings.t, get_selected_name(context, settings)
    if name == BASELINE:
        return SecondModel(context.without_interventions, codegen.bind_model(context))
    if name == RANDOM:
        identity = model_cache.get_untrained_identity(context.identity)
        loading = model_cache.request_model(identity, lambda: bertlab.with_random_weights(context.model))
        code: Call | Code = Call(bertlab.with_random_weights, codegen.bind_model(context))
    elif not server_config.is_model_allowed(name):
        raise InputError("model_not_allowed", name=name)
    else:
        identity, loading = context.workspace.request_model(name)
        code = codegen.build_load_code(name)
    if not loading.future.done():
        first, second = (title.format(settings) for title in get_titles(context, settings))
        yield Headline(t("compare.headline_question", first=first, second=second))
        yield ModelLoading(second, loading)
        return None
    if isinstance(error := loading.future.exception(), InputError):
        raise InputError(error.key, **error.params)
    model = loading.future.result()
    encoding = retokenize(model, context.encoding, MAX_TOKENS)
    return SecondModel(
        ViewContext(identity, model, encoding, NO_INTERVENTIONS, context.workspace),
        Variable("other", lambda: model, code),
    )
