import gzip
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAGES = "annotate", "detect", "translate"


def reverse_modification_times(work):
    """Simulate the worst case of cp -r, in which the newest file is copied first."""
    paths = sorted(work.rglob("*"), key=lambda path: -path.stat().st_mtime_ns)
    for second, path in enumerate(paths):
        os.utime(path, (1e9 + second, 1e9 + second))


def test_second_run_rebuilds_nothing(make, get_built_steps, work_copy):
    def read_modification_times():
        paths = filter(Path.is_file, work_copy.rglob("[!.]*"))
        return {path: path.stat().st_mtime_ns for path in paths}

    before = read_modification_times()
    result = make(*STAGES, f"WORK={work_copy}")
    assert not get_built_steps(result)
    assert read_modification_times() == before
    assert "BLEU" in result.stdout


def test_copied_work_needs_no_corpus_or_modification_times(
    make, get_built_steps, read_artifacts, aligned_work
):
    before = read_artifacts(aligned_work)
    reverse_modification_times(aligned_work)
    assert not get_built_steps(make("align", "lm", f"WORK={aligned_work}"))
    assert read_artifacts(aligned_work) == before


def test_parallel_build_matches_serial_build(
    make, read_artifacts, create_corpus, aligned_work, tmp_path
):
    make("-j2", "align", "lm", f"WORK={tmp_path / 'j2'}", "LM_ORDER=3", *create_corpus(tmp_path))
    assert read_artifacts(tmp_path / "j2") == read_artifacts(aligned_work)


def test_changed_setting_rebuilds_only_dependents(make, get_built_steps, aligned_work):
    arguments = "align", "lm", f"WORK={aligned_work}"
    assert get_built_steps(make(*arguments, "SYMMETRIZE=union")) == {"align/train.links"}
    assert get_built_steps(make(*arguments, "LM_ORDER=2", "SEED=5")) == {"lm/zh", "lm/en"}
    assert not get_built_steps(make(*arguments))
    assert "ngram 3" not in (aligned_work / "lm/zh/model.arpa").read_text()


def test_touched_stale_target_is_rebuilt(make, run, get_built_steps, aligned_work):
    make("lm", f"WORK={aligned_work}", "SYMMETRIZE=union")
    links = aligned_work / "align/train.links"
    links.touch()
    assert run("dptools", "stale", aligned_work).stdout == f"{links}\n"
    assert get_built_steps(make("align", f"WORK={aligned_work}")) == {"align/train.links"}


def test_added_and_removed_labels_rebuild_corpus(make, create_corpus, sample, tmp_path):
    work, gold = tmp_path / "work", tmp_path / "dev.gold.zh"
    arguments = work / "corpus/dev/manifest.json", f"WORK={work}"
    make(*arguments, *create_corpus(tmp_path))
    shutil.copy(sample / "dev.gold.zh", gold)
    os.utime(gold, (1e9, 1e9))
    make(*arguments)
    assert (work / "corpus/dev/gold.zh").read_bytes() == gold.read_bytes()
    gold.unlink()
    make(*arguments)
    assert not (work / "corpus/dev/gold.zh").exists()


def test_links_variable_overrides_aligner(make, get_built_steps, aligned_work, write):
    lines = (aligned_work / "prepare/train.zh").read_text().splitlines()
    forward = write("forward", "".join("0-0 0-1\n" if line else "\n" for line in lines))
    reverse = write("reverse", "".join("0-0\n" if line else "\n" for line in lines))
    result = make("align", f"WORK={aligned_work}", f"LINKS={forward} {reverse}")
    assert "align/model" not in get_built_steps(result)
    assert (aligned_work / "align/train.links").read_text() == forward.read_text()
    assert (aligned_work / "align/train.sure.links").read_text() == reverse.read_text()
    result = make("align", f"WORK={aligned_work}", f"LINKS={write('short', '0-0')}", fails=True)
    assert "short has 1" in result.stderr


def test_external_language_models_are_copied_into_work(make, get_built_steps, aligned_work, write):
    arpa = (aligned_work / "lm/en/model.arpa").read_bytes()
    chinese_binary, english_binary = (
        (aligned_work / f"lm/{name}/model.lm").read_bytes() for name in ("zh", "en")
    )
    english, chinese = write("en.arpa.gz", gzip.compress(arpa)), write("zh.bin", chinese_binary)
    result = make("align", "lm", f"WORK={aligned_work}", f"LM_EN={english}", f"LM_ZH={chinese}")
    assert get_built_steps(result) == {"lm/en", "lm/zh"}
    english.unlink()
    reverse_modification_times(aligned_work)
    assert not get_built_steps(make("lm", f"WORK={aligned_work}"))
    assert (aligned_work / "lm/zh/model.lm").read_bytes() == chinese_binary
    # The ARPA file has become a binary one, which differs only by rounding.
    assert (aligned_work / "lm/en/model.lm").stat().st_size == len(english_binary)


def test_language_models_include_monolingual_text(make, aligned_work, write):
    chinese = write("a.zh", "我们去看长颈鹿\n".encode("gbk")), write("b.zh", "企鹅")
    english = write("a.en", "They saw a giraffe.\n")
    make("lm", f"WORK={aligned_work}", f"MONO_ZH={chinese[0]} {chinese[1]}", f"MONO_EN={english}")
    model = (aligned_work / "lm/zh/model.arpa").read_text()
    assert "长颈鹿 </s>" in model
    assert "<s> 企鹅 </s>" in model
    assert "a giraffe ." in (aligned_work / "lm/en/model.arpa").read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("ALIGNER=giza", "ALIGNER=giza: 'giza' is not one of"),
        ("DETECTOR=gatd", "DETECTOR=gatd: 'gatd' is not one of 'gated'"),
        ("SYMMETRIZE=--help", "SYMMETRIZE=--help: "),
        ("LM_ORDER=7", "LM_ORDER=7: "),
        ("SEED=it's", "SEED=it's: "),
        ("OPTIMIZER=adam", "OPTIMIZER=adam: "),
        ("ENCODING=rot13", "ENCODING=rot13: "),
        ("CORPUS=ted", "CORPUS=ted is unknown"),
        ("TRAIN=nowhere", "there is no"),
        ("LM_EN=nowhere", "there is no file"),
        ("DEV=my data/dev", "cannot take a path with a space"),
        ("TEST=a,b", "cannot take a path with ,"),
        ("LINKS=a;b", "cannot take a path with ;"),
    ],
)
def test_invalid_setting_is_rejected_and_not_stored(make, aligned_work, setting, message):
    def read_settings():
        return {path: path.read_text() for path in (aligned_work / "settings").glob("[!.]*")}

    before = read_settings()
    assert message in make("-j2", "lm", f"WORK={aligned_work}", setting, fails=True).stderr
    assert read_settings() == before


def test_work_without_settings_is_not_retrained_on_sample(make, aligned_work):
    shutil.rmtree(aligned_work / "settings")
    assert "Set TRAIN" in make("lm", f"WORK={aligned_work}", fails=True).stderr


def test_invalid_test_set_fails_before_training(make, create_corpus, write, tmp_path):
    variables = create_corpus(tmp_path)
    write("test.en", "One line.\n")
    result = make("-j2", *STAGES, f"WORK={tmp_path / 'work'}", *variables, fails=True)
    assert "test.en has 1" in result.stderr
    assert {path.name for path in (tmp_path / "work").iterdir()} <= {"corpus", "settings", "steps"}


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_run_resumes(
    make, get_built_steps, read_artifacts, aligned_work, write, tmp_path, signal_number
):
    before = read_artifacts(aligned_work)
    started_fifo = tmp_path / "started"
    os.mkfifo(started_fifo)
    write("bin/fast_align", f"#!/bin/sh\necho > '{started_fifo}'\nexec sleep 600\n").chmod(0o755)
    arguments = "align", f"WORK={aligned_work}"
    with subprocess.Popen(
        ["make", "-f", ROOT / "Makefile", "INSTALLED=", *arguments, "ALIGNER=fast_align"],
        env=os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            subprocess.run(["cat", started_fifo], timeout=300, check=True)
        finally:
            os.killpg(process.pid, signal_number)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode
    assert not any(
        name.startswith("prepare") for name in get_built_steps(make(*arguments, "ALIGNER="))
    )
    assert read_artifacts(aligned_work) == before


def test_model_without_manifest_is_rebuilt(make, get_built_steps, read_artifacts, aligned_work):
    before = read_artifacts(aligned_work)
    (aligned_work / "lm/zh/manifest.json").unlink()
    assert get_built_steps(make("lm", f"WORK={aligned_work}")) == {"lm/zh"}
    assert read_artifacts(aligned_work) == before


def test_makefiles_use_only_make_3_81_syntax():
    unsupported_syntax = (
        r"\.SHELLFLAGS|\.ONESHELL|\.RECIPEPREFIX|&:|::=|^\w+ *!=|^(undefine|private) "
    )
    unsupported_syntax += r"|^define .*=|\$\((file|let|intcmp|guile) "
    for path in [ROOT / "Makefile", *ROOT.glob("pipelines/*.mk")]:
        assert not re.search(unsupported_syntax, path.read_text(), re.MULTILINE), path


def test_help_lists_every_setting(make, aligned_work):
    help_text = make("help").stdout
    names = [path.name for path in (aligned_work / "settings").iterdir() if path.name.isupper()]
    assert "TRAIN" in names
    assert [name for name in names if name not in help_text] == []


def test_results_omit_stale_outputs(make, work_copy, sample):
    def select_test_rows(result):
        return [line for line in result.stdout.splitlines() if " test " in line and "gold" in line]

    assert any("Detection" in row for row in select_test_rows(make("results", f"WORK={work_copy}")))
    make("prepare", f"TEST={sample}/dev", f"WORK={work_copy}")
    assert select_test_rows(make("results", f"WORK={work_copy}")) == []
