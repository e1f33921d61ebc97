"""Resumption of detector training and adaptation from a checkpoint."""

import json
import logging
import random
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from dptools.detection.adapt import adapt_detector
from dptools.detection.config import AdaptationConfig, Architecture, build_detector_config
from dptools.detection.train import train_detector
from dptools.errors import UserError
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.config import LanguageModelConfig
from dptools.lm.estimate import estimate_model, read_training_text
from dptools.lm.store import load_lm, save_lm
from dptools.nn import resume, training
from dptools.nn.config import DeviceConfig, DeviceType, Precision

pytestmark = pytest.mark.integration
LINES = random.Random(1).choices(
    ["<我> 累 了", "你 看 <它>", "他 带 了 <他的> 伞", "风 很 大", "她 在 家", ""], k=120
)
CHARACTERS = sorted(set("".join(LINES)) - set("<> "))
CPU_FP32 = DeviceConfig(DeviceType.CPU, Precision.FP32)
SMALL_MODEL = {"embedding_size": 8, "hidden_size": 8, "spans_per_batch": 2, "span_lines": 8}
# The command with a checkpoint after every update.
COMMAND_SCRIPT = """
from dptools.cli.main import main
from dptools.nn import resume
resume._MIN_INTERVAL_SECONDS = resume._MAX_INTERVAL_SECONDS = 0
main()
"""


@pytest.fixture(autouse=True)
def _capture_messages(caplog):
    caplog.set_level(logging.INFO, "dptools")


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lm")
    corpus = read_training_text([[line.replace("<", "").replace(">", "") for line in LINES]])
    save_lm(estimate_model(corpus, 2), directory, LanguageModelConfig(2))
    return load_lm(directory)


@pytest.fixture
def train(lm):
    """train(output_directory, ...) trains a small detector for 8 updates, and saves it."""

    def train_and_save(output_directory, name="gated", lines=LINES, device=CPU_FP32, **overrides):
        config = build_detector_config(name, min_updates=8, max_epochs=0, **SMALL_MODEL)
        corpus = TokenizedCorpus.from_lines(lines)
        detector = train_detector(
            corpus, corpus, lm, replace(config, **overrides), device, output_directory
        )
        detector.save(output_directory)
        return detector

    return train_and_save


@pytest.fixture
def interrupt(monkeypatch):
    """interrupt(update, function, ...) calls `function`, and stops it at that checkpoint."""
    # With 8 updates, a history entry then averages 4 losses.
    monkeypatch.setattr(training, "_MAX_HISTORY_ENTRIES", 2)
    save_state_if_due = resume.Checkpointer.save_state_if_due

    def run_until_update(update, function, *arguments, **options):
        def save_and_interrupt(self, state, optimizers):
            if state.update == update:
                save_state_if_due(self, state, optimizers)
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(resume, "_MIN_INTERVAL_SECONDS", 0)
            patch.setattr(resume.Checkpointer, "save_state_if_due", save_and_interrupt)
            function(*arguments, **options)

    return run_until_update


def read_files(directory):
    paths = filter(lambda path: path.is_file(), directory.rglob("*"))
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.mark.parametrize("architecture", Architecture)
def test_resumed_training_and_adaptation_equal_uninterrupted_runs(
    architecture, train, interrupt, write_encoder, lm, tmp_path, caplog
):
    name = architecture
    if architecture == Architecture.ENCODER:
        name = write_encoder(tmp_path / "bert", CHARACTERS)
    original = train(tmp_path / "expected", name)
    for update in 2, 5:
        interrupt(update, train, tmp_path / "model", name)
    train(tmp_path / "model", name)
    assert "Resuming after update 2," in caplog.text and "Resuming after update 5," in caplog.text
    assert read_files(tmp_path / "model") == read_files(tmp_path / "expected")

    def adapt(output_directory, seed=1):
        corpus, config = TokenizedCorpus.from_lines(LINES), AdaptationConfig(seed, max_epochs=0)
        adapt_detector(original, corpus, None, lm, config, output_directory).save(output_directory)

    adapt(tmp_path / "expected")
    interrupt(7, adapt, tmp_path / "model", seed=2)
    interrupt(3, adapt, tmp_path / "model")
    adapt(tmp_path / "model")
    assert "seed from 2 to 1" in caplog.text and "Resuming after update 3," in caplog.text
    assert read_files(tmp_path / "model") == read_files(tmp_path / "expected")
    assert not list(tmp_path.glob("*.run"))


@pytest.mark.parametrize(
    ("options", "changed_setting"),
    [
        ({"lines": LINES[::-1]}, "data_checksum"),
        ({"lines": [line.replace("<我>", "<你>") for line in LINES]}, "targets_checksum"),
        ({"learning_rate": 0.5}, "learning_rate"),
        ({"device": DeviceConfig(DeviceType.CPU, Precision.BF16)}, "bf16"),
    ],
)
def test_checkpoint_of_another_run_is_not_resumed(
    options, changed_setting, train, interrupt, tmp_path, caplog
):
    interrupt(3, train, tmp_path / "model", **options)
    train(tmp_path / "model")
    assert f"{changed_setting} from" in caplog.text and "Resuming" not in caplog.text
    assert not (tmp_path / "model.run").exists()


@pytest.mark.parametrize("changed_part", ["initial_weights", "vocabulary", "external_config"])
def test_checkpoint_of_modified_encoder_is_not_resumed(
    changed_part, train, interrupt, write_encoder, tmp_path, caplog
):
    name = write_encoder(tmp_path / "bert", CHARACTERS)
    interrupt(3, train, tmp_path / "model", name)
    characters = CHARACTERS[::-1] if changed_part == "vocabulary" else CHARACTERS
    write_encoder(tmp_path / "bert", characters, seed=1 + (changed_part == "initial_weights"))
    if changed_part == "external_config":
        path = tmp_path / "bert/config.json"
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"hidden_dropout_prob": 0.3}))
    train(tmp_path / "model", name)
    assert f"Changed: {changed_part}_checksum" in caplog.text and "Resuming" not in caplog.text


@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:-20_000] + b"\1" * 100 + content[-19_900:],
        lambda content: content.replace(b'update\\": 3', b'update\\": 4'),
    ],
    ids=["truncated", "tensor", "progress"],
)
def test_corrupt_checkpoint_is_reported_and_training_restarts(
    corrupt_content, train, interrupt, tmp_path, caplog
):
    train(tmp_path / "expected")
    interrupt(3, train, tmp_path / "model")
    (path,) = tmp_path.glob("model.run/checkpoints/*")
    path.write_bytes(corrupt_content(path.read_bytes()))
    train(tmp_path / "model")
    assert f"{path.name} is corrupt" in caplog.text
    assert read_files(tmp_path / "model") == read_files(tmp_path / "expected")


def test_saving_detector_keeps_other_files_in_run_directory(train, interrupt, write, tmp_path):
    seq2seq_checkpoint = write("model.run/checkpoint-00000000.safetensors", "other run")
    interrupt(3, train, tmp_path / "model")
    train(tmp_path / "model")
    assert list((tmp_path / "model.run").iterdir()) == [seq2seq_checkpoint]


def test_train_command_resumes_after_sigkill(run, write, tmp_path):
    text_path = write("marked", "\n".join(LINES))
    arguments = ["train", text_path, "--dev", text_path, "--device", "cpu", "-o"]
    command = [sys.executable, "-c", COMMAND_SCRIPT, "detect", *arguments, tmp_path / "model"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not any(tmp_path.glob("model.run/*/checkpoint-*")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "Resuming after update" in run("dp-detect", *arguments, tmp_path / "model").stderr
    run("dp-detect", *arguments, tmp_path / "expected")
    assert read_files(tmp_path / "model") == read_files(tmp_path / "expected")
    assert not (tmp_path / "model.run").exists()


def test_train_detector_rejects_encoder_of_another_language(train, write_encoder, tmp_path):
    name = write_encoder(tmp_path / "bert", [*"abc", "了"])
    with pytest.raises(UserError, match=r"\d+% of the training tokens to \[UNK\]"):
        train(tmp_path / "model", name)
