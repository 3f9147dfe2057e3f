"""Pre-training of a tiny BERT: a masked example, the live training run, and the training loop's code."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

import bertlab
from bertlab.engine.batches import Progress
from bertlab.model import Model
from bertlab.readers.files import Upload
from bertlab.training import corpus as corpora
from bertlab.training import loop
from bertlab.training.corpus import IGNORED, MASK, Corpus
from bertlab.training.pretraining import DEFAULT_STEPS, FAULTS, PretrainingResult, PretrainingState
from components.locales import Translator
from components.pages.train import model_actions, pretraining_figure
from components.state.page_settings import SEED_RANGE
from components.state.settings import Settings, set_values
from components.state.uploads import ParsedUpload, UploadKind
from components.state.view_context import ViewContext
from components.views import codegen, controls, tasks
from components.views.blocks import (
    Blocks,
    Button,
    CanvasFigure,
    FileMenu,
    FileStatus,
    Headline,
    Note,
    Task,
    Text,
    caption,
    columns,
    detail,
    heading,
    row,
    stack,
)
from components.views.codegen import Call, Code

_ESTIMATED_SECONDS = {"generated": 42, "text": 60}  # on two cores; a running job uses its own estimate
_RESULT_BYTES = 1_500_000  # includes the initial and the final weights


def _read_corpus(file: Upload) -> Corpus:
    return corpora.build_corpus(bertlab.read_text(file))


TEXT_UPLOAD = UploadKind(
    "pretraining", _read_corpus, "pretrain.upload", "train.next_sentence_help", "paragraphs.{}.txt"
)


@dataclass(frozen=True, eq=False)
class _PretrainingResult:
    pretrained: PretrainingResult
    corpus: Corpus
    source: str  # the language of a generated corpus, or the uploaded file's name
    seed: int
    base: str = ""

    @property
    def models(self) -> list[Model]:
        return [self.pretrained.model, self.pretrained.start]

    @property
    def nbytes(self) -> int:
        return _RESULT_BYTES  # excludes the corpus, which belongs to the upload or is shared by all sessions

    def format_title(self, t: Translator) -> str:
        corpus_name = t(f"pretrain.corpus_{self.source}") if self.corpus.grammar else self.source
        return _format_run_title(t, corpus_name, self.pretrained.fault, self.seed)


def _format_run_title(t: Translator, corpus_name: str, fault: str, seed: int) -> str:
    return t("pretrain.run", ablation=t(f"architecture_ablation.{fault}"), corpus=corpus_name, seed=seed)


def build_controls(settings: Settings) -> Blocks:
    t, corpus_key = settings.t, settings.train.corpus or settings.language
    yield controls.choice(
        settings,
        "train.pretraining_part",
        t("pretrain.part"),
        t.get_labels("pretrain.part_", ("example", "run", "code")),
    )
    yield controls.menu(
        settings,
        "train.corpus",
        t("pretrain.corpus"),
        t.get_labels("pretrain.corpus_", ("en", "zh", "text")),
        corpus_key,
        150,
    )


def _build_run_controls(settings: Settings) -> Blocks:
    t = settings.t
    ablations = t.get_labels("architecture_ablation.", FAULTS)
    yield controls.menu(settings, "train.fault", t("pretrain.architecture_ablation"), ablations, width=235)
    seed = controls.number_input(settings, "train.pretraining_seed", t("pretrain.seed"), SEED_RANGE)
    yield stack([seed], "popover", label=t("bar.options"))


def _build_run_headline(
    t: Translator, fault: str, is_user_text: bool, run: PretrainingState | None
) -> Headline:
    kind, ablation = "text" if is_user_text else "grammar", t(f"train_headline.with_{fault}")
    if run is None:
        text = t(f"train_headline.{kind}_question", ablation=ablation)
    else:
        snapshot = run.snapshots[-1]
        text = t(
            f"train_headline.{kind}",
            ablation=ablation,
            steps=snapshot.step,
            agreement=snapshot.agreement,
            loss=snapshot.word_loss,
            held_out=snapshot.held_out_loss,
        )
    return Headline(text, "pretraining" if fault == "none" else "architecture_ablation")


def build_blocks(context: ViewContext, settings: Settings) -> Blocks:
    t, corpus_key = settings.t, settings.train.corpus or settings.language
    data = context.workspace.get_file(TEXT_UPLOAD, settings) if corpus_key == "text" else None
    if corpus_key == "text":
        yield FileStatus(TEXT_UPLOAD)
    if settings.train.pretraining_part == "code":
        source_code = Path(loop.__file__).read_text("utf-8")
        yield Headline(t("train_headline.code", count=len(source_code.splitlines())), "pretraining")
        yield caption(t("pretrain.code_caption"))
        yield Text("listing", [source_code])
    elif corpus_key == "text" and not data:
        yield _build_run_headline(t, "none", True, None)
        yield row(FileMenu(TEXT_UPLOAD), Note(t("pretrain.text_prompt")))
    else:
        corpus = data.content if data else corpora.generate_corpus(corpus_key)
        build_part = (
            _build_example_part if settings.train.pretraining_part == "example" else _build_training_part
        )
        yield from build_part(context, settings, corpus, data)


def _create_pretrain_call(settings: Settings, data: ParsedUpload | None, corpus: Corpus) -> Call:
    kwargs = (
        {"text": codegen.bind_file("text", data, bertlab.read_text, corpus)}
        if data
        else {"language": settings.train.corpus or settings.language}
    )
    return Call(bertlab.pretrain, **kwargs, seed=settings.train.pretraining_seed, fault=settings.train.fault)


def _build_corpus_description(settings: Settings, corpus: Corpus) -> Blocks:
    t, language = settings.t, settings.train.corpus or settings.language
    if not corpus.grammar:
        token_count = sum(len(sentence) for document in corpus.documents for sentence in document)
        skipped_note = (
            t("pretrain.unused_sentences", count=corpus.skipped_count) if corpus.skipped_count else ""
        )
        yield heading(t("pretrain.text_title"))
        yield Text(
            "prose",
            [
                t(
                    "pretrain.text_caption",
                    tokens=token_count,
                    vocabulary=len(corpus.tokens),
                    max_length=corpora.MAX_SENTENCE_TOKENS,
                )
                + skipped_note
            ],
        )
        return
    yield heading(t("pretrain.rules_title", count=len(corpus.tokens)))
    yield Text(
        "prose", [t(f"pretrain.{part}_{language}") for part in ("template", "rule")] + [t("pretrain.topics")]
    )


def _build_batch_example(settings: Settings, corpus: Corpus) -> tuple[Headline, CanvasFigure]:
    """Return the headline and figure of one row from `corpus.batch`, the method that training also uses."""
    t = settings.t
    batch = corpus.batch(32, torch.Generator().manual_seed(settings.train.example_index))
    # Select the row whose number of padding tokens is closest to 3.
    index = int((batch.mask.sum(dim=1) - batch.mask.shape[1] + 3).abs().argmin())
    original, ids, targets = (
        tensor[index].tolist() for tensor in (batch.original_ids, batch.ids, batch.targets)
    )
    mask_actions = [
        "" if target == IGNORED else "mask" if id == MASK else "unchanged" if id == target else "random"
        for id, target in zip(ids, targets, strict=True)
    ]
    fields = {
        "original": [corpus.tokens[id] for id in original],
        "fate": [mask_action and t(f"pretrain.mask_action_{mask_action}") for mask_action in mask_actions],
        "input": [corpus.tokens[id] for id in ids],
        "segment": ["AB"[id] for id in batch.segment_ids[index].tolist()],
        "mask": list(map(str, batch.mask[index].tolist())),
        "target": ["" if id == IGNORED else corpus.tokens[id] for id in targets],
    }
    names = [t(f"pretrain.row_{name}") for name in fields]
    title = t("pretrain.is_random" if batch.is_random[index] else "pretrain.is_next")
    payload = {"title": title, "names": names, "lines": list(fields.values())}
    rows = [["position", *fields], *zip(range(len(ids)), *fields.values(), strict=True)]
    key = "train_headline.example_random" if batch.is_random[index] else "train_headline.example_next"
    headline = Headline(t(key, count=sum(target != IGNORED for target in targets)), "pretraining")
    return headline, CanvasFigure(
        t("pretrain.masking_title"), lambda: rows, "example", "example", payload, source=[]
    )


def _build_example_part(
    context: ViewContext, settings: Settings, corpus: Corpus, data: ParsedUpload | None
) -> Blocks:
    t = settings.t
    yield from _build_batch_example(settings, corpus)
    next_example_button = Button(
        t("pretrain.next_example"),
        lambda current: current.with_values(train__example_index=current.train.example_index + 1),
        "another",
    )
    continue_button = Button(
        t("pretrain.go_to_training"), set_values(train__pretraining_part="run"), "onward", "primary"
    )
    explanation: Blocks = [
        heading(t("pretrain.masking_title")),
        Text("prose", [t("pretrain.masking_description"), t("pretrain.padding")]),
        row(next_example_button, continue_button, *([FileMenu(TEXT_UPLOAD)] if data else [])),
    ]
    yield columns([1, 1], explanation, _build_corpus_description(settings, corpus))
    yield Code("{}.agreement", _create_pretrain_call(settings, data, corpus))


def _run_pretraining(call: Call, corpus: Corpus, source: str, progress: Progress) -> _PretrainingResult:
    variant = {"none": "", "left_to_right": "causal_mask"}.get(call.kwargs["fault"], call.kwargs["fault"])
    name = model_actions.generate_model_name(
        variant.replace("_", "-"), "pre-trained", Path(source).stem, f"seed {call.kwargs['seed']}"
    )
    return _PretrainingResult(call(name=name, progress=progress), corpus, source, call.kwargs["seed"])


def _build_training_part(
    context: ViewContext, settings: Settings, corpus: Corpus, data: ParsedUpload | None
) -> Blocks:
    t, call = settings.t, _create_pretrain_call(settings, data, corpus)
    source = data.file.name if data else settings.train.corpus or settings.language
    key = (data.id if data else source), settings.train.fault, settings.train.pretraining_seed
    title = _format_run_title(
        t,
        data.file.name if data else t(f"pretrain.corpus_{source}"),
        settings.train.fault,
        settings.train.pretraining_seed,
    )
    yield Code("{}.snapshots[-1].word_loss" if data else "{}.agreement", call)

    other_runs = {
        job.result.pretrained.model.name: job.result
        for job in context.workspace.get_finished_jobs("train-pretrain")
        if job.key != key
        and not settings.visible_blocks  # a partial page has no menu to remove the compared run
    }
    compared_name = (
        settings.train.compared_run
        if settings.train.compared_run in (*other_runs, "none")
        else next(reversed(other_runs), "none")
    )
    titles = {name: t("pretrain.compared_run", run=run.format_title(t)) for name, run in other_runs.items()}
    comparison_menu = controls.menu(
        settings,
        "train.compared_run",
        t("pretrain.second_run"),
        titles | {"none": t("pretrain.no_compared_run")},
        compared_name,
        520,
    )
    compared_runs = (
        [(compared_run.format_title(t), compared_run.pretrained)]
        if (compared_run := other_runs.get(compared_name))
        else []
    )

    def build_figure(history: PretrainingState) -> Blocks:
        yield pretraining_figure.build_figure(t, corpus, [(title, history), *compared_runs])

    seconds = _ESTIMATED_SECONDS["text" if data else "generated"]
    work = partial(_run_pretraining, call, corpus, source)
    task = Task(
        "train-pretrain",
        key,
        work,
        t("pretrain.start"),
        seconds,
        build_figure,
        is_trained=True,
        nbytes=_RESULT_BYTES,
    )
    result = tasks.get_result(context, task)
    yield _build_run_headline(t, settings.train.fault, bool(data), result.pretrained if result else None)
    yield row(
        *_build_run_controls(settings),
        *([FileMenu(TEXT_UPLOAD)] if data else []),
        *([comparison_menu] if result and other_runs else []),
        gap="xsmall",
    )
    yield tasks.with_result(task, result)
    if result:
        yield from build_figure(result.pretrained)
        yield from _build_summary(context, settings, result)
        yield caption(t("pretrain.caption_text_corpus" if data else "pretrain.caption"))
    elif not tasks.is_running(context, task):
        yield Text(
            "prose",
            [
                t("pretrain.plan", steps=DEFAULT_STEPS),
                t(f"architecture_ablation_description.{settings.train.fault}"),
            ],
        )
        if settings.is_lesson_step:
            _, example = _build_batch_example(settings, corpus)
            yield Text("prose", [example.data["title"]])
            yield example
        else:
            yield from _build_corpus_description(settings, corpus)


def _build_summary(context: ViewContext, settings: Settings, result: _PretrainingResult) -> Blocks:
    t, pretrained = settings.t, result.pretrained
    message = t("pretrain.result", seconds=pretrained.seconds, loss=pretrained.snapshots[-1].word_loss)
    if pretrained.fault in ("left_to_right", "swapped_axes"):
        message += t(f"pretrain.checkpoint_note_{pretrained.fault}")
    separator = result.corpus.grammar.separator if result.corpus.grammar else " "
    overrides: dict[str, Any] = {"a": separator.join(pretrained.tokens[1:-1]).replace(" ##", ""), "b": ""}
    yield row(
        *model_actions.build_actions(context, settings, pretrained, pretrained.start.name, **overrides),
        gap="xsmall",
    )
    yield detail(message)
