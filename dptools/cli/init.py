"""`dptools init`: create a Makefile that includes the installed pipeline."""

import logging
import re
import sysconfig
from importlib import resources
from pathlib import Path

import click

from dptools.cli.options import PATH
from dptools.errors import UserError
from dptools.storage.atomic import open_atomic_file

logger = logging.getLogger(__name__)

_INVALID_MAKE_PATH_CHARACTER = re.compile(r"""[\s:;,%=*?\[\]()&|<>'"`\\$#]""")
_MAKEFILE_TEMPLATE = """\
# `make annotate detect translate` runs the pipeline; `make help` says more.
# Settings go on the command line, or here, such as:
# TRAIN = corpus/train

# Where dptools is installed.
BIN = {scripts_directory}/
include {pipelines_directory}/main.mk
"""


@click.command()
@click.argument("directory", type=PATH, default=".")
def command(directory: Path) -> None:
    """Create DIRECTORY/Makefile, which runs this installation's pipeline."""
    pipelines_directory = Path(str(resources.files("dptools.pipelines"))).resolve()
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    candidates = [Path(sysconfig.get_path("scripts", scheme)) for scheme in schemes]
    scripts_directory = next(
        (path for path in candidates if (path / "dptools").exists()), candidates[0]
    )
    for path in (scripts_directory, pipelines_directory):
        if match := _INVALID_MAKE_PATH_CHARACTER.search(str(path)):
            raise UserError(
                f"Make does not support the character {match[0]!r} in the path {path}. "
                "Install dptools in another directory."
            )
    text = _MAKEFILE_TEMPLATE.format(
        scripts_directory=scripts_directory, pipelines_directory=pipelines_directory
    )
    makefile = directory / "Makefile"
    if makefile.exists() and makefile.read_bytes() != text.encode():
        raise UserError(f"{makefile} exists. Pass another DIRECTORY, or move that file.")
    with open_atomic_file(makefile) as stream:
        stream.write(text.encode())
    logger.info(f"Wrote {makefile}. Next: make -C {directory} annotate detect translate")
