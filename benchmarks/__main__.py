"""python -m benchmarks [NAME ...]"""

import sys
from importlib import import_module

import transformers

NAMES = (
    "headline",
    "overview",
    "passes",
    "keystrokes",
    "first_visits",
    "views",
    "calls",
    "opening",
    "launch",
    "heads",
    "explaining",
    "training",
    "pretraining",
    "fine_tuning",
    "accuracy",
    "classroom",
)
MODULE_BY_NAME = {"classroom": "load_test"}  # only where they differ

if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in sys.argv[1:] or NAMES:
        import_module(f"benchmarks.{MODULE_BY_NAME.get(name, name)}").main()
