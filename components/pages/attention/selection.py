"""The maps that the attention explorer's settings select: measure, layer, heads and token filter."""

from dataclasses import dataclass

from torch import Tensor

from bertlab.analysis import attention_filter as filtering
from bertlab.analysis import contributions
from components.state.settings import Settings
from components.state.view_context import ViewContext
from components.views import codegen
from components.views.codegen import Call, Code

MEASURES = ("explorer", "norms", "rollout")


@dataclass(frozen=True)
class Selection:
    """The effective settings: `block` applies only to a sentence pair, and rollout has no separate heads."""

    context: ViewContext
    measure: str
    block: str
    combine: str
    layer: int
    heads: tuple[int, ...]  # the most recently selected head is last
    filter_call: Call

    @classmethod
    def from_settings(cls, context: ViewContext, settings: Settings) -> "Selection":
        measure = settings.attention.tab if settings.attention.tab in MEASURES else MEASURES[0]
        block = settings.attention.block if len(context.encoding.texts) == 2 else "all"
        combine = settings.attention.combine
        heads = (
            *(other for other in settings.attention.other_heads if other != settings.head),
            settings.head,
        )
        if measure == "rollout":
            combine, heads = "one", (0,)
        elif combine == "one":
            heads = (settings.head,)
        call = Call(
            filtering.build_attention_filter,
            codegen.bind_encoding(context),
            block,
            special=not settings.attention.hide_special,
            words=settings.attention.merge_words,
        )
        return cls(
            context=context,
            measure=measure,
            block=block,
            combine=combine,
            layer=settings.layer,
            heads=heads,
            filter_call=call,
        )

    @property
    def cache_key(self) -> tuple[str, str]:
        return self.measure, repr(self.filter_call)

    @property
    def attention_filter(self) -> filtering.AttentionFilter:
        return codegen.evaluate_cached(self.context, self.filter_call)

    def _create_call(self, layer: int) -> Call:
        if self.measure == "rollout":
            return Call(contributions.rollout, codegen.bind_trace(self.context))
        return Call(
            contributions.compute_norm_fractions,
            codegen.bind_model(self.context),
            codegen.bind_trace(self.context),
            layer,
        )

    def get_maps(self, layer: int) -> Tensor:
        """Return the unfiltered maps of `layer`, shape (head, token, token)."""
        if self.measure == "explorer":
            return self.context.get_attention(layer)
        if self.measure == "rollout":
            return codegen.evaluate_cached(self.context, self._create_call(layer))[layer, None]
        return self._create_call(layer)()

    def build_code(self) -> Code:
        heads = self.heads[0] if self.combine == "one" else list(self.heads)
        if self.measure == "explorer":
            maps = Code("{}.layer_attention({})[{}]", codegen.bind_trace(self.context), self.layer, heads)
        else:
            maps = Code(
                "{}[{}]", self._create_call(self.layer), self.layer if self.measure == "rollout" else heads
            )
        return Code(
            "{}.apply({}).mean(dim=0)" if self.combine == "average" else "{}.apply({})",
            self.filter_call,
            maps,
        )
