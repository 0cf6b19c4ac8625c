"""The Python examples of each page run, in order, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.stem
)


@PAGES
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "tests/distributed")
    names = {}
    for code in re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8")):
        if code.startswith("# torchrun"):
            from cluster_launch import torchrun

            Path("job.py").write_text(code, "utf-8")
            status, log = torchrun(2, "job.py")
            assert status == 0, log
        else:
            exec(compile(code, page.name, "exec"), names)


@PAGES
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        assert (file := page.parent / target if target else page).exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8")) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
