"""The code in the README and the manual runs, and the names in their prose exist."""

import functools
import re
import shutil
from importlib.resources import files

import imageio.v3 as iio
import pytest
from support import ROOT, run_python

import fuseray as fr

PAGES = {
    page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("page", sorted(name for name in PAGES if "```python" in PAGES[name]))
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo = iio.imread(shutil.copy(files("skimage.data") / "rocket.jpg", tmp_path))
    iio.imwrite("left.jpg", photo[:, :440])
    iio.imwrite("right.jpg", photo[:, 200:])
    blocks = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks), "utf-8")
    assert not run_python(tmp_path / "page.py", FUSERAY_JIT="auto", MPLBACKEND="agg").stderr


def test_the_names_in_the_prose_exist():
    names = set(re.findall(r"`(?:fr|fuseray)\.([\w.]*\w)", "\n".join(PAGES.values())))
    assert len(names) > 20
    for name in names:
        functools.reduce(getattr, name.split("."), fr)


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES["README.md"]))
    assert set(PAGES) - linked == {"README.md", "index.md"}
