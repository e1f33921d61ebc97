"""The choice and locking of WORK, and work directories from other users."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MAKE = "make", "-f", ROOT / "Makefile", "INSTALLED="


@contextlib.contextmanager
def start_make(*arguments):
    """Yield a running make, and kill its process group at the end."""
    with subprocess.Popen(
        [*MAKE, *arguments], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_environment_sets_no_variable(make, write, tmp_path):
    user_file = write("cluster/corpus/notes", "mine")
    environment = {"WORK": tmp_path / "cluster", "TRAIN": "nowhere", "SEED": "x", "MEMORY": "lots"}
    result = make("work/sample/corpus/dev/manifest.json", env=environment, cwd=tmp_path)
    assert "Ignoring WORK TRAIN SEED MEMORY in the environment" in result.stderr
    assert (tmp_path / "work/sample/settings/SEED").read_text() == "\n"
    assert set((tmp_path / "cluster").rglob("*")) == {user_file, user_file.parent}


def test_including_makefile_sets_variables_and_may_recurse(run, write, tmp_path):
    makefile = f"WORK = w\nSEED = 4\ninclude {ROOT}/pipelines/main.mk\n"
    write("Makefile", f"{makefile}all:\n\t$(MAKE) w/settings/SEED\n")
    run("make", "all", env={"SEED": 5}, cwd=tmp_path)
    assert (tmp_path / "w/settings/SEED").read_text() == "4\n"


def test_directory_with_other_files_is_refused(make, write, tmp_path):
    user_file = write("settings/notes", "mine")
    assert "is not a work directory" in make("prepare", f"WORK={tmp_path}", fails=True).stderr
    assert set(tmp_path.rglob("*")) == {user_file, user_file.parent}


def test_user_table_in_new_work_requires_corpus(make, write, tmp_path):
    arguments = "summarize", f"QA={write('real.csv', '')}", f"WORK={tmp_path / 'w'}"
    assert "Add TRAIN=PREFIX or CORPUS=tvsub" in make(*arguments, fails=True).stderr
    assert "dp-table" in make("-n", *arguments, "CORPUS=sample").stdout
    assert not (tmp_path / "w").exists()


def test_older_corpus_of_same_size_is_copied_again(make, get_built_steps, create_corpus, tmp_path):
    arguments = tmp_path / "w/corpus/train/manifest.json", f"WORK={tmp_path / 'w'}"
    make(*arguments, *create_corpus(tmp_path))
    source = tmp_path / "train.en"
    source.write_text(source.read_text().replace("a", "o"))
    os.utime(source, (1e9, 1e9))
    assert get_built_steps(make(*arguments)) == {"corpus/train"}
    assert (tmp_path / "w/corpus/train/text.en").read_text() == source.read_text()


def test_target_without_record_is_backed_up_and_rebuilt(make, get_built_steps, aligned_work):
    links = aligned_work / "align/train.links"
    expected = links.read_text()
    (aligned_work / "steps/align--train.links.json").unlink()
    links.write_text("mine")
    assert get_built_steps(make(links, f"WORK={aligned_work}")) == {"align/train.links"}
    assert links.read_text() == expected
    assert (aligned_work / "backup/align/train.links.1").read_text() == "mine"


def test_second_make_waits_until_first_is_killed(make, write, tmp_path):
    work = tmp_path / "w"
    setting = work / "settings/LM_ORDER"
    rule = write("hold.mk", f"hold: {setting}\n\t@echo started >&2; sleep 600\n")
    with start_make("-f", rule, "hold", f"WORK={work}", "LM_ORDER=3") as first:
        assert first.stderr.readline() == "started\n"
        with start_make(setting, f"WORK={work}", "LM_ORDER=2") as second:
            assert f"PID {first.pid}" in second.stderr.readline()
            make("-n", "lm", f"WORK={work}")
            make("help", f"WORK={work}")
            assert setting.read_text() == "3\n"
            first.kill()
            assert second.wait(timeout=300) == 0
    assert setting.read_text() == "2\n"


def test_stored_command_runs_only_after_approval(make, aligned_work, tmp_path):
    marker = tmp_path / "executed"
    command = f"touch '{marker}' && cat $UNSET"
    (aligned_work / "settings/PREPARE_EN_COMMAND").write_text(f"{command}\n")
    target = aligned_work / "prepare/train.cased.en"
    arguments = target, f"WORK={aligned_work}"
    message = make(*arguments, fails=True).stderr
    assert command in message
    assert not marker.exists()
    (approval,) = shlex.split(message.partition("this argument:\n")[2].splitlines()[0])
    make(aligned_work / "settings/SEED", f"WORK={aligned_work}", approval)
    make(*arguments)
    assert marker.exists()


@pytest.mark.parametrize("name", ["TRAIN", "LM_EN", "MONO_ZH", "QA", "NEURAL_VARIANTS"])
def test_stored_value_with_make_syntax_is_refused(make, write, tmp_path, name):
    write("w/settings/CORPUS", "\n")
    write(f"w/settings/{name}", "$(info expanded)\n")
    result = make("-n", "lm", "WORK=w", cwd=tmp_path, fails=True)
    assert "Make cannot take" in result.stderr
    assert "expanded" not in result.stdout


def test_file_names_and_records_are_not_parsed_by_make(make, create_corpus, write, tmp_path):
    name = "a;$(info\texpanded):b"
    record = {"target": name, "inputs": {"settings/CORPUS": []}, "output": {}, "ended": 0.0}
    write("w/settings/CORPUS", "\n")
    write(f"w/steps/{name}.json", json.dumps(record))
    write("train.ref$(info\texpanded).en", "")
    result = make("-n", "report", "WORK=w", *create_corpus(tmp_path), cwd=tmp_path)
    assert "expanded" not in result.stdout + result.stderr


def test_stored_scalar_setting_is_one_shell_word(make, write, tmp_path):
    write("w/settings/CORPUS", "sample\n")
    write("w/settings/GENERATED_INPUT", "marks; echo\n")
    commands = make("-n", "w/detect/dev.tokens.zh", "WORK=w", cwd=tmp_path).stdout
    step_arguments = shlex.split(commands[commands.rindex("dptools step") :])
    assert shlex.split(step_arguments[-1])[-2:] == ["--write", "marks; echo"]
