"""The `bertlab` command, with timings that do not depend on the machine's speed, and a small quota."""

import inspect
import time
from dataclasses import replace

from bertlab import cli
from bertlab.engine.encoder import Encoder
from bertlab.training.pretraining import pretrain
from components.runtime import limits

PRETRAINING_STEPS = 600
SLOW_TOKEN_COUNT = 200
DELAY_SECONDS = 1.0
TRAINED_RESULT_BYTES = 45e6  # two fine-tunings of BERT Tiny, at 18 MB each


def add_delay(iterate_layers):
    def iterate_slowly(encoder, hidden, *args, **kwargs):
        if hidden.shape[1] >= SLOW_TOKEN_COUNT:
            time.sleep(DELAY_SECONDS)
        return iterate_layers(encoder, hidden, *args, **kwargs)

    return iterate_slowly


if __name__ == "__main__":
    inspect.unwrap(pretrain).__kwdefaults__["steps"] = PRETRAINING_STEPS
    Encoder.iter_layers = add_delay(Encoder.iter_layers)
    limits._SINGLE_USER_LIMITS = replace(
        limits._SINGLE_USER_LIMITS, trained_result_bytes=TRAINED_RESULT_BYTES
    )
    cli.main()
