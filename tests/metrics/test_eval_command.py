"""Tests of the names that scripts rely on: dp-eval's subcommands, option values and JSON keys."""

import json

import pytest

from dptools.cli.eval import command


def test_subcommand_names_are_stable():
    expected = "aer apt azpt bleu chrf crc crc-accuracy crc-train nist pronouns rouge"
    assert sorted(command.commands) == expected.split()


@pytest.mark.parametrize(
    ("subcommand", "usage", "default"),
    [
        ("pronouns", "--counting [marks|wang|tan]", "marks"),
        ("bleu", "--tokenize [13a|moses]", "13a"),
        ("azpt", "--rules [strict|authors]", "strict"),
    ],
)
def test_help_lists_enum_values(run_eval, subcommand, usage, default):
    help_text = " ".join(run_eval(subcommand, "--help").split())
    assert usage in help_text
    assert f"[default: {default}]" in help_text


def test_json_keys_are_stable(run_eval, write):
    path = write("text", "a b c d\n")
    document = json.loads(run_eval("bleu", path, path, path, "--json"))
    assert list(document) == ["scores", "confidence", "notes"]
    score = document["scores"][1]
    assert " ".join(score) == "system metric value low high difference details signature"
    assert list(score["difference"]) == ["value", "low", "high", "p", "significant"]
