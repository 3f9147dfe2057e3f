"""A lesson step's narration. The step's page builds the view, and layout/lesson.py arranges the two."""

from dataclasses import dataclass

from bertlab.errors import InputError
from components import pages
from components.catalog import LESSON
from components.lessons import MODEL_LOCATIONS, Step
from components.pages.lesson import preconditions, template_variables
from components.runtime import server_config
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views.blocks import Blocks, CanvasFigure, Note, Text, caption, heading

_LAYER_LOCATIONS = ("attention", "feed_forward")


@dataclass(frozen=True)
class Narration:
    step: Step
    settings: Settings
    text: str
    question: str
    sentences: tuple[str, ...]  # A and B, with any masked word replaced by the mask
    unmet_reason: str  # why `text` is empty: a precondition or a template variable failed

    def build_side_panel(self, is_question_pending: bool = False, include_exercise: bool = True) -> Blocks:
        t, step = self.settings.t, self.step
        if step.chapter:
            yield caption(step.chapter)
        yield heading(step.title)
        if (requested_model := step.view.get("model")) and not server_config.is_model_allowed(
            server_config.get_public_name(requested_model)
        ):
            yield Note(
                t("lesson.model_substituted", expected=requested_model, model=self.settings.model), "warning"
            )
        if is_question_pending:
            yield Text("prose", [t("lesson.predict")])
        elif self.text and step.page != LESSON:
            yield Text("prose", self.text.split("\n\n"))
        if step.exercise and include_exercise and not is_question_pending and not self.unmet_reason:
            yield Note(step.exercise)

    def build_header(self, is_question_pending: bool = False) -> Blocks:
        """Yield the blocks above the view: the location diagram, and the question or a text-only step."""
        settings, step = self.settings, self.step
        if step.model_location:
            yield self._build_location_diagram()
        if is_question_pending:
            yield Text("question", self.question.split("\n\n"))
            if settings.uses_sentences:
                yield Text("sentences", ["\n".join(self.sentences)[:300]])
        elif step.page == LESSON:
            yield Text("standalone", self.text.split("\n\n"))

    def _build_location_diagram(self) -> CanvasFigure:
        t, current = (
            self.settings.t,
            _LAYER_LOCATIONS if self.step.model_location == "layer" else (self.step.model_location,),
        )
        blocks = [
            {"id": location in current, "label": t(f"model_location.{location}"), "note": "", "isWide": True}
            for location in MODEL_LOCATIONS
        ]
        return CanvasFigure(
            "",
            None,
            "diagram",
            "location-diagram",
            {"blocks": blocks, "selectedId": True, "isDisabled": True, "label": t("model_location.label")},
        )


def create_narration(context: ViewContext, settings: Settings, step: Step) -> Narration:
    t, text, question = settings.t, "", ""
    try:
        question = template_variables.render_template(step.question, context, settings, step)
        if not (unmet_reason := preconditions.describe_unmet(context, settings, step)):
            text = template_variables.render_template(step.text, context, settings, step)
    except InputError as error:
        unmet_reason = (
            t("precondition.no_view")
            if step.page == LESSON
            else t("precondition.variable_unavailable") + t.format_message(error)
        )
    question = unmet_reason if unmet_reason and step.question else question
    return Narration(step, settings, text, question, _get_masked_sentences(context, settings), unmet_reason)


def _get_masked_sentences(context: ViewContext, settings: Settings) -> tuple[str, ...]:
    try:
        encoding = pages.add_implicit_mask(context, settings).encoding
    except InputError:
        return settings.a, settings.b
    texts = list(encoding.texts)
    for position, token in sorted(encoding.masked_tokens, key=lambda pair: pair[0], reverse=True):
        if token.sentence is not None:
            text, (start, end) = texts[token.sentence], token.span
            texts[token.sentence] = text[:start] + encoding.tokens[position] + text[end:]
    return tuple(texts)
