"""Import torch and transformers, which takes most of a launch, while the browser loads the page."""

import gc
import sys
import threading
from importlib import import_module

_lock = threading.Lock()  # concurrent imports can expose partially initialized modules


def start_imports() -> None:
    threading.Thread(target=ensure_imported, daemon=True).start()


def ensure_imported() -> None:
    """Import torch and transformers, or block until another thread has."""
    with _lock:
        if "bertlab.engine.loading" in sys.modules:
            return
        # Their million objects are never freed. Garbage collection would take a fifth of the import's
        # time, and later make full collections so slow that Python defers them while memory grows.
        gc.disable()
        try:
            import_module("bertlab.engine.loading")
            gc.freeze()
        finally:
            gc.enable()
