"""Visualization code that does not depend on Streamlit. The app, exported HTML and notebooks share it."""
