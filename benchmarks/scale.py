"""Time and memory of the classic stages on an enlarged copy of a work directory's corpus.

    DPTOOLS_MEMORY=12G python benchmarks/scale.py WORK COPIES [MAX_PHRASE_LENGTH]

Each additional copy permutes the rarer words among words of similar frequency, so that the numbers
of distinct word pairs and n-grams keep growing. It also replaces enough of the rarest words that
the vocabulary grows with the square root of the corpus size (Heaps's law). The resulting text is
meaningless. Its files are written under TMPDIR.
"""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measure import measure_command, print_heading, print_row, quote_arguments, run_shell

from dptools.formats.tokens import TokenizedCorpus, Vocabulary
from dptools.smt.config import PhraseTableConfig

# The most frequent words are not permuted: they form nearly all repeated n-grams of real text,
# and include the pronouns.
_FIXED_WORD_COUNT = 1000
_MAX_RANK_SHIFT = 20


def generate_copies(corpus: TokenizedCorpus, copy_count: int) -> Iterator[bytes]:
    """Yield the encoded `corpus`, then `copy_count - 1` copies with a perturbed vocabulary."""
    vocabulary_size, rng = len(corpus.words), np.random.default_rng(0)
    ids_by_frequency = np.argsort(-np.bincount(corpus.lines.values), kind="stable")
    lines = corpus.lines.map_values(np.argsort(ids_by_frequency).astype(np.int32))
    yield corpus.encode()
    for copy_index in range(1, copy_count):
        ranks = np.arange(vocabulary_size, dtype=float)
        ranks[_FIXED_WORD_COUNT:] += rng.uniform(0, _MAX_RANK_SHIFT, len(ranks[_FIXED_WORD_COUNT:]))
        words = [corpus.words[word_id] for word_id in ids_by_frequency[np.argsort(ranks)].tolist()]
        new_word_count = int(vocabulary_size * ((copy_index + 1) ** 0.5 - copy_index**0.5))
        words[vocabulary_size - new_word_count :] = [
            f"w{copy_index}x{index}" for index in range(new_word_count)
        ]
        yield TokenizedCorpus(lines, Vocabulary(words)).encode()


def main(work_directory: Path, copy_count: int, max_phrase_length: int) -> None:
    """Write the enlarged corpus to the current directory, and measure each stage on it."""
    for language in ("zh", "en"):
        with Path(language).open("wb") as stream:
            stream.writelines(
                generate_copies(
                    TokenizedCorpus.read(work_directory / f"prepare/train.{language}"), copy_count
                )
            )
    print_heading(f"{int(run_shell('wc -l < zh')):,} lines", "Command", "Seconds", "Peak GB")
    dev = quote_arguments(work_directory / "annotate/dev.labels.zh")
    # Each entry is a command, its output file, and the paths to delete after it.
    for command, output, obsolete_paths in (
        ("dp-align zh en --save aligner --no-links", "/dev/null", "aligner/tables.safetensors"),
        ("dp-symmetrize --tokens zh en --method intersect aligner/*.links", "intersection", ""),
        ("dp-lm train en -o lm", "/dev/null", "lm"),
        ("dp-placer zh en intersection -o placer", "/dev/null", ""),
        ("dp-annotate --links intersection --placer placer zh en", "marked", "intersection"),
        # Training reads a fixed number of tokens, so only its preprocessing scales.
        (f"dp-detect train marked --dev {dev} --tokens 100000 -o detector", "/dev/null", "marked"),
        ("dp-symmetrize --tokens zh en aligner/*.links", "links", "aligner"),
        (
            f"dp-smt train zh en links --max-phrase-length {max_phrase_length} -o tables",
            "/dev/null",
            "tables",
        ),
        ("dp-truecase learn en", "/dev/null", ""),
        ("dp-prepare --lang en en", "/dev/null", ""),
        ("dp-prepare --lang zh zh", "/dev/null", ""),
    ):
        cost = measure_command(command, output)
        print_row(command, f"{cost.seconds:.0f}", f"{cost.gigabytes:.1f}")
        run_shell(f"rm -rf {obsolete_paths}")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    work_directory = Path(sys.argv[1]).absolute()
    counts = [*sys.argv[2:], PhraseTableConfig.max_phrase_length]
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        contextlib.chdir(temporary_directory),
    ):
        main(work_directory, int(counts[0]), int(counts[1]))
