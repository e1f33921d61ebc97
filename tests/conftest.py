"""Fixtures that run the real commands and the real Makefile."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).resolve().parent.parent

# Deterministic examples, and no deadline: a kernel's first call compiles it.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")

# Dependencies that no package registry or CI machine provides.
OPTIONAL_DEPENDENCIES = re.compile("fast_align|eflomal|lmplz|Moses|CUDA", re.IGNORECASE)


def fail_unexpected_skip(report):
    """With DPTOOLS_STRICT_SKIPS, a skip fails unless its reason names an optional dependency."""
    if report.skipped and os.environ.get("DPTOOLS_STRICT_SKIPS"):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected failure"
        if not OPTIONAL_DEPENDENCIES.search(reason):
            report.outcome, report.longrepr = "failed", f"DPTOOLS_STRICT_SKIPS forbids: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that uses the `run` fixture, directly or through another, is an integration test."""
    for item in items:
        if "run" in item.fixturenames:
            item.add_marker(pytest.mark.integration)


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    """Put this interpreter's commands on PATH, and isolate the tests from a parent make."""
    with pytest.MonkeyPatch.context() as patch:
        # Approvals of commands must not reach the user's home directory.
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        for name in ("DEVICE", "PRECISION", "DPTOOLS_DEVICE", "DPTOOLS_PRECISION"):
            patch.delenv(name, raising=False)
        for name in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "WORK", "DEV", "TEST"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def run():
    """run("dp-prepare", "--lang", "zh", input="...") returns a CompletedProcess with text output.

    The command must succeed, or with fails=True fail, and never with a traceback.
    `input` is text or bytes, and `env` adds to the environment.
    """

    def run_command(*command, input=b"", fails=False, env=None, cwd=None):
        result = subprocess.run(
            [str(argument) for argument in command],
            input=input.encode() if isinstance(input, str) else input,
            capture_output=True,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            cwd=cwd,
            check=False,
        )
        # Not text=True, which would turn a lone \r into a line break.
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def make(run):
    """make("prepare", f"WORK={path}") runs the checkout's Makefile, but installs nothing."""

    def run_make(*arguments, **options):
        return run("make", "-f", ROOT / "Makefile", "INSTALLED=", *arguments, **options)

    return run_make


@pytest.fixture
def write(tmp_path):
    """write("a.zh", text_or_bytes) returns the path of a new file."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture(scope="session")
def write_encoder():
    """write_encoder(directory, tokens) saves a small random BERT, and returns its name."""

    def write_bert(directory, tokens, seed=1, model_class="BertModel", **save_options):
        transformers = pytest.importorskip("transformers")
        vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *tokens]
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
        config = transformers.BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, **sizes)
        transformers.set_seed(seed)
        getattr(transformers, model_class)(config).save_pretrained(directory, **save_options)
        (directory / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
        return str(directory)

    return write_bert


@pytest.fixture(scope="session")
def sample():
    """The directory of the bundled corpus."""
    return ROOT / "pipelines" / "sample"


@pytest.fixture(scope="session")
def sample_work(make, tmp_path_factory):
    """A WORK trained on the sample. Tests share it: one that modifies it uses work_copy.

    To skip the training, set DPTOOLS_TEST_WORK to a trained WORK.
    """
    root = tmp_path_factory.getbasetemp()
    # pytest-xdist workers share a parent directory, in which Make builds only missing targets.
    work = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "sample-work"
    with work.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if prebuilt_work := os.environ.get("DPTOOLS_TEST_WORK"):
            if not work.exists():
                shutil.copytree(prebuilt_work, work)
        else:
            make("-j2", "annotate", "detect", "translate", f"WORK={work}")
    return work


@pytest.fixture
def work_copy(sample_work, tmp_path):
    """A private copy of sample_work."""
    return Path(shutil.copytree(sample_work, tmp_path / "work"))
