"""Tests of the report's definitions of metrics, systems and terms."""

import html
import re

import pytest

from dptools.report.collect import collect_content
from dptools.report.config import ReportConfig
from dptools.report.page import render_page
from dptools.workspace.layout import SYSTEM_TITLES, Workspace

PRONOUN_METRICS = {"position F1", "category F1", "pronoun F1", "line F1"}
TRANSLATION_METRICS = {"BLEU", "chrF", "NIST", "APT", "AZPT", "AZPT precision"}


def render_report(workspace):
    return render_page(collect_content(workspace, ReportConfig(max_examples=0)))


def extract_text(markup):
    """Return the text of the page's <main> element, with whitespace collapsed."""
    main = re.search(r"<main.*</main>", markup, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", main)).split())


def extract_definitions(markup):
    """Map each defined term to the rest of its sentence."""
    return dict(re.findall(r"<li><dfn>(.*?)</dfn> (.*?)</li>", markup))


def extract_metric_columns(markup):
    return set(re.findall(r'<th scope="col">([^<]+)</th>', markup))


@pytest.fixture(scope="module")
def sample_report(sample_work):
    return render_report(Workspace(sample_work))


@pytest.mark.integration
def test_report_defines_every_metric_in_one_sentence(sample_report):
    metrics, definitions = extract_metric_columns(sample_report), extract_definitions(sample_report)
    assert metrics == PRONOUN_METRICS | TRANSLATION_METRICS
    for term in (*metrics, "Intervals"):
        assert definitions[term].endswith(".")
        assert ". " not in definitions[term]
    assert "95% confidence intervals" in definitions["Intervals"]


@pytest.mark.integration
@pytest.mark.parametrize("term", ["zero pronoun", "confusion network", "epoch"])
def test_report_uses_standard_term(sample_report, term):
    assert term in extract_text(sample_report)


def test_report_defines_only_displayed_metrics(small_workspace):
    """The small work directory has no aligner, so it has no APT or AZPT."""
    report = render_report(small_workspace)
    metrics = extract_definitions(report).keys() - {"Intervals", *SYSTEM_TITLES}
    assert metrics == extract_metric_columns(report) == PRONOUN_METRICS | {"BLEU", "chrF", "NIST"}


def test_report_names_systems_that_dp_translate_runs(small_workspace):
    text = extract_text(render_report(small_workspace))
    assert (
        "dp-translate runs the generated system by default, baseline for --pronouns none, "
        "and oracle for --pronouns given."
    ) in text
    for name, title in SYSTEM_TITLES.items():
        assert f"{name} (“{title}”)" in text


def test_report_omits_phrase_based_systems_for_external_translator(small_workspace):
    directory = small_workspace.root / "translate"
    (directory / "test.baseline.en").rename(directory / "test.outside.en")
    text = extract_text(render_report(small_workspace))
    assert "BLEU is" in text
    assert "dp-translate" not in text
