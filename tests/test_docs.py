"""The manual's generated page, links and source paths."""

import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def read_prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_reference_matches_generator(run):
    generated = run(sys.executable, ROOT / "docs/generate_reference.py").stdout
    assert (ROOT / "docs/reference.md").read_text("utf-8") == generated, "Run `make reference`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{path}#{anchor}")
    assert broken_links == []


@pytest.mark.parametrize("name", ["papers.md", "extending.md", "development.md"])
def test_cited_source_files_exist(name):
    paths = re.findall(r"`([\w/]+/\w+\.(?:py|toml|mk))`", read_prose(ROOT / "docs" / name))
    assert paths
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "dptools" / p).exists())] == []
