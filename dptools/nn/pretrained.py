"""Loading of pretrained encoders through transformers, an optional dependency."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dptools.errors import UserError

_CONFIG_FILE = "config.json"
_WEIGHTS_FILE, _SHARD_INDEX_FILE = "model.safetensors", "model.safetensors.index.json"


def _fetch_weights(fetch_file: Callable[[str], Path | None]) -> bool:
    """Fetch the safetensors weights, as one file or as shards, and return whether they exist."""
    if fetch_file(_WEIGHTS_FILE):
        return True
    if not (index_path := fetch_file(_SHARD_INDEX_FILE)):
        return False
    shard_names = sorted(set(json.loads(index_path.read_bytes())["weight_map"].values()))
    return all(name.endswith(".safetensors") and fetch_file(name) for name in shard_names)


def _fetch_model_directory(name: str) -> Path:
    """Return a directory with the configuration and safetensors weights of the encoder `name`.

    Given a Hub id without safetensors weights, `from_pretrained` asks a conversion service to open
    a pull request on that repository, whatever `use_safetensors` is. Given a directory with a
    configuration, it makes no request. For a Hub id, the result is named after the commit.
    """
    from huggingface_hub import errors, hf_hub_download  # noqa: PLC0415 (an optional dependency)

    is_local = Path(name).is_dir()
    directory = Path(name) if is_local else Path(hf_hub_download(name, _CONFIG_FILE)).parent

    def fetch_file(filename: str) -> Path | None:
        if is_local:
            return directory / filename if (directory / filename).is_file() else None
        try:
            return Path(hf_hub_download(name, filename, revision=directory.name))
        except errors.EntryNotFoundError:
            return None

    if not fetch_file(_CONFIG_FILE):
        raise UserError(f"The encoder {name} has no {_CONFIG_FILE}. Specify a model's directory.")
    if not _fetch_weights(fetch_file):
        raise UserError(
            f"The encoder {name} has no safetensors weights: {_WEIGHTS_FILE}, or "
            f"{_SHARD_INDEX_FILE} with all of its shards. Specify another encoder, or convert "
            "this one with save_pretrained and specify that directory."
        )
    return directory


def _check_encoder(name: str, tokenizer: Any, model: Any, loading_info: dict[str, Any]) -> None:
    """Reject the placeholders that transformers substitutes for a missing vocabulary or weight."""
    ordinary_tokens = (
        tokenizer.get_vocab().keys() - tokenizer.get_added_vocab() - {*tokenizer.all_special_tokens}
    )
    if not any(character.isalnum() for token in ordinary_tokens for character in token):
        raise UserError(
            f"The encoder {name} has no tokenizer vocabulary, so every word would be unknown. "
            "Add the model's tokenizer files, such as tokenizer.json or vocab.txt."
        )
    embedding_count = getattr(model.config, "vocab_size", tokenizer.vocab_size)
    if tokenizer.vocab_size > embedding_count:
        raise UserError(
            f"The encoder {name} has {embedding_count:,} embeddings, but its tokenizer has "
            f"{tokenizer.vocab_size:,} tokens. Use the tokenizer files of the same model."
        )
    # A masked language model is stored without the pooler, whose output is not used.
    random_weight_names = [
        key for key in loading_info["missing_keys"] if "pooler" not in key.split(".")
    ] + [key for key, *_ in loading_info["mismatched_keys"]]
    if random_weight_names:
        raise UserError(
            f"The encoder {name} has no weights of the configured shape for "
            f"{len(random_weight_names)} tensors, such as {min(random_weight_names)}. "
            f"Use the weights and {_CONFIG_FILE} of the same model."
        )


def load_encoder(name: str) -> tuple[Any, Any]:
    """Return the tokenizer and fp32 model for `name`, a Hugging Face Hub id or a directory."""
    try:
        import transformers  # noqa: PLC0415 (an optional dependency)
    except ImportError:
        raise UserError(
            f"The pretrained encoder {name} needs transformers, which is not installed. "
            "In the checkout, run: .venv/bin/pip install -e '.[encoder]'"
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        directory = _fetch_model_directory(name)
        model, loading_info = transformers.AutoModel.from_pretrained(
            directory,
            use_safetensors=True,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            name,
            revision=None if directory == Path(name) else directory.name,
            trust_remote_code=False,
        )
    except (OSError, ValueError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"The encoder {name} is neither a directory nor a Hugging Face Hub model with "
            f"safetensors weights and a tokenizer: {cause}"
        ) from None
    _check_encoder(name, tokenizer, model, loading_info)
    return tokenizer, model.float().eval()
