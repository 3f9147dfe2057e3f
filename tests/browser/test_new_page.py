import re
import shutil

import pytest

from benchmarks.harness import ROOT, serve
from tests.checkpoints import TINY, run_reference


def test_the_architecture_docs_recipe_adds_a_page(open_app, tmp_path):
    for directory in ("bertlab", "components", ".streamlit"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    shutil.copy(ROOT / "app.py", tmp_path)
    page, declaration = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL
    )
    (tmp_path / "components/pages/norms").mkdir()
    (tmp_path / "components/pages/norms/__init__.py").write_text(page, "utf-8")
    for name, anchor, addition in (
        ("catalog.py", "PAGES = {", '"norms": "components.pages.norms", '),
        ("state/settings.py", "class Settings:", f"\n    {declaration}"),
        ("locales/en/layout.toml", "[page]", '\nnorms = "N"'),
    ):
        file = tmp_path / "components" / name
        file.write_text(file.read_text("utf-8").replace(anchor, anchor + addition), "utf-8")
    with serve(script="app.py", cwd=tmp_path) as server:
        driver = open_app("norms", server=server, b="", norms_after=9)
        driver.type_text("Sentence A", "hello")
        labels = driver.get_labels("norms")
        assert float(labels[labels.index("hello") + 1]) == pytest.approx(
            run_reference(TINY, "hello")[1][2, 1].norm().item(), abs=1e-3
        )
