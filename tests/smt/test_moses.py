"""Tests of the Moses backend, and of the built-in backend's agreement with Moses."""

import gzip
import shutil

import pytest

requires_moses = pytest.mark.skipif(not shutil.which("moses"), reason="moses is not on PATH")


@requires_moses
@pytest.mark.parametrize("system", ["baseline", "oracle"])
def test_built_in_decoder_matches_moses_model_scores(run, sample_work, system):
    system_directory = sample_work / "translate" / system
    tokens = (sample_work / "prepare/dev.zh").read_text(encoding="utf-8").split("\n")
    # Only the built-in decoder drops an OOV pause token.
    text = "".join(f"{line}\n" for line in tokens if line and "▁" not in line)
    moses_result = run(
        "moses", "-f", "moses.ini", "-n-best-list", "-", 1, input=text, cwd=system_directory
    )
    built_in_result = run("dp-smt", "decode", system_directory, "--nbest", 1, input=text)
    scores = [
        [float(line.split("|||")[3]) for line in result.stdout.splitlines()]
        for result in (built_in_result, moses_result)
    ]
    assert len(scores[0]) == text.count("\n")
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


def read_table_scores(path):
    rows = (
        line.split(" ||| ") for line in gzip.decompress(path.read_bytes()).decode().splitlines()
    )
    return {(row[0], row[1]): [float(score) for score in row[2].split()] for row in rows}


@requires_moses
def test_moses_backend_matches_built_in_tables_and_runs_all_systems(
    make, run, sample_work, work_copy
):
    output = make("translate", f"WORK={work_copy}", "DECODER=moses").stdout
    assert "Oracle" in output and "+ generated" in output
    for name in ("plain", "inserted"):
        for file_name in ("phrase-table.gz", "reordering-table.gz"):
            built_in_table, moses_table = (
                read_table_scores(work / "translate/tables" / name / file_name)
                for work in (sample_work, work_copy)
            )
            assert built_in_table.keys() == moses_table.keys()
            assert all(
                built_in_table[pair] == pytest.approx(moses_table[pair], rel=1e-4)
                for pair in built_in_table
            )
    text = "<i>你好</i> [ok] & |||\n\n谢谢\n"
    outputs = [
        run("dp-translate", "--model", work_copy, *options, input=text).stdout
        for options in ([], ["--decoder", "embedded"])
    ]
    assert outputs[0] == outputs[1] and "|||" in outputs[0]


@pytest.fixture
def train_with_mock_moses(run, write, tmp_path):
    """Return a function that trains with `script` as train-model.perl, and returns stderr."""

    def train_with_mock_moses(script):
        if script:
            write("moses/bin/moses", "")
            write("moses/scripts/training/train-model.perl", script)
        files = write("f", "a b\n"), write("e", "x y\n"), write("links", "0-0 1-1\n")
        command = "dp-smt", "train", *files, "--decoder", "moses", "-o", tmp_path / "tables"
        error = run(*command, env={"MOSES_HOME": tmp_path / "moses"}, fails=True).stderr
        assert "DECODER=embedded" in error and not (tmp_path / "tables").exists()
        return error

    return train_with_mock_moses


def test_train_reports_missing_moses_with_hint(train_with_mock_moses):
    assert "not found: no bin/moses" in train_with_mock_moses(None)


@pytest.mark.skipif(not shutil.which("perl"), reason="perl is not on PATH")
@pytest.mark.parametrize(
    ("status", "cause"), [(3, "status 3"), (0, "did not write phrase-table.gz")]
)
def test_train_reports_stderr_of_failed_moses_script(train_with_mock_moses, status, cause):
    error = train_with_mock_moses(f'print STDERR "sort: no space left\\n"; exit {status};')
    assert cause in error and "sort: no space left" in error


def test_make_rejects_confusion_networks_with_moses(make, tmp_path):
    variables = f"WORK={tmp_path}", "DECODER=moses", "GENERATED_INPUT=choices"
    assert "GENERATED_INPUT=marks" in make("translate", *variables, fails=True).stderr
