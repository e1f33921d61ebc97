"""Files written by release 0.5.0 load, and produce the outputs that the release produced."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import dptools

ARCHIVE = Path(__file__).parent / "fixtures" / "0.5.0.tar.xz"
FULL_VARIANT = "pro-words+labels+recall+adversarial"
DECIMAL = re.compile(r"-?\d+\.\d+(?:e-?\d+)?")
# Covers the rounding of printed scores and probabilities.
TOLERANCE = 2e-3


@pytest.fixture(scope="module")
def extracted_archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture(autouse=True)
def _enter_fixture_copy(extracted_archive, tmp_path, monkeypatch):
    """Each test runs in its own copy of the fixtures, so all paths are relative."""
    monkeypatch.chdir(shutil.copytree(extracted_archive, tmp_path / "release"))


@pytest.fixture(scope="module")
def expected(extracted_archive):
    return read_json(extracted_archive / "expected.json")


def read_text(path):
    return Path(path).read_text(encoding="utf-8")


def read_json(path):
    return json.loads(read_text(path))


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def parse_decimals(text):
    return [float(match) for match in DECIMAL.findall(text)]


def assert_pronouns_match(lines, expected_rows):
    """Each expected row is [line index, offset, pronoun, probability]."""
    actual_rows = [
        [index, pronoun.offset, pronoun.text, pronoun.probability]
        for index, line in enumerate(lines)
        for pronoun in line.pronouns
    ]
    assert actual_rows == [pytest.approx(row, abs=TOLERANCE) for row in expected_rows]


@pytest.mark.parametrize(
    "name",
    [
        "hmm-aligner",
        "diagonal-aligner",
        "language-model",
        "language-model-arpa",
        "corpus",
        "truecaser",
        "detector-choices",
        "translation-system",
        "task-table",
        "neural-pronouns",
        "neural-copying",
    ],
)
def test_command_prints_expected_output_from_v1_model(run, expected, name):
    case = expected["commands"][name]
    stdout = run(*case["command"].split()).stdout
    assert DECIMAL.sub("0.0", stdout) == DECIMAL.sub("0.0", case["stdout"])
    assert parse_decimals(stdout) == pytest.approx(parse_decimals(case["stdout"]), abs=TOLERANCE)


@pytest.mark.parametrize(
    "directory",
    [
        pytest.param("work", id="gated"),
        "packed",
        "detectors/context",
        "detectors/elman",
        "detectors/position",
        "detectors/bert",
    ],
)
def test_detector_v1_restores_expected_marks(expected, directory):
    lines = dptools.load(directory).restore(read_text("input/test.zh"))
    assert_pronouns_match(lines, expected["restore"][directory])


@pytest.mark.parametrize("directory", ["work", "ngram-work"], ids=["placer", "ngram"])
def test_annotation_model_v1_projects_expected_marks(expected, directory):
    lines = dptools.load(directory).annotate(read_text("input/test.zh"), read_text("input/test.en"))
    assert_pronouns_match(lines, expected["annotate"][directory])


@pytest.mark.parametrize("mode", ["restore", "none", "given"])
def test_packed_model_v1_produces_expected_translations(expected, mode):
    source = read_text("input/test.gold.zh" if mode == "given" else "input/test.zh")
    assert dptools.load("packed").translate(source, pronouns=mode) == expected["translate"][mode]


def test_pack_overwrites_packed_model_v1(run):
    expected_paths = read_files("packed").keys()
    run("dp-pack", "work", "--only", "smt", "-o", "packed")
    assert read_files("packed").keys() == expected_paths


def test_phrase_model_v1_builds_new_system(run):
    data = "work/prepare/dev.zh", "work/prepare/dev.references.en"
    models = "--tables", "work/translate/tables/plain", "--lm", "work/lm/en"
    options = "--start", "work/translate/baseline", "--rounds", 0
    run("dp-smt", "tune", *data, *models, *options, "-o", "system")
    expected_weights = parse_decimals(read_text("work/translate/baseline/moses.ini"))
    assert parse_decimals(read_text("system/moses.ini")) == pytest.approx(
        expected_weights, abs=1e-5
    )


def test_table_index_v1_is_not_rebuilt(run):
    """The decoder silently falls back to the text table if it considers an index stale."""
    manifests = list(Path("work/translate/tables").glob("*/*.index/manifest.json"))
    assert len(manifests) == 4
    expected_mtimes = [path.stat().st_mtime for path in manifests]
    run("dp-smt", "index", "work/translate/table")
    assert [path.stat().st_mtime for path in manifests] == expected_mtimes


def test_crc_ranker_v1_produces_expected_scores(run, expected):
    files = "input/test.en", "input/test.wrong.en", "input/test.en"
    actual = json.loads(run("dp-eval", "crc", *files, "--ranker", "ranker", "--json").stdout)
    expected_values = [score["value"] for score in expected["crc"]["scores"]]
    actual_values = [score["value"] for score in actual["scores"]]
    assert actual_values == pytest.approx(expected_values, abs=2e-4)


@pytest.mark.parametrize("variant", ["sentence", "restored", "words", "pro", FULL_VARIANT])
def test_neural_model_v1_produces_expected_translations(expected, variant):
    shutil.copytree(f"neural/transformer-{variant}", f"packed/neural/variants/{variant}")
    case = expected["neural"][variant]
    source = read_text(case["source"])
    actual = dptools.load("packed").translate(source, pronouns="given", engine="neural")
    assert actual == case["lines"]


@pytest.mark.parametrize("backbone", ["transformer", "recurrent"])
def test_checkpoint_v1_resumes_to_weights_of_uninterrupted_run(run, expected, backbone):
    output_directory = Path(f"neural/{backbone}-unfinished")
    reference_directory = Path(f"neural/{backbone}-{FULL_VARIANT}")
    (checkpoint,) = Path(f"{output_directory}.run").glob("checkpoint-*")
    run(*expected["fine_tuning"][backbone].split(), "--device", "cpu", "-o", output_directory)
    # A restart would use another file name, and leave this file.
    assert not checkpoint.exists()

    actual_config = read_json(output_directory / "manifest.json")["settings"]
    expected_config = read_json(reference_directory / "manifest.json")["settings"]
    actual_record, expected_record = actual_config.pop("record"), expected_config.pop("record")
    assert {name: actual_config.get(name) for name in expected_config} == expected_config
    # Only a resumed run reproduces the first three validations exactly.
    assert actual_record["history"][:3] == expected_record["history"][:3]
    assert actual_record["history"][3:] == [pytest.approx(expected_record["history"][3], rel=1e-4)]
    assert actual_record["target_tokens"] == expected_record["target_tokens"]

    actual_weights = load_file(output_directory / "weights.safetensors")
    expected_weights = load_file(reference_directory / "weights.safetensors")
    assert actual_weights.keys() == expected_weights.keys()
    for name, weight in expected_weights.items():
        np.testing.assert_allclose(actual_weights[name], weight, atol=1e-5, err_msg=name)


def test_make_rebuilds_nothing_in_work_directory(make):
    original_files = read_files("work")
    make("annotate", "detect", "translate", "neural", "WORK=work")
    current_files = read_files("work")
    # A step that runs rewrites its record in steps/, which includes the end time.
    assert [
        path for path in original_files if current_files.get(path) != original_files[path]
    ] == []
    new_paths = current_files.keys() - original_files.keys()
    assert [path for path in new_paths if path.parent.name != "settings"] == []


def test_stale_detects_changed_setting_in_step_records(run):
    assert run("dp-stale", "work").stdout == ""
    Path("work/settings/DETECTOR").write_text("elman\n")
    stale_paths = run("dp-stale", "work").stdout.splitlines()
    assert "work/detect/model/manifest.json" in stale_paths
    assert "work/align/model/manifest.json" not in stale_paths


def test_results_prints_expected_scores(run, expected):
    assert parse_decimals(run("dp-results", "work").stdout) == parse_decimals(expected["results"])


def test_report_contains_expected_bleu(run, expected):
    baseline_row = re.search(r"^Baseline .*", expected["results"], re.MULTILINE)[0]
    dev_bleu, test_bleu = DECIMAL.findall(baseline_row)
    page = run("dp-report", "work", "-o", "-").stdout
    assert dev_bleu in page
    assert test_bleu in page


def test_make_copies_tvsub_corpus_v1_without_download(make):
    """`tvsub-repository` has no .git directory, so a download would fail."""
    expected_files = read_files("tvsub-work/corpus")
    shutil.rmtree("tvsub-work/corpus")
    targets = [f"tvsub-work/corpus/{split}/manifest.json" for split in ("train", "dev", "test")]
    make(*targets, "WORK=tvsub-work")
    assert read_files("tvsub-work/corpus") == expected_files


def test_corpus_tvsub_overwrites_tvsub_corpus_v1(run):
    git = "git", "-C", "tvsub-repository", "-c", "user.name=Test", "-c", "user.email=test@invalid"
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add data"]):
        run(*git, *arguments)
    directory = Path("tvsub-work/download/tvsub")
    expected_files = read_files(directory)
    (directory / "train.en").write_text("Outdated.\n")
    run("dp-corpus", "tvsub", directory, "--repository", "tvsub-repository")
    assert read_files(directory) == expected_files
