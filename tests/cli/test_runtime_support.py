"""The Python versions that the package runs on, and the kernel cache key."""

import ast
import shutil
import sys
from pathlib import Path

import pytest

from dptools.runtime.jit import compute_source_digest

ROOT = Path(__file__).resolve().parents[2]
TRAINING_MODULES = [
    "dptools.cli.main",
    "dptools.cli.detect",
    "dptools.cli.placer",
    "dptools.cli.neural.prepare",
    "dptools.cli.neural.train",
    "dptools.cli.neural.run",
    "benchmarks.gpu",
]


def test_training_modules_parse_as_python_3_12(run):
    # Python 3.12 ignores __lazy_modules__, so it also imports every lazy dependency.
    script = (
        "import importlib, sys\n"
        "sys.set_lazy_imports_filter(lambda importer, *_: not importer.startswith('dptools'))\n"
        f"modules = list(map(importlib.import_module, {TRAINING_MODULES}))\n"
        "modules += [sys.modules[name] for name in sys.modules if name.startswith('dptools')]\n"
        "print(*(module.__file__ for module in modules), sep='\\n')"
    )
    paths = run(sys.executable, "-c", script, cwd=ROOT).stdout.splitlines()
    assert len(paths) > 50
    for path in paths:
        ast.parse(Path(path).read_bytes(), path, feature_version=(3, 12))


@pytest.mark.parametrize(
    ("changed_file", "is_invalidated"),
    [
        ("a/b/kernels.py", True),
        ("a/constants.py", True),
        ("c/d/e.py", True),
        ("c/transitive.py", True),
        ("a/unrelated.py", False),
    ],
)
def test_compute_source_digest_covers_transitive_imports(
    write, tmp_path, changed_file, is_invalidated
):
    write(
        "old/a/b/kernels.py", "from dptools.a.constants import X\nfrom dptools.c.d import (\ne,\n)"
    )
    write("old/a/constants.py", "import dptools.c.transitive\nX = 1\n")
    for name in ("c/d/e.py", "c/transitive.py", "a/unrelated.py"):
        write(f"old/{name}", "")
    old_package, new_package = tmp_path / "old", tmp_path / "new"
    shutil.copytree(old_package, new_package)
    with (new_package / changed_file).open("a") as stream:
        stream.write("\nY = 2\n")
    old_digest, new_digest = (
        compute_source_digest(package / "a/b/kernels.py", package)
        for package in (old_package, new_package)
    )
    assert (old_digest != new_digest) == is_invalidated
