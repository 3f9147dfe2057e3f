import re

import pytest

from benchmarks.harness import ROOT
from bertlab.readers.files import Upload
from components import lessons


def read_code_blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / name).read_text("utf-8"), re.DOTALL)


@pytest.mark.download
@pytest.mark.parametrize("name", ["README.md", "README.zh-CN.md", "docs/api.md"])
def test_the_python_in_the_docs_runs(name, tmp_path, monkeypatch):
    (tmp_path / "components").symlink_to(ROOT / "components")
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec("\n".join(read_code_blocks(name, "python")), scope)
    assert scope["trace"].attention.shape[-2:] == (10, 10)


def test_the_lesson_in_the_docs_loads():
    (step,) = lessons.read_lesson(
        Upload("lesson.toml", read_code_blocks("docs/teaching.md", "toml")[0].encode())
    )
    assert step.view == {"a": "my dog is cute", "layer": "2", "head": "0"}
