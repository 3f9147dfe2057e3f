import os

# Two pytest workers, their servers and their browsers share the cores. Set before torch is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from pathlib import Path

import pytest
import transformers
from hypothesis import settings

from tests.checkpoints import FAMILIES, save_random_model

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", params=FAMILIES)
def checkpoint(request, tmp_path_factory):
    """Return the directory of a small random masked language model, once per family."""
    return save_random_model(tmp_path_factory.mktemp(request.param), request.param)


@pytest.fixture(scope="session", autouse=True)
def check_repository_stays_clean():
    root = Path(__file__).parents[1]
    before = set(root.glob("[!._]*"))  # excludes cache directories
    yield
    assert set(root.glob("[!._]*")) <= before
