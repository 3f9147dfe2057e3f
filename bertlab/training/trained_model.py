"""A newly trained model, and its export as a transformers checkpoint."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import safetensors.torch

from bertlab.atomic_write import write_checkpoint
from bertlab.engine import checkpoint_files
from bertlab.errors import InputError, check_count, summarize_error
from bertlab.model import Model


def check_hyperparameters(count: int, count_name: str, learning_rate: float) -> None:
    check_count(count_name, count)
    if not learning_rate > 0:
        raise InputError("bad_learning_rate")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainedModel:
    model: Model
    seconds: float

    def __repr__(self) -> str:
        return f"<{self.model.name}, trained in {self.seconds:.0f} s>"

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Save a checkpoint for transformers' `from_pretrained`.

        Raise `InputError` if `folder` is not empty, unless `overwrite` is True.
        """
        # An earlier checkpoint's tokenizer files would be read together with the new ones.
        write_checkpoint(
            folder,
            self._write_files,
            overwrite,
            checkpoint_files.VOCABULARY_FILES | checkpoint_files.EXTRA_TOKENIZER_FILES,
        )

    def stream_zip(self) -> Iterator[bytes]:
        """Yield the checkpoint directory as a ZIP file, in chunks of 1 MiB."""
        with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as zip_file:
            with zipfile.ZipFile(zip_file, "w") as archive:
                for file in self._write_files(Path(directory)):
                    archive.write(file, file.name)
            zip_file.seek(0)
            yield from iter(partial(zip_file.read, 1 << 20), b"")

    def _write_files(self, directory: Path) -> list[Path]:
        model, backbone = self.model, self.model.encoder.backbone
        weights = backbone.state_dict(prefix=f"{backbone.base_model_prefix}.")
        for head in model.output_heads.values():
            weights |= head.task.state_dict()
        # Save tied weights only once.
        key_by_pointer = {tensor.data_ptr(): key for key, tensor in reversed(weights.items())}
        tensors = {key: weights[key].cpu().contiguous() for key in key_by_pointer.values()}
        try:
            safetensors.torch.save_file(tensors, directory / "model.safetensors", {"format": "pt"})
            model.config.save_pretrained(directory)
            model.tokenizer.copy_hf_tokenizer().save_pretrained(directory)
        except Exception as error:  # on a full disk, safetensors and tokenizers raise no OSError
            raise InputError("cannot_save", name=model.name, cause=summarize_error(error)) from error
        return sorted(directory.iterdir())
