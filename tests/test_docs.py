"""Every Python example in the README and the docs runs, and every link between pages holds."""

import re

import pytest
from support.documented import ROOT, blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS = {"frameworks.md": pytest.mark.frameworks}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=NEEDS.get(page.name, ()))
        for page in PAGES
        if blocks(page, "python")
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in blocks(page, "python"):
        exec(compile(example, page.name, "exec"), namespace)


def test_links_between_pages_hold():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text(encoding="utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
