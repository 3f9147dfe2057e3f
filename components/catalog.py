"""The app's pages, the models in the model selector, and the example inputs."""

from dataclasses import dataclass

from bertlab.architecture import Architecture

LESSON = "lesson"  # the page that displays the other pages' views as lesson steps
# The module of each page, by the name that URLs and lessons store
PAGES = {
    "overview": "components.pages.overview",
    LESSON: "components.pages.text_step",
    "embeddings": "components.pages.embeddings",
    "attention": "components.pages.attention",
    "inside": "components.pages.inside",
    "predict": "components.pages.predict",
    "parameters": "components.pages.parameters",
    "heads": "components.pages.heads",
    "compare": "components.pages.compare",
    "train": "components.pages.train",
}
# The first page of each group in the navigation, by the locale key of the group's title
PAGE_GROUPS = {"learn": "overview", "inside": "embeddings", "analyse": "heads"}

TRAINED_PREFIX = "★ "  # prefixes the name of a user-trained model, which is private to its session
BASELINE, RANDOM = "intact", "random"  # comparison targets: no interventions, or random weights

BASE = "google-bert/bert-base-uncased"
CHINESE = "google-bert/bert-base-chinese"
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"
LARGE = "google-bert/bert-large-uncased"
TINY = "google/bert_uncased_L-2_H-128_A-2"
LESSON_MODELS = (BASE, CHINESE)


@dataclass(frozen=True)
class CatalogEntry:
    locale_key: str  # the key of the model's display name
    download_megabytes: int
    architecture: Architecture  # from its config.json, so that models compare offline
    languages: tuple[str, ...] = ("en",)


MODELS = {
    BASE: CatalogEntry("base", 441, Architecture()),
    CHINESE: CatalogEntry("chinese", 412, Architecture(vocab=21_128), ("zh",)),
    MULTILINGUAL: CatalogEntry("multilingual", 717, Architecture(vocab=119_547), ("en", "zh")),
    "google-bert/bert-base-cased": CatalogEntry("cased", 436, Architecture(vocab=28_996)),
    LARGE: CatalogEntry("large", 1346, Architecture(layers=24, hidden=1024, heads=16, feed_forward=4096)),
    TINY: CatalogEntry("tiny", 18, Architecture(layers=2, hidden=128, heads=2, feed_forward=512)),
    "distilbert/distilbert-base-uncased": CatalogEntry(
        "distilbert", 269, Architecture(layers=6, segments=0, pooler=False)
    ),
    "FacebookAI/roberta-base": CatalogEntry(
        "roberta", 502, Architecture(vocab=50_265, positions=514, segments=1, pooler=False)
    ),
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": CatalogEntry(
        "classifier", 268, Architecture(layers=6, segments=0, pooler=False)
    ),
    "dslim/bert-base-NER": CatalogEntry("tagger", 434, Architecture(vocab=28_996, pooler=False)),
    "distilbert/distilbert-base-cased-distilled-squad": CatalogEntry(
        "question_answering", 261, Architecture(vocab=28_996, layers=6, segments=0, pooler=False)
    ),
}
DEFAULT_MODELS = {"en": BASE, "zh": CHINESE}


@dataclass(frozen=True)
class Example:
    language: str
    a: str
    b: str = ""


# Keyed by their titles' locale keys. The default is the first example in the user's language.
EXAMPLES = {
    "paper": Example("en", "my dog is cute", "he likes playing"),
    "pieces": Example("en", "Tokenizers split unfathomable words", "but keep common ones whole"),
    "senses": Example("en", "She sat on the river bank.", "He paid money into the bank."),
    "pronoun": Example("en", "The animal didn't cross the street because it was too tired."),
    "order": Example("en", "the dog chased the cat", "the cat chased the dog"),
    "mask": Example("en", "The capital of France is [MASK]."),
    "review": Example("en", "The plot is not bad at all."),
    "entities": Example("en", "Marie Curie moved from Warsaw to Paris."),
    "question": Example("en", "How tall is the tower?", "The tower is 330 metres tall, and opened in 1889."),
    "zh_pair": Example("zh", "我的狗很可爱", "它喜欢玩耍"),
    "zh_senses": Example("zh", "我吃了一个苹果。", "苹果发布了新手机。"),
    "zh_words": Example("zh", "南京市长江大桥今天通车"),
    "zh_next": Example("zh", "今天天气很好。", "我们去公园散步吧。"),
    "zh_unknown": Example("zh", "他说：“BERT很强……”"),
    "zh_capital": Example("zh", "法国的首都是巴[MASK]。"),
    "zh_mask": Example("zh", "北京是中国的首[MASK]。"),
}


OVERVIEW_EXAMPLES = {"en": "mask", "zh": "zh_capital"}  # the Overview's default keys in `EXAMPLES`

# Two inputs that differ in one word, and the two target words whose log-odds show the effect.
PATCHING_EXAMPLES = {
    "en": {
        "a": "The keys to the cabinet [MASK] here.",
        "source": "The key to the cabinet [MASK] here.",
        "target": "are",
        "versus": "is",
    },
    "zh": {"a": "我买了一[MASK]书。", "source": "我买了一[MASK]鱼。", "target": "本", "versus": "条"},
}


@dataclass(frozen=True)
class KnownHead:
    head: tuple[int, int]
    text: str
    query: str  # in `text`, `query` attends most to `key`; [SEP] is ignored unless it is `key`
    key: str


# Reported by Clark et al. (2019) for bert-base-uncased. They do not apply to other checkpoints.
KNOWN_HEADS = {
    "det": KnownHead((7, 10), "We painted the old wooden fence.", "the", "fence"),
    "obj": KnownHead((7, 9), "They bought a small house last year.", "house", "bought"),
    "poss": KnownHead((6, 5), "They lost their first game.", "their", "game"),
    "passive": KnownHead((3, 9), "The bridge was quickly repaired.", "was", "repaired"),
    "coreference": KnownHead((4, 3), "Anna said that she would come.", "she", "anna"),
    "next": KnownHead((2, 0), "One word follows another.", "word", "follows"),
    "sep": KnownHead((7, 6), "Nothing here needs attention.", "here", "[SEP]"),
    "stop": KnownHead((10, 5), "The rain finally stopped.", "rain", "."),
}
