"""Fixtures that run dp-eval in process and build the inputs of APT and AZPT."""

import json

import pytest
from click.testing import CliRunner

from dptools.cli.eval import command
from dptools.metrics.aligned import AlignedTranslation, SourceSentence
from dptools.text.labels import parse_labels


@pytest.fixture
def run_eval():
    """Run dp-eval in this process, which avoids importing its libraries on every call."""

    def run_eval(*arguments):
        result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    return run_eval


@pytest.fixture
def get_scores(run_eval):
    """Run dp-eval, and return the last system's scores by metric, with the notes under "notes"."""

    def get_scores(*arguments):
        document = json.loads(run_eval(*arguments, "--json"))
        scores = {score["metric"]: score for score in document["scores"]}
        return scores | {"notes": document["notes"]}

    return get_scores


@pytest.fixture(scope="session")
def parse_source():
    """Build a SourceSentence from tokens with marks."""
    return lambda tokens: SourceSentence.from_tokenized_line(parse_labels([tokens], "source")[0])


@pytest.fixture(scope="session")
def parse_translation():
    """Build an AlignedTranslation from tokens and Pharaoh links."""
    return lambda tokens, links: AlignedTranslation.from_tokens(
        tokens, [list(map(int, link.split("-"))) for link in links.split()]
    )
