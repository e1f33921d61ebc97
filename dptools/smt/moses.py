"""Training, tuning and decoding with an installed Moses, through its own scripts."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from dptools.arrays.ragged import Ragged
from dptools.errors import UserError
from dptools.formats.lines import encode_lines, read_derived_batches
from dptools.formats.pharaoh import write_links
from dptools.formats.tokens import TokenizedCorpus
from dptools.lm.store import resolve_model_file
from dptools.runtime.subprocesses import build_program_error, run_program
from dptools.runtime.threads import get_thread_count
from dptools.smt.config import (
    TUNING_SEARCH_CONFIG,
    DecoderType,
    OptimizerType,
    PhraseTableConfig,
    SearchConfig,
    TuningConfig,
)
from dptools.smt.decoding.source import DecoderInput
from dptools.smt.moses_ini import FeatureType, SystemConfig, format_config, read_config
from dptools.smt.tables import train
from dptools.smt.tuning.tune import find_tunable_lines

_INSTALL_HINT = (
    "Build github.com/moses-smt/mosesdecoder, and set MOSES_HOME to the directory that contains "
    f"its bin/ and scripts/; or use the built-in decoder (DECODER={DecoderType.BUILT_IN}, or "
    f"--decoder {DecoderType.BUILT_IN})."
)
_SCRIPT_DIRECTORY = Path("scripts", "training")
_REORDERING_MODEL = "msd-bidirectional-fe"
_XML_SECTION_PATTERN = re.compile(r"\[xml-input\]\s+exclusive")
_DEV_BLEU_PATTERN = re.compile(r"^# BLEU ([0-9.]+)", re.MULTILINE)


def find_moses_home() -> Path:
    """Return the Moses installation in MOSES_HOME, or else the one whose `moses` is on PATH."""
    if configured_home := os.environ.get("MOSES_HOME"):
        candidates, location = [Path(configured_home)], f"in MOSES_HOME, {configured_home}"
    elif program := shutil.which("moses"):
        candidates = [path.parent.parent for path in (Path(program), Path(program).resolve())]
        location = f"in the installation prefix of {program}"
    else:
        raise build_program_error("Moses", "was not found: it is not on PATH", "", _INSTALL_HINT)
    for home in candidates:
        if (home / "bin" / "moses").is_file() and (home / _SCRIPT_DIRECTORY).is_dir():
            return home.absolute()
    raise build_program_error(
        "Moses",
        f"was not found: no bin/moses and {_SCRIPT_DIRECTORY} {location}",
        "",
        _INSTALL_HINT,
    )


class _MosesRunner:
    """Runs Moses's scripts in a temporary directory.

    The scripts pass paths to a shell unquoted, so they never receive a user's path.
    """

    def __init__(self, directory: Path) -> None:
        self.directory, self.home = directory, find_moses_home()
        for path, variable in ((directory, "TMPDIR"), (self.home, "MOSES_HOME")):
            if re.search(r"[^\w/.+-]", str(path)):
                raise UserError(
                    f"Moses's scripts cannot use the path {path}. Set {variable} to a path that "
                    "contains only letters, digits and the characters _/.+-"
                )

    def write_lines(self, name: str, lines: Sequence[str]) -> Path:
        """Write the file `name` in the temporary directory, and return its path."""
        (self.directory / name).write_bytes(encode_lines(lines))
        return self.directory / name

    def run_script(self, name: str, *arguments: str | Path, outputs: Sequence[Path]) -> None:
        """Run a training script, and raise UserError if any of `outputs` is missing or empty."""
        command = ["perl", self.home / _SCRIPT_DIRECTORY / name, *arguments]
        log = run_program(command, self.directory / "log", _INSTALL_HINT, name=f"Moses's {name}")
        # The scripts do not detect every failure of their subprocesses.
        for path in outputs:
            if not (path.is_file() and next(read_derived_batches(path), None)):
                raise build_program_error(
                    f"Moses's {name}", f"did not write {path.name}", log, _INSTALL_HINT
                )

    def filter_tables(self, config: SystemConfig, input_path: Path) -> Path:
        """Return a moses.ini whose tables have only the entries that match `input_path`.

        Moses loads whole tables into memory.
        """
        if config.get_features(FeatureType.INPUT):
            raise UserError(
                "Moses cannot decode confusion networks, and this system has an InputFeature. "
                "Use 1-best pronouns: GENERATED_INPUT=marks, or `dp-detect run --write marks`."
            )
        for feature in config.get_features(FeatureType.LM):
            resolve_model_file(Path(feature.path or ""))  # Verifies a stored model's checksums.
        features = []
        for index, feature in enumerate(config.features):
            if feature.path:
                symlink = self.directory / f"model{index}{'.gz' * (feature.path.suffix == '.gz')}"
                symlink.symlink_to(feature.path.resolve(strict=True))
                feature = replace(feature, path=symlink)
            features.append(feature)
        ini_text = format_config(replace(config, features=features), None)
        full_ini, directory = self.write_lines("moses.ini", [ini_text]), self.directory / "filtered"
        filtered_ini = directory / "moses.ini"
        self.run_script(
            "filter-model-given-input.pl", directory, full_ini, input_path, outputs=[filtered_ini]
        )
        return filtered_ini


@contextlib.contextmanager
def _create_runner() -> Iterator[_MosesRunner]:
    with tempfile.TemporaryDirectory(prefix="dptools-") as directory:
        yield _MosesRunner(Path(directory))


def _format_input_lines(source: DecoderInput) -> list[str]:
    """Format `source` as Moses input, with an XML element that forces each pass-through word."""
    network = source.network
    if network.has_alternatives:
        raise UserError(
            "Moses cannot decode confusion networks, and the input has pronoun alternatives. "
            "Use 1-best pronouns: `dp-detect run --write marks`."
        )
    words = [
        f'<w translation="{word}">{word}</w>' if word in source.pass_through_words else word
        for word in source.words
    ]
    lines = Ragged(network.columns.values, network.line_offsets)
    return [
        " ".join(words[word_id] for word_id in lines.get_row(row).tolist())
        for row in range(lines.row_count)
    ]


def _build_decoder_flags(search_config: SearchConfig) -> list[str]:
    return [
        *("-threads", str(get_thread_count()), "-v", "0", "-xml-input", "exclusive"),
        *("-search-algorithm", "1", "-cube-pruning-pop-limit", str(search_config.pop_limit)),
        *("-stack", str(search_config.beam_size)),
    ]


def train_tables(
    source: TokenizedCorpus,
    target: TokenizedCorpus,
    links: Ragged,
    output_directory: Path,
    config: PhraseTableConfig,
) -> None:
    """Train a phrase table and a reordering table with steps 4 to 7 of train-model.perl."""
    source, target, links = train.filter_corpus(source, target, links, config)
    rows = np.flatnonzero(source.lines.lengths)
    train.FORMAT.check_destination(output_directory)
    with _create_runner() as runner:
        directory = runner.directory
        for name, corpus in (("corpus.f", source), ("corpus.e", target)):
            runner.write_lines(name, corpus.take(rows).to_lines())
        with (directory / "aligned.given").open("wb") as stream:
            write_links(links.take(rows), stream)
        table_paths = {
            train.PHRASE_TABLE_FILE: directory / "phrase-table.gz",
            train.REORDERING_TABLE_FILE: directory / f"reordering-table.wbe-{_REORDERING_MODEL}.gz",
        }
        runner.run_script(
            "train-model.perl",
            *("--root-dir", directory, "--model-dir", directory, "--temp-dir", directory),
            *("--corpus", directory / "corpus", "--f", "f", "--e", "e", "--alignment", "given"),
            *("--first-step", "4", "--last-step", "7", "--reordering", _REORDERING_MODEL),
            *("--max-phrase-length", str(config.max_phrase_length)),
            *("--cores", str(get_thread_count()), "--parallel"),
            outputs=list(table_paths.values()),
        )
        with train.FORMAT.create(output_directory, asdict(config)) as staging_directory:
            for name, path in table_paths.items():
                shutil.move(path, staging_directory / name)


def tune_weights(
    config: SystemConfig,
    source: DecoderInput,
    references: Sequence[TokenizedCorpus],
    tuning_config: TuningConfig,
) -> tuple[SystemConfig, list[float]]:
    """Tune with mert-moses.pl.

    Return the tuned system, and the BLEU that each iteration reached on its n-best lists.
    """
    rows = find_tunable_lines(source, references).tolist()
    with _create_runner() as runner:
        lines = _format_input_lines(source)
        input_path = runner.write_lines("source", [lines[row] for row in rows])
        reference_sets = [reference.to_lines() for reference in references]
        for index, lines in enumerate(reference_sets):
            # Moses would treat a missing reference as one of length 0, so another replaces it.
            filled = [lines[row] or max(other[row] for other in reference_sets) for row in rows]
            runner.write_lines(f"reference{index}", filled)
        if not tuning_config.iterations:
            return config, []
        tuning_directory = runner.directory / "tuning"
        seed_flag = f"-r {tuning_config.seed}"
        result_ini = tuning_directory / "moses.ini"
        runner.run_script(
            "mert-moses.pl",
            *(input_path, runner.directory / "reference", runner.home / "bin/moses"),
            runner.filter_tables(config, input_path),
            *("--working-dir", tuning_directory, "--mertdir", runner.home / "bin"),
            *("--no-filter-phrase-table", "--nbest", str(tuning_config.nbest_size)),
            *("--maximum-iterations", str(tuning_config.iterations)),
            *("--decoder-flags", " ".join(_build_decoder_flags(TUNING_SEARCH_CONFIG)), "--nocase"),
            *(
                ("--batch-mira", "--batch-mira-args", seed_flag)
                if tuning_config.optimizer == OptimizerType.MIRA
                else ("--mertmertargs", seed_flag)
            ),
            outputs=[result_ini],
        )
        iteration_inis = sorted(
            tuning_directory.glob("run*.moses.ini"), key=lambda path: (len(path.name), path)
        )
        logs = "".join(path.read_text(encoding="utf-8") for path in [*iteration_inis, result_ini])
        bleu_history = [round(100 * float(score), 3) for score in _DEV_BLEU_PATTERN.findall(logs)]
        # The script copies the decoder flags into its result, and read_config rejects [xml-input].
        tuned_text = _XML_SECTION_PATTERN.sub("", result_ini.read_text(encoding="utf-8"))
        tuned_config = read_config(runner.write_lines("tuned.ini", [tuned_text]))
        return config.copy_weights_from(tuned_config), bleu_history


def decode_best(
    config: SystemConfig, source: DecoderInput, search_config: SearchConfig
) -> list[str]:
    """Run bin/moses once, and return the 1-best translation of each line."""
    with _create_runner() as runner:
        lines = _format_input_lines(source)
        if not any(lines):
            return lines
        input_path, output_path = runner.write_lines("source", lines), runner.directory / "output"
        command: list[str | Path] = [
            runner.home / "bin/moses",
            "-f",
            runner.filter_tables(config, input_path),
            "-i",
            input_path,
        ]
        log = run_program(
            [*command, *_build_decoder_flags(search_config)],
            output_path,
            _INSTALL_HINT,
            name="Moses",
        )
        hypotheses = [line.split() for batch in read_derived_batches(output_path) for line in batch]
        if len(hypotheses) != len(lines):
            cause = f"wrote {len(hypotheses)} lines for {len(lines)} input lines"
            raise build_program_error("Moses", cause, log, _INSTALL_HINT)
    return [
        " ".join(word for word in hypothesis if word not in source.dropped_words)
        for hypothesis in hypotheses
    ]
