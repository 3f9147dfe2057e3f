"""Render blocks on the Streamlit page and dispatch user events."""
