"""Language model directories, created from an estimated model, a file or a shell command."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from dptools.errors import UserError
from dptools.formats.lines import encode_lines, get_decompression_errors, read_blocks
from dptools.lm.arpa_writer import write_arpa
from dptools.lm.config import LanguageModelConfig
from dptools.lm.estimate import NgramModel
from dptools.lm.probing_writer import write_probing_binary
from dptools.lm.query import LanguageModel
from dptools.runtime.subprocesses import run_shell_command
from dptools.runtime.threads import map_in_threads
from dptools.storage.manifest import ModelFormat, list_model_files

FORMAT = ModelFormat("language model", 1, "`dp-lm train --output` or `make lm`")
# The file that queries use. Its format, ARPA or binary, is detected from its content.
MODEL_FILE = "model.lm"


def save_lm(model: NgramModel, directory: Path, config: LanguageModelConfig) -> None:
    """Write `model` to `directory`, both as an ARPA file and as a probing binary."""

    def write_file(path: Path) -> None:
        with path.open("wb") as stream:
            (write_probing_binary if path.name == MODEL_FILE else write_arpa)(model, stream)

    with FORMAT.create(directory, asdict(config)) as staging:
        list(map_in_threads(write_file, [staging / "model.arpa", staging / MODEL_FILE]))


def _read_model_blocks(path: Path) -> Iterator[bytes]:
    """Yield the decompressed content of a model file, or of a model directory's file."""
    try:
        yield from read_blocks(
            resolve_model_file(path) if path.is_dir() or path.is_file() else path
        )
    except get_decompression_errors() as error:
        raise UserError(f"{path} cannot be read, or is truncated ({error}).") from None


def import_lm(path: Path, directory: Path) -> None:
    """Validate the model at `path` and copy it, so that `directory` is self-contained."""
    metadata: dict[str, object] = {"supplied": path.name}
    with FORMAT.create(directory, metadata) as staging:
        with (staging / MODEL_FILE).open("wb") as stream:
            stream.writelines(_read_model_blocks(path))
        try:
            model = LanguageModel(staging / MODEL_FILE)
        except UserError as error:
            raise UserError(str(error).replace(str(staging / MODEL_FILE), str(path))) from None
        metadata["order"] = model.order
        if model.probing_binary:
            (staging / MODEL_FILE).write_bytes(model.probing_binary)


def train_external_lm(command: str, batches: Iterable[list[str]], directory: Path) -> None:
    """Run the shell `command` on the lines, and import the model that it prints to `directory`."""
    with tempfile.TemporaryDirectory(prefix="dptools-") as temporary_directory:
        text_path, output_path = (
            Path(temporary_directory, "text"),
            Path(temporary_directory, "output"),
        )
        with text_path.open("wb") as stream:
            # An empty line is a document boundary, not a sentence.
            stream.writelines(encode_lines(list(filter(str.strip, lines))) for lines in batches)
        wrap_error = run_shell_command(command, {"source": text_path}, output_path)
        try:
            import_lm(output_path, directory)
        except UserError as error:
            raise wrap_error(error) from None


def resolve_model_file(path: Path) -> Path:
    """Return the file to query for `path`: a model directory, or an ARPA or KenLM file."""
    if path.is_file():
        # A moses.ini refers to the file inside a model directory.
        if path.name in list_model_files(path.parent, FORMAT.kind):
            FORMAT.open(path.parent)
        return path
    FORMAT.open(path)
    return path / MODEL_FILE


def load_lm(path: Path) -> LanguageModel:
    """Load a model directory, or an ARPA or KenLM file."""
    return LanguageModel(resolve_model_file(path))
