"""Score how clear each head's attention pattern is on the current input."""

import torch
from torch import Tensor

from components.state.view_context import ViewContext
from components.views import head_map

_INFORMATIVE_PATTERNS = ("previous", "next", "same_word", "own_word")
MIN_PATTERN_FRACTION = 0.5  # of a head's attention, for a headline or a badge to name the pattern


def compute_clarity(context: ViewContext) -> Tensor:
    """Return the top informative pattern score minus the top uninformative one, shape (layer, head)."""
    scores = head_map.get_pattern_scores(context)
    informative = torch.stack([scores[name] for name in _INFORMATIVE_PATTERNS]).amax(dim=0)
    uninformative = torch.stack([scores[name] for name in ("cls", "sep", "itself")]).amax(dim=0)
    return informative - uninformative
