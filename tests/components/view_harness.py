"""Call views as the app does, with no Streamlit and no browser."""

import contextlib
import csv
import io

from benchmarks.harness import ROOT
from components import pages
from components.export import code, downloads
from components.state import query_params, view_context
from components.state.settings import Settings
from components.state.workspaces import Workspace
from components.views.blocks import CanvasFigure, ModelLoading, Task, walk_blocks
from tests.checkpoints import PAIR, load


class ViewHarness:
    def __init__(self, model, page, workspace=None, **query):
        defaults = Settings(page=page, model=model, a=PAIR[0], b=PAIR[1])
        settings = query_params.apply_query(
            defaults, {name: str(value) for name, value in query.items()}, [model]
        ).settings
        self._open(settings, workspace)

    @classmethod
    def from_settings(cls, settings):
        page = cls.__new__(cls)
        page._open(settings, None)
        return page

    def _open(self, settings, workspace):
        model = settings.model
        self.settings, self.context, _ = view_context.prepare_context(
            settings, (model, ()), load(model), workspace or Workspace(), None
        )
        self.rebuild_blocks()

    def rebuild_blocks(self):
        self.blocks = list(pages.build_page_blocks(self.context, self.settings))
        if any(loading.load.future.exception() is None for loading in self.find_blocks(ModelLoading)):
            self.rebuild_blocks()

    def find_blocks(self, block_type):
        return [block for block in walk_blocks(self.blocks) if isinstance(block, block_type)]

    def get_figure(self, key):
        return next(figure for figure in self.find_blocks(CanvasFigure) if figure.key == key)

    def run_tasks(self):
        """Start each unfinished task, as its button would, and wait for it."""
        while task := next((task for task in self.find_blocks(Task) if not task.is_done), None):
            self.context.workspace.start_job(
                task.slot, task.key, task.work, task.estimated_seconds, task.nbytes, task.is_trained
            )
            job = self.context.workspace.get_job(task.slot, task.key)
            assert job.wait(60) and job.error is None
            self.rebuild_blocks()
        return self

    def read_csvs(self):
        """Return the rows of each figure's CSV download, keyed by file name."""
        files = {
            download.name: b"".join(download.generate_chunks())
            for download in downloads.build_figure_downloads(self.blocks)
        }
        return {name: list(csv.reader(io.StringIO(data.decode("utf-8-sig")))) for name, data in files.items()}

    def run_code(self):
        scope = {}
        with contextlib.chdir(ROOT), contextlib.redirect_stdout(io.StringIO()):
            exec(code.build_script(self.blocks), scope)
        return scope["result"]
