"""Checkpoint files: the tensors, settings and progress of an unfinished training run."""

import contextlib
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from dptools.errors import UserError
from dptools.storage.atomic import create_staging_directory

type StateDict = dict[str, Tensor]

CHECKPOINT_GLOB = f"checkpoint-{'[0-9a-f]' * 8}.safetensors"
_FORMAT_VERSION = 1


class CorruptCheckpointError(UserError):
    """The checkpoint file at `path` is truncated or modified."""

    def __init__(self, path: Path, cause: str) -> None:
        self.summary = f"The checkpoint {path} is corrupt: {cause}."
        super().__init__(f"{self.summary} Delete the file to restart training.")


def compute_checksum(value: object, checksum: int = 0) -> int:
    """Return the CRC-32 of arrays, tensors and JSON values, nested in any tuples and dicts."""
    match value:
        case dict():
            return compute_checksum(tuple(sorted(value.items())), checksum)
        case tuple():
            for element in value:
                checksum = compute_checksum(element, checksum)
            return checksum
        case Tensor():
            return compute_checksum(
                value.detach().cpu().reshape(-1).view(torch.uint8).numpy(), checksum
            )
        case np.ndarray():
            checksum = compute_checksum([value.dtype.name, value.shape], checksum)
            return zlib.crc32(np.ascontiguousarray(value).data, checksum)
    return zlib.crc32(json.dumps(value, sort_keys=True).encode(), checksum)


def get_run_directory(model_directory: Path) -> Path:
    """Return the directory `MODEL.run`, for the files of runs that train `model_directory`."""
    return Path(f"{model_directory.resolve()}.run")


@contextlib.contextmanager
def _open_checkpoint(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the safetensors file at `path`, and its header."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["run"])
            if header["version"] > _FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {header['version']}, and this dptools reads up to "
                    f"{_FORMAT_VERSION}. Upgrade dptools, or delete the file to restart training."
                )
            yield file, header
    except (SafetensorError, ValueError, KeyError, TypeError):
        raise CorruptCheckpointError(path, "it is truncated or its header is invalid") from None


class CheckpointFile:
    """One run's checkpoint in `directory`. Its name hashes `settings`, so runs do not collide.

    The hash omits `adjustable_names`, the settings that may change when the run resumes.
    """

    def __init__(
        self, directory: Path, settings: dict[str, Any], adjustable_names: Collection[str] = ()
    ) -> None:
        self.directory, self._settings = directory, settings
        fixed_settings = {name: settings[name] for name in settings if name not in adjustable_names}
        run_id = zlib.crc32(json.dumps(fixed_settings, sort_keys=True).encode())
        self.path = directory / f"checkpoint-{run_id:08x}.safetensors"

    def describe_config_changes(self) -> str:
        """List the settings that differ from this run's checkpoint, or else from the newest one."""
        paths = sorted(self.directory.glob(CHECKPOINT_GLOB), key=lambda path: path.stat().st_mtime)
        if not paths:
            return ""
        with _open_checkpoint(self.path if self.path in paths else paths[-1]) as (_, header):
            previous = dict(header["settings"])
            return ", ".join(
                f"{name} from {previous.get(name)} to {value}"
                for name, value in self._settings.items()
                if previous.get(name) != value
            )

    def write(self, progress: dict[str, Any], state_dicts: dict[str, StateDict]) -> None:
        """Replace the file atomically. Each key of `state_dicts` prefixes its tensor names."""
        tensors = {
            f"{prefix}/{name}": tensor.cpu().contiguous()
            for prefix, state_dict in state_dicts.items()
            for name, tensor in state_dict.items()
        }
        header = {
            "version": _FORMAT_VERSION,
            "settings": self._settings,
            "progress": progress,
            "crc32": compute_checksum((progress, tensors)),
        }
        with create_staging_directory(self.path) as staging_directory:
            new_path = staging_directory / self.path.name
            # Unlike `save`, `save_file` makes no copy in memory, but it ignores the umask.
            save_file(tensors, new_path, {"run": json.dumps(header)})
            new_path.chmod(staging_directory.stat().st_mode & 0o666)
            with new_path.open("rb") as stream:
                os.fsync(stream.fileno())
            new_path.replace(self.path)

    def read(self) -> tuple[dict[str, Any], dict[str, StateDict]]:
        """Return the arguments of the last `write`, with the tensors on the CPU."""
        with _open_checkpoint(self.path) as (file, header):
            progress = header["progress"]
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        # The checkpoints of release 0.5.0 have no checksum.
        if "crc32" in header and header["crc32"] != compute_checksum((progress, tensors)):
            raise CorruptCheckpointError(self.path, "it does not match its checksum")
        state_dicts: dict[str, StateDict] = defaultdict(dict)
        for key, tensor in tensors.items():
            prefix, _, name = key.partition("/")
            state_dicts[prefix][name] = tensor
        return progress, state_dicts
