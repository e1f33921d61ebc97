"""Tests of backend selection, and of the command lines that a mock Moses receives."""

import json
import re
import shutil
from dataclasses import replace

import pytest

from dptools.errors import UserError
from dptools.smt.backends import get_backend, open_system
from dptools.smt.config import SearchConfig
from dptools.smt.moses_ini import format_config, read_config

requires_perl = pytest.mark.skipif(not shutil.which("perl"), reason="perl is not on PATH")

SCRIPT_PREAMBLE = """#!/usr/bin/env perl
use File::Copy;
open(LOG, ">>", "$ENV{MOSES_HOME}/calls");
print LOG join(" ", $0, map { / / ? "'$_'" : $_ } @ARGV), "\\n";
"""
MOCK_SCRIPTS = {
    "bin/moses": "copy($ARGV[3], \\*STDOUT);",
    "scripts/training/filter-model-given-input.pl": """
        mkdir $ARGV[0];
        copy($ARGV[1], "$ARGV[0]/moses.ini");
    """,
    "scripts/training/mert-moses.pl": """
        mkdir $ARGV[5];
        open(IN, "<", $ARGV[3]);
        open(OUT, ">", "$ARGV[5]/moses.ini");
        print OUT "# BLEU 0.25\\n", map({ s/^LM0= .*/LM0= 0.75/r } <IN>);
        print OUT "[xml-input]\\nexclusive\\n";
    """,
    "scripts/training/train-model.perl": """
        system("echo $_ | gzip > $ARGV[1]/$_.gz")
            for "phrase-table", "reordering-table.wbe-msd-bidirectional-fe";
    """,
}
FILTER_CALL = (
    "HOME/scripts/training/filter-model-given-input.pl TMP/filtered TMP/moses.ini TMP/source"
)
DECODER_FLAGS = (
    "-threads N -v 0 -xml-input exclusive -search-algorithm 1 -cube-pruning-pop-limit {} -stack {}"
)


@pytest.fixture
def run_with_mock_moses(run, write, tmp_path):
    """Return a function that runs dp-smt, and returns its output and its calls to Moses."""
    home = tmp_path / "moses"
    for name, script in MOCK_SCRIPTS.items():
        write(f"moses/{name}", SCRIPT_PREAMBLE + script).chmod(0o755)

    def run_command(*arguments, **options):
        output = run("dp-smt", *arguments, env={"MOSES_HOME": home}, **options).stdout
        calls = (home / "calls").read_text().replace(str(home), "HOME")
        (home / "calls").unlink()
        calls = re.sub(r"\S*/dptools-\w{8}\b", "TMP", calls)
        return output, re.sub(r"(-threads|--cores) \d+", r"\1 N", calls).splitlines()

    return run_command


@pytest.fixture
def plain_text_ini(toy_system, write):
    """The toy system without its InputFeature, which Moses cannot use."""
    config = read_config(toy_system.write_ini())
    return write("moses.ini", format_config(replace(config, features=config.features[:-1]), None))


def test_get_backend_rejects_unknown_decoder():
    with pytest.raises(UserError, match="decoder='cdec' is not one of: embedded, moses"):
        get_backend("cdec")


def test_moses_system_merges_all_batches(plain_text_ini):
    system = open_system(plain_text_ini, SearchConfig(), "moses")
    assert list(system.regroup_batches([["a"], ["b", "c"]])) == [["a", "b", "c"]]
    assert list(system.regroup_batches([[]])) == []


@requires_perl
def test_train_command_calls_train_model(run_with_mock_moses, write, tmp_path):
    paths = write("f", "a b\n"), write("e", "x y\n"), write("links", "0-0 1-1\n")
    _, calls = run_with_mock_moses("train", *paths, "--decoder", "moses", "-o", tmp_path / "tables")
    assert calls == [
        "HOME/scripts/training/train-model.perl --root-dir TMP --model-dir TMP --temp-dir TMP "
        "--corpus TMP/corpus --f f --e e --alignment given --first-step 4 --last-step 7 "
        "--reordering msd-bidirectional-fe --max-phrase-length 7 --cores N --parallel"
    ]
    file_names = sorted(path.name for path in (tmp_path / "tables").iterdir())
    assert file_names == ["manifest.json", "phrase-table.gz", "reordering-table.gz"]


@requires_perl
@pytest.mark.parametrize(
    ("options", "optimizer", "optimizer_flags"),
    [
        ([], "mert", "--mertmertargs '-r 1'"),
        (["--optimizer", "mira"], "mira", "--batch-mira --batch-mira-args '-r 1'"),
    ],
)
def test_tune_command_calls_mert_moses_and_decode_defaults_to_moses(
    run_with_mock_moses, plain_text_ini, write, tmp_path, options, optimizer, optimizer_flags
):
    paths, system = (write("f", "a b\n"), write("e", "x y\n")), tmp_path / "system"
    _, calls = run_with_mock_moses(
        "tune", *paths, "--start", plain_text_ini, "--decoder", "moses", *options, "-o", system
    )
    assert calls == [
        FILTER_CALL,
        "HOME/scripts/training/mert-moses.pl TMP/source TMP/reference HOME/bin/moses "
        "TMP/filtered/moses.ini --working-dir TMP/tuning --mertdir HOME/bin "
        "--no-filter-phrase-table --nbest 100 --maximum-iterations 6 "
        f"--decoder-flags '{DECODER_FLAGS.format(1000, 100)}' --nocase {optimizer_flags}",
    ]
    assert "LM0= 0.75" in (system / "moses.ini").read_text()
    assert json.loads((system / "manifest.json").read_text())["settings"] == {
        "decoder": "moses",
        "optimizer": optimizer,
        "rounds": 6,
        "nbest": 100,
        "seed": 1,
        "dev_bleu": [25.0],
    }

    # The mock decoder echoes its input.
    output, calls = run_with_mock_moses("decode", system, input="a ▁ &amp;\n\nb\n")
    assert output == 'a <w translation="&amp;">&amp;</w>\n\nb\n'
    assert calls == [
        FILTER_CALL,
        f"HOME/bin/moses -f TMP/filtered/moses.ini -i TMP/source {DECODER_FLAGS.format(8000, 400)}",
    ]
