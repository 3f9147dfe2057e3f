"""The pre-trained checkpoint that a fine-tuned model probably started from."""

from bertlab.engine.task_heads import FINE_TUNED_KINDS
from bertlab.model import Model
from components.catalog import BASE, CHINESE, LARGE, MODELS, MULTILINGUAL, TINY
from components.runtime import server_config

_DISTILBERT_CASED = "distilbert/distilbert-base-cased"  # the only base that is not in the catalog
_DISTILBERT_CASED_MEGABYTES = 264

# By (model type, vocabulary size, layer count, hidden size). A checkpoint does not record its base reliably.
BASE_MODELS = {
    ("bert", 30_522, 12, 768): BASE,
    ("bert", 21_128, 12, 768): CHINESE,
    ("bert", 119_547, 12, 768): MULTILINGUAL,
    ("bert", 28_996, 12, 768): "google-bert/bert-base-cased",
    ("bert", 30_522, 24, 1024): LARGE,
    ("bert", 30_522, 2, 128): TINY,
    ("distilbert", 30_522, 6, 768): "distilbert/distilbert-base-uncased",
    ("distilbert", 28_996, 6, 768): _DISTILBERT_CASED,
    ("roberta", 50_265, 12, 768): "FacebookAI/roberta-base",
}


def find_base_model(model: Model) -> str | None:
    """Return the name of a fine-tuned `model`'s probable base, if the server allows it."""
    if not model.output_heads.keys() & set(FINE_TUNED_KINDS):
        return None
    config = model.config
    name = BASE_MODELS.get((config.model_type, config.vocab_size, model.layer_count, config.hidden_size))
    return name if name and server_config.is_model_allowed(name) else None


def get_download_megabytes(name: str) -> int:
    return _DISTILBERT_CASED_MEGABYTES if name == _DISTILBERT_CASED else MODELS[name].download_megabytes
