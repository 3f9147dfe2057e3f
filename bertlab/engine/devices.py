"""Device selection, and the state and errors that depend on the device."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from bertlab.errors import InputError, InputWarning, summarize_error

_DEVICE_ERRORS = (RuntimeError, AssertionError, ImportError, torch.cuda.DeferredCudaCallError)


def select_device(requested: str | None) -> tuple[torch.device, InputWarning | None]:
    """Return the `requested` device or, by default, CUDA if it works. A fallback comes with a warning."""
    try:
        device = torch.device(requested or ("cuda" if torch.cuda.is_available() else "cpu"))
        # Allocation alone succeeds on a GPU for which torch has no kernels.
        matrix = torch.ones(2, 2, device=device)
        (matrix @ matrix).cpu()
    except _DEVICE_ERRORS as error:
        if requested:
            raise InputError("bad_device", device=requested, cause=summarize_error(error)) from error
        return torch.device("cpu"), InputWarning("cuda_unusable", cause=summarize_error(error))
    return device, None


@contextmanager
def convert_out_of_memory() -> Iterator[None]:
    """Convert an accelerator's out-of-memory error to an `InputError`."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError("out_of_memory") from error


@contextmanager
def seed_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators of the CPU and `device`, and restore their states on exit.

    `torch.manual_seed` would also seed every other GPU.
    """
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(int(seed))
        if accelerators:
            state = torch.Generator(device).manual_seed(int(seed)).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
