"""bertlab's entry point: `streamlit run app.py`."""

import streamlit as st

from components import layout, server

# Streamlit imports this file once to start the server, and then runs it as a script for every rerun.
if __name__ == "__main__":
    layout.run_app()
else:
    app = st.App(__file__, routes=server.build_routes(), lifespan=server.lifespan)
