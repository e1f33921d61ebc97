import sys

import pytest

from dptools.runtime.memory import MEMORY_LIMIT_VARIABLE, get_memory_limit


@pytest.mark.parametrize(
    ("text", "expected_bytes"), [("12G", 12e9), ("1.5 gb", 1.5e9), ("2000M", 2e9)]
)
def test_get_memory_limit_parses_units(monkeypatch, text, expected_bytes):
    monkeypatch.setenv(MEMORY_LIMIT_VARIABLE, text)
    assert get_memory_limit() == expected_bytes


@pytest.mark.parametrize("text", ["12", "lots", "10M", "-3G"])
def test_make_rejects_invalid_memory_limit(make, tmp_path, text):
    result = make("prepare", f"WORK={tmp_path / 'work'}", f"MEMORY={text}", fails=True)
    assert f"limit '{text}' is not a size" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
def test_out_of_memory_error_names_limit(run, sample_work):
    decode = "dp-smt", "decode", sample_work / "translate/baseline"
    line, environment = "我 很 好 " * 49 + "\n", {MEMORY_LIMIT_VARIABLE: "1G", "OMP_NUM_THREADS": 1}
    assert run(*decode, input=line, env=environment).stdout.strip()
    # This search allocates 15 million hypotheses.
    result = run(*decode, "--pop-limit", 100_000, input=line, env=environment, fails=True)
    assert "more memory than the limit of 1G" in result.stderr
