"""Tests of the HTML report in Chromium, from the CHROMIUM environment variable or PATH."""

import os
import shutil

import pytest

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not path:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, small_page):
    """Open the small report, and assert at teardown that it made no request and logged no error."""
    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(small_page.as_uri())
    yield page
    page.close()
    assert (requests, errors) == ([small_page.as_uri()], [])


def get_line_numbers(page):
    return [int(text.split()[1]) for text in page.locator("article dt b").all_inner_texts()]


def test_filters_select_matching_lines(page):
    assert get_line_numbers(page) == [1, 2, 4, 5]
    page.select_option("[name=outcome]", "missed")
    assert get_line_numbers(page) == [4, 5]
    page.select_option("[name=gold]", "它")
    assert get_line_numbers(page) == [4]
    page.click("#clear")
    page.select_option("[name=outcome]", "error")
    page.select_option("[name=output]", "Annotation")
    assert (get_line_numbers(page), page.inner_text("#count")) == ([], "0 lines")
    page.click("#clear")
    page.fill("[name=text]", "LET US")
    assert get_line_numbers(page) == [2]


def test_confusion_cell_shows_line_with_context_and_alignment(page):
    page.click("[data-stage=Detection] [data-gold=我们][data-predicted=你]")
    assert get_line_numbers(page) == [2]
    assert page.inner_text(".context").split() == ["天黑了", "It", "is", "dark"]
    assert page.inner_text(".mark-result") == "你 for 我们"
    cells = page.locator(".alignment th[scope=row] ~ td").evaluate_all(
        "cells => cells.map(td => td.className)"
    )
    assert [cell.strip() for cell in cells] == ["", "dropped", "link", "link", "dropped", ""]
    assert "0.75" in page.inner_text("article details p")


def test_context_stops_at_document_boundary_and_marks_keep_offsets(page):
    page.fill("[name=text]", "喜欢")
    assert page.locator(".context").count() == 0
    assert "😀你喜欢它吗" in page.locator("dd").all_inner_texts()


def test_corpus_markup_is_escaped(page, markup):
    assert f"Thank you {markup}" in page.locator("dd").all_inner_texts()
    assert page.title() == "work: zero pronouns"
    assert page.locator("img").count() == 0


def test_split_selector_switches_content(page):
    assert page.locator("table.scores:visible").count() == 2
    page.select_option("#split", "dev")
    assert page.locator("table.scores:visible").count() == 0
    assert page.locator("article details").count() == 0


def test_narrow_viewport_has_no_horizontal_overflow(page):
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
