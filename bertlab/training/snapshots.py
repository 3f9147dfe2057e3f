"""Record metrics, attention and embeddings during pre-training."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bertlab.analysis.geometry import project_pca
from bertlab.training.corpus import CLS, MASK, PAD, SEP, SPECIAL_TOKENS, Corpus
from bertlab.training.loop import Pretraining

MAX_PLOTTED_WORDS = 70  # in the PCA plot of the embeddings
_TOP_K = 5


@dataclass(frozen=True, eq=False)
class Snapshot:
    step: int
    word_loss: float  # the mean of the steps since the last snapshot
    next_loss: float
    held_out_loss: float  # for masked words, on sentences that are not trained on
    agreement: float | None  # fraction of hard cases where the correct form outscores the distractor form
    attention: Tensor  # (layer, head, query, key), on the example sentence
    guesses: list[tuple[str, float]]  # the top (token, probability) predictions at its mask
    points: Tensor  # (word, 2): the first two principal components of the token embeddings


class SnapshotRecorder:
    """Takes snapshots on fixed inputs: an example sentence, the hard cases and a held-out batch."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.previous_points: Tensor | None = None  # the previous PCA projection
        self.held_out_batch = corpus.batch(128, torch.Generator().manual_seed(0), held_out=True)
        self.noun_position: int | None = None  # the token that the mask should learn to attend to
        if grammar := corpus.grammar:
            ids = {token: id for id, token in enumerate(corpus.tokens)}
            cases = grammar.generate_hard_cases()
            self.hard_case_ids = _pad_rows(
                [_build_masked_input([ids[word] for word in case.words], case.target_index) for case in cases]
            )
            self.form_ids = torch.tensor(
                [[ids[case.words[case.target_index]], ids[case.distractor_form]] for case in cases]
            )
            sentence, index = [ids[word] for word in grammar.example.words], grammar.example.target_index
            self.noun_position = grammar.example.noun_index + 1
            self.plotted_ids = list(range(len(SPECIAL_TOKENS), len(corpus.tokens)))
        else:
            sentences = [sentence for document in corpus.documents for sentence in document]
            sentence = min(sentences, key=lambda token_ids: abs(len(token_ids) - 10))
            index = len(sentence) // 2
            counts = torch.tensor([id for token_ids in sentences for id in token_ids]).bincount()[
                len(SPECIAL_TOKENS) :
            ]
            self.plotted_ids = (
                counts.argsort(descending=True, stable=True)[:MAX_PLOTTED_WORDS] + len(SPECIAL_TOKENS)
            ).tolist()
        self.ids, self.mask_position, self.answer = (
            _build_masked_input(sentence, index),
            index + 1,
            corpus.tokens[sentence[index]],
        )

    @property
    def tokens(self) -> list[str]:
        return [self.corpus.tokens[id] for id in self.ids]

    @torch.no_grad()
    def take_snapshot(self, model: Pretraining, step: int, losses: list[tuple[float, float]]) -> Snapshot:
        """Return a snapshot of `model`. If `losses` is empty, as at step 0, use the held-out losses."""
        model.eval()
        held_out = model(self.held_out_batch)
        word_loss, next_loss = torch.tensor(losses or [held_out]).mean(dim=0).tolist()
        attention, probabilities = self._run_example(model)
        top_ids = probabilities.topk(_TOP_K).indices.tolist()
        snapshot = Snapshot(
            step=step,
            word_loss=word_loss,
            next_loss=next_loss,
            held_out_loss=float(held_out[0]),
            agreement=self._compute_agreement(model) if self.corpus.grammar else None,
            attention=attention,
            guesses=[(self.corpus.tokens[id], float(probabilities[id])) for id in top_ids],
            points=self._project_embeddings(model),
        )
        model.train()
        return snapshot

    def _run_example(self, model: Pretraining) -> tuple[Tensor, Tensor]:
        captured: list[Tensor] = []  # each dropout receives the attention weights, then the attention output
        dropouts = (layer.get_submodule("attention.dropout") for layer in model.bert.layers)
        hooks = [
            dropout.register_forward_pre_hook(lambda _, args: captured.append(args[0]))
            for dropout in dropouts
        ]
        ids = torch.tensor([self.ids])
        _, hidden = model.bert(ids, mask=torch.ones_like(ids))
        for hook in hooks:
            hook.remove()
        return torch.cat(captured[::2]), model.words(hidden[0, self.mask_position]).softmax(dim=-1)

    def _compute_agreement(self, model: Pretraining) -> float:
        _, hidden = model.bert(self.hard_case_ids, mask=self.hard_case_ids != PAD)
        correct, distractor = model.words(hidden[self.hard_case_ids == MASK]).gather(1, self.form_ids).T
        return int((correct > distractor).sum()) / len(correct)

    def _project_embeddings(self, model: Pretraining) -> Tensor:
        """Return 2-D PCA coordinates of the token embeddings.

        Principal components have arbitrary orientation, so each result is aligned with the previous one
        (orthogonal Procrustes).
        """
        points, _ = project_pca(
            nn.functional.normalize(model.bert.embeddings.token.weight[self.plotted_ids], dim=-1)
        )
        if self.previous_points is not None:
            left, _, right = torch.linalg.svd(points.T @ self.previous_points)
            points = points @ left @ right
        self.previous_points = points
        return points


def _build_masked_input(sentence: list[int], index: int) -> list[int]:
    return [CLS, *sentence[:index], MASK, *sentence[index + 1 :], SEP]


def _pad_rows(rows: list[list[int]]) -> Tensor:
    return nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=PAD)
