"""The examples in the documents, and the scripts in examples/, run as they are written."""

import os
import re
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[2]
NEEDS_A_GPU = "# needs a GPU"
# Each script's arguments, and the least score that its last line may end with.
SCRIPTS = {"dask_cluster.py": ([], 0.5), "hyperopt_search.py": (["--trials", "4"], 0.6)}


def blocks(page, language):
    """Each block, after enough empty lines that a traceback gives its line in the page."""
    text = page.read_text()
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def python_pages():
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]:
        every = blocks(page, "python")
        on_any_machine = [block for block in every if not block.lstrip().startswith(NEEDS_A_GPU)]
        if on_any_machine:
            yield pytest.param(page, on_any_machine, id=page.name)
        if on_any_machine != every:
            yield pytest.param(page, every, id=f"{page.name} on a GPU", marks=pytest.mark.gpu)


@pytest.mark.parametrize(("page", "examples"), list(python_pages()))
def test_python_examples(page, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {}
    for example in examples:
        exec(compile(example, page, "exec"), names)


def test_command_line_examples(tmp_path):
    script = "".join(blocks(ROOT / "docs/command-line.md", "sh"))
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert (tmp_path / "predictions.csv").read_text().startswith("probability,label\n")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_scripts(script, monkeypatch, capsys):
    arguments, least = SCRIPTS[script.name]
    monkeypatch.setattr(sys, "argv", [script.name, *arguments])
    runpy.run_path(str(script), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > least
