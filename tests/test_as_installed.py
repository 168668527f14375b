"""The package as users install it, and the code of the docs and notebooks."""

import ast
import os
import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from support import ASD, ROOT, SMALL_TDNN, logged

pytestmark = pytest.mark.slow

PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]


def run(*command, **options):
    return subprocess.run(
        [str(word) for word in command], check=True, text=True, stdout=subprocess.PIPE, **options
    ).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_works_outside_the_checkout(healthy, tiny, source):
    shutil.copytree(ROOT, "clone", ignore=shutil.ignore_patterns(".*", "runs", "site"))
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", "clone")
        (package,) = Path("dist").glob("*.whl")
    else:
        run(
            "sh",
            "-c",
            "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm all",
            cwd="clone",
        )
        package = f"git+{Path('clone').absolute().as_uri()}"
    venv.create("env", with_pip=True)
    run("env/bin/python", *PIP[1:], package)
    shutil.rmtree("clone")
    (packages,) = Path("env").glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))  # torch is too large to install again

    assert Path(run("env/bin/python", "-c", "import asd; print(asd.__file__)").strip()).is_relative_to(
        packages.absolute()
    )
    assert "Official score" in run("env/bin/asd", "demo")
    assert "Saved" in run("env/bin/asd", "train", healthy, "--out", "d", "--recipe", "baseline-ae", "--quick")
    assert "Wrote" in run("env/bin/asd", "report", "d", healthy, "--top", 1)
    run("env/bin/asd", "fit", "--config", "resnet34", "--data.root", tiny / "tonal", "--trainer.max_steps", 1)
    assert list(Path("runs").rglob("*.ckpt"))


def test_the_page_on_python(tiny):
    Path("DATA").symlink_to(tiny / "tonal")
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S))
    printed = run(sys.executable, "-c", code)
    assert all(path.name in printed for path in (tiny / "tonal/test").iterdir())


def test_the_page_on_extending(tiny):
    for name, content in re.findall(r'```\w+ title="(.+?)"\n(.*?)```', (ROOT / "docs/extending.md").read_text(), re.S):
        Path(name).write_text(content)
    Path("DATA").symlink_to(tiny / "tonal")
    run(*PIP, "--target", "plugins", ".")
    Path("my_parts.py").unlink()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with_plugin = {**os.environ, "PATH": path, "PYTHONPATH": str(Path("plugins").absolute())}
    assert "Official score" in run("sh", "-e", "run.sh", env=with_plugin)
    assert "my-recipe.yaml" in run("sh", "-e", "compare.sh", env=with_plugin)
    without = subprocess.run([*ASD, "score", "detector", "DATA"], capture_output=True, text=True)
    assert "needs the plugin 'my_parts'" in without.stderr


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(path):
    notebook = NotebookClient(nbformat.read(path, 4), timeout=900).execute()
    nbformat.write(notebook, path.name)
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))


def test_the_sweep_in_the_docs_passes_its_values_and_prints_the_best_trial(tiny):
    (code,) = re.findall(r'```python title="sweep.py"\n(.*?)```', (ROOT / "docs/training.md").read_text(), re.S)
    printed = run(sys.executable, "-c", code, *SMALL_TDNN, "--data.root", tiny / "tonal", "--trainer.max_epochs", 1)
    best = max(Path("runs/lightning_logs").iterdir(), key=lambda folder: logged(folder, "val/official"))
    parameters, _, value = printed.splitlines()[-1].rpartition(" ")
    assert float(value) == pytest.approx(logged(best, "val/official")[-1])
    assert any(
        f"margin: {ast.literal_eval(parameters)['margin']}" in p.read_text() for p in Path("runs").rglob("config.yaml")
    )
