"""Download of the tvsub corpus, and its conversion to train, dev and test prefixes."""

import logging
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from dptools.datasets.label_alignment import mark_inserted_pronouns
from dptools.datasets.splits import HELD_OUT_SPLITS, Split
from dptools.errors import UserError
from dptools.formats.lines import encode_lines, read_lines, require_equal_lengths
from dptools.formats.markup import parse_sgml_segments
from dptools.runtime.progress import track_progress
from dptools.runtime.subprocesses import run_program
from dptools.storage.manifest import ModelFormat
from dptools.text.english import detokenize_preserving_case
from dptools.text.languages import SOURCE, TARGET

logger = logging.getLogger(__name__)

FORMAT = ModelFormat("tvsub corpus", 1, "`dp-corpus tvsub`")
_ATTRIBUTION = (
    "tvsub is the work of Wang et al. (AAAI 2018), from subtitles at assrt.net and zimuzu.tv.\n"
    "It is for research only, under CC BY-NC-ND 4.0."
)
_CLONE_HINT = "Check git and the network, or set TVSUB_REPOSITORY (--repository) to a local clone."
# "orignal" is the repository's spelling.
_RAW_DIRECTORY, _PROCESSED_DIRECTORY = Path("data/orignal"), Path("data/processed")
_LICENSE_PATTERN = re.compile(r"^#+ *Licen[cs]e[^\n]*\n(.*?)(?=^#|\Z)", re.MULTILINE | re.DOTALL)


def _read_stripped_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_lines(path, "utf-8")]


def _read_episodes(directory: Path) -> Iterator[tuple[list[str], list[str]]]:
    """Yield the source and target lines of each valid episode, in numeric order."""
    # The directory also contains tokenized copies, whose stems are not numeric.
    paths = [path for path in directory.glob(f"*.{SOURCE}") if path.stem.isdecimal()]
    if not paths:
        raise UserError(f"{directory} contains no episodes.")
    for path in track_progress(
        sorted(paths, key=lambda path: int(path.stem)), "episodes", len(paths)
    ):
        target_path = path.with_suffix(f".{TARGET}")
        try:
            source, target = _read_stripped_lines(path), _read_stripped_lines(target_path)
            require_equal_lengths([(path.name, len(source)), (target_path.name, len(target))])
        except UserError as error:
            # The user cannot fix the upstream data, and one episode is a negligible fraction of it.
            logger.warning("Skipped episode %s: %s", path.stem, error)
        else:
            yield source, target


def _write_train_split(clone: Path, output_directory: Path) -> None:
    with (
        (output_directory / f"{Split.TRAIN}.{SOURCE}").open("wb") as source,
        (output_directory / f"{Split.TRAIN}.{TARGET}").open("wb") as target,
    ):
        for index, episode in enumerate(
            _read_episodes(clone / _RAW_DIRECTORY / "train" / "separated")
        ):
            for stream, lines in zip((source, target), episode, strict=True):
                stream.write(encode_lines(["", *lines] if index else lines))


def _read_references(path: Path) -> list[list[list[str]]]:
    """Return the texts of an SGML file, indexed by reference, episode and segment."""
    references: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for segment in parse_sgml_segments("\n".join(_read_stripped_lines(path)), str(path)):
        references[segment.version].setdefault(segment.document, []).append(segment.text)
    if not references:
        raise UserError(f"{path} contains no references.")
    return [list(episodes.values()) for episodes in references.values()]


def _build_gold_lines(split: Split, source: Sequence[str], labeled: Sequence[str]) -> list[str]:
    """Return `source` with marks for the pronouns that `labeled` inserts as plain words."""
    marked = [mark_inserted_pronouns(*pair) for pair in zip(source, labeled, strict=True)]
    if skipped_count := marked.count(None):
        logger.warning(
            "%s: skipped the labels of %d lines, which also change the text.", split, skipped_count
        )
    return [gold or line for gold, line in zip(marked, source, strict=True)]


def _write_held_out_split(clone: Path, split: Split, output_directory: Path) -> None:
    raw, processed = clone / _RAW_DIRECTORY / split, clone / _PROCESSED_DIRECTORY / split
    paths = [raw / f"{split}.orignal.{language}" for language in (SOURCE, TARGET)]
    paths += [processed / f"{split}_oracle_dp_src"]
    source, target, labeled = texts = [_read_stripped_lines(path) for path in paths]
    sgml_path = processed / f"{split}_trg.sgm"
    references = _read_references(sgml_path)
    translations = [[line for episode in reference for line in episode] for reference in references]
    line_counts = [(path, len(lines)) for path, lines in zip(paths, texts, strict=True)]
    require_equal_lengths(line_counts + [(sgml_path, len(lines)) for lines in translations])
    lines_by_suffix = {
        SOURCE: source,
        TARGET: list(map(detokenize_preserving_case, target)),
        f"gold.{SOURCE}": _build_gold_lines(split, source, labeled),
    }
    # A single reference is the lowercased target side, so it is not written.
    for index, lines in enumerate(translations if len(translations) > 1 else []):
        lines_by_suffix[f"ref{index}.{TARGET}"] = list(map(detokenize_preserving_case, lines))
    for suffix, lines in lines_by_suffix.items():
        remaining = iter(lines)
        episodes = (
            encode_lines(list(islice(remaining, len(segments)))) for segments in references[0]
        )
        (output_directory / f"{split}.{suffix}").write_bytes(b"\n".join(episodes))


def download_tvsub(repository: str, output_directory: Path) -> None:
    """Clone `repository`, and write the prefixes train, dev and test to `output_directory`."""
    with FORMAT.create(output_directory, {"repository": repository}) as staging:
        clone = staging / "clone"
        logger.info("%s\nDownloading %s", _ATTRIBUTION, repository)
        command = ["git", "clone", "--quiet", "--depth", "1", "--", repository, str(clone)]
        run_program(command, Path("/dev/null"), _CLONE_HINT)
        try:
            readme = Path(shutil.copy(clone / "README.md", staging))
            for terms in _LICENSE_PATTERN.findall("\n".join(_read_stripped_lines(readme))):
                logger.info("The repository's license:\n\n%s\n", terms.strip())
            for split in HELD_OUT_SPLITS:
                _write_held_out_split(clone, split, staging)
            _write_train_split(clone, staging)
        except (UserError, FileNotFoundError) as error:
            cause = str(error).replace(f"{clone}/", "")
            raise UserError(
                f"{repository} does not have the tvsub directory layout. {cause}"
            ) from None
        shutil.rmtree(clone)
