"""Discovery of the corpus files that have a common path prefix."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from dptools.text.languages import SOURCE, TARGET

GOLD_SUFFIX = f"gold.{SOURCE}"
_SUFFIX_PATTERN = re.compile(
    rf"\.({SOURCE}|{TARGET}|gold\.{SOURCE}|ref\d+\.{TARGET})(?:\.gz|\.xz)?"
)


def list_prefix_files(prefix: Path) -> Iterator[tuple[str, Path]]:
    """Yield (suffix, path) pairs, with suffixes such as `ref0.en`, uncompressed files first."""
    for path in sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}.*")):
        if match := _SUFFIX_PATTERN.fullmatch(path.name[len(prefix.name) :]):
            yield match[1], path
