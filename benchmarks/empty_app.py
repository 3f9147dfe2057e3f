"""A minimal Streamlit app that echoes one text input, to measure the cost of an empty rerun."""

import streamlit as st

st.text(st.text_input("Sentence A", key="empty-app")[:20])
