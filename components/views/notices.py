"""Notices about the model, the input and the data, shared by all pages."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from bertlab.encoding import HAN_PATTERN
from bertlab.errors import InputError
from components.catalog import BASE, CHINESE, MODELS, MULTILINGUAL
from components.runtime import compute, server_config
from components.state import uploads
from components.state.settings import Settings, set_values
from components.state.uploads import ParsedUpload, UploadKind
from components.state.view_context import ViewContext
from components.views.blocks import Blocks, Button, Note, table

_MAX_LISTED_LINES = 30
_SAMPLE_CHARACTERS = 200  # a long input is sampled in substrings of this length
_SAMPLE_COUNT = 5
_LANGUAGE_TEST_SENTENCES = {"en": "the battery is good and it works well", "zh": "电池很耐用，质量也很好"}


def build_notices(context: ViewContext, settings: Settings) -> Blocks:
    t = settings.t
    if isinstance(context.model_or_error, InputError):
        return
    for warning in context.model.load_warnings:
        yield Note(t.format_message(warning), "warning")
    if context.model.encoder.is_causal and settings.uses_model:
        yield Note(t("notice.causal_model"))
    if (interventions := t.format_interventions(context.interventions)) and not _shows_ablation(settings):
        key = "notice.step_interventions" if settings.is_lesson_step else "notice.interventions"
        reset = Button(t("notice.reset"), set_values(without=(), left_to_right=False, ablate=()), "reset")
        yield Note(t(key, interventions=interventions), "warning", reset)
    if not isinstance(context.encoding_or_error, InputError):  # pages that need a sentence report the error
        yield from _build_input_notices(context, settings)


def _shows_ablation(settings: Settings) -> bool:
    """Return whether the view itself states every intervention. A notice would move its clickable grid."""
    is_ablation_tab = (settings.page, settings.heads.tab) == ("heads", "off") and not settings.is_lesson_step
    return is_ablation_tab and not (settings.without or settings.left_to_right)


def report_masked_tokens(context: ViewContext, settings: Settings) -> Blocks:
    if context.encoding.masked_tokens:
        t = settings.t
        labels = t("notice.comma").join(token.label for _, token in context.encoding.masked_tokens)
        yield Note(
            t("notice.masked_words", words=labels),
            "info",
            Button(t("notice.unmask"), set_values(masked_positions=()), "unhide"),
        )


def _build_input_notices(context: ViewContext, settings: Settings) -> Blocks:
    t, encoding = settings.t, context.encoding
    if settings.page != "predict":  # which reports them on the tabs that do not draw them
        yield from report_masked_tokens(context, settings)
    if not settings.uses_sentences:
        return
    if any(encoding.truncated_counts):
        masks = (
            t("notice.truncated_masks", count=encoding.truncated_mask_count)
            if encoding.truncated_mask_count
            else ""
        )
        yield Note(t.format_truncation(context.token_count, encoding.truncated_counts) + masks, "warning")
    text = " ".join(encoding.texts)
    starts = range(0, len(text), max(_SAMPLE_CHARACTERS, len(text) // _SAMPLE_COUNT))
    yield from report_unknown_tokens(
        context,
        settings,
        text,
        lambda: [text[start : start + _SAMPLE_CHARACTERS] for start in starts],
        "typed",
    )


def report_unknown_tokens(
    context: ViewContext,
    settings: Settings,
    key: Hashable,
    get_sample: Callable[[], Sequence[str]],
    origin: str = "data",
) -> Blocks:
    """Warn if the sample has many unknown tokens, and suggest another model. `key` identifies the texts."""
    warning = compute.get_or_compute(
        (context.identity, key, "unknown"),
        lambda: context.model.tokenizer.get_vocabulary_warning(get_sample()),
    )
    if not warning:
        return
    suggested_model = MULTILINGUAL
    if HAN_PATTERN.search(warning.params["text"]) and settings.model != CHINESE:
        suggested_model = CHINESE
    elif (
        settings.model == CHINESE
        and warning.params["text"].rstrip("…").isascii()
        and not any(map(HAN_PATTERN.search, get_sample()))
    ):
        suggested_model = BASE
    button = None
    needs_model_labels = origin == "data" and settings.page == "predict"
    if (
        settings.model != MULTILINGUAL
        and server_config.is_model_allowed(suggested_model)
        and not needs_model_labels
    ):
        label = settings.t(
            "notice.switch_model", name=settings.t(f"model.{MODELS[suggested_model].locale_key}")
        )
        button = Button(label, set_values(model=suggested_model), f"switch-for-{origin}")
    yield Note(settings.t.format_message(warning), "warning", button)


def get_sample_language(context: ViewContext, settings: Settings) -> str:
    """Return the interface language, unless the model supports only the other language."""
    if entry := MODELS.get(settings.model):
        supported = list(entry.languages)
    else:
        find_unknown = context.model.tokenizer.get_vocabulary_warning
        supported = [
            language for language, text in _LANGUAGE_TEST_SENTENCES.items() if not find_unknown([text])
        ]
    return settings.language if settings.language in supported or not supported else supported[0]


def get_active_data(context: ViewContext, settings: Settings, kind: UploadKind) -> ParsedUpload:
    return context.workspace.get_file(kind, settings) or uploads.load_sample(
        kind, get_sample_language(context, settings)
    )


def get_data_name(data: ParsedUpload, settings: Settings) -> str:
    return settings.t("upload.sample") if data.is_bundled else data.file.name


def report_skipped_lines(settings: Settings, title: str, reason_by_line: dict[int, str]) -> Blocks:
    """Yield a table of the skipped lines of a file, grouped by reason."""
    t, lines_by_reason = settings.t, defaultdict(list)
    for line, reason in reason_by_line.items():
        lines_by_reason[reason].append(line)
    rows = []
    for reason, line_numbers in lines_by_reason.items():
        line_list = ", ".join(map(str, line_numbers[:_MAX_LISTED_LINES])) + (
            "…" if len(line_numbers) > _MAX_LISTED_LINES else ""
        )
        rows.append(("", [t(f"skip_reason.{reason}"), line_list, len(line_numbers)]))
    if rows:
        yield table([title, t("heads.lines"), t("heads.count")], rows, text_column_count=2)
