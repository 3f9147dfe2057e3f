"""The Streamlit app. The `bertlab` library does not import this package."""

import os

# By default torch's idle threads spin for milliseconds, on the cores that the browser and the server need.
os.environ.setdefault("GOMP_SPINCOUNT", "20000")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
