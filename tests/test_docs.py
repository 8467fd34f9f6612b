"""The code in the README and the manual runs."""

import re

import pytest
from support import ROOT, run_python

PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("using", "algorithms", "kernels", "exchange")),
]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_on_a_page_run(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks), "utf-8")
    assert blocks and not run_python(tmp_path / "page.py", FUSERAY_JIT="auto").stderr
