"""Compare neural training and decoding speed with eole, and measure the document model's cost.

eole 0.6.4 also requires aiohttp. Both toolkits use the same subwords, model size, batch size, beam
size and thread count, and eole runs in each precision. eole decodes with untrained weights, forced
to the mean output length of the dptools model. All lines of a batch then end at the same step,
which favors eole.
"""

import json
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

from dptools.arrays.ragged import Ragged
from dptools.formats.lines import encode_lines, read_lines
from dptools.seq2seq.config import Seq2SeqConfig
from dptools.seq2seq.data.dataset import PreparedDataset
from dptools.seq2seq.data.encoding import TextEncoder
from dptools.seq2seq.data.subwords import FIRST_MARK_ID
from dptools.seq2seq.stored_model import StoredModel

# The throughput of dptools includes the slow initial updates, so it runs more updates.
EOLE_UPDATES, DPTOOLS_UPDATES = 30, 100
MAX_EOLE_PAIRS = 60_000
EOLE_PRECISIONS = {
    "fp32": {"compute_dtype": "fp32"},
    "mixed bf16": {"compute_dtype": "bf16"},
    "bf16": {"compute_dtype": "bf16", "use_amp": False},
}


def time_command(*command: str | Path | int) -> tuple[float, subprocess.CompletedProcess[str]]:
    """Run `command`, which must succeed, and return its wall time in seconds and its result."""
    start_time = time.perf_counter()
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{command[0]} failed: {result.stderr[-2000:]}")
    return time.perf_counter() - start_time, result


def write_token_ids(path: Path, lines: Ragged) -> Path:
    """Write the non-empty `lines` as space-separated token ids without marks, and return `path`."""
    lines = lines.remove_values(lines.values >= FIRST_MARK_ID)
    rows = (" ".join(map(str, lines.get_row(row).tolist())) for row in range(lines.row_count))
    path.write_bytes(encode_lines(list(filter(None, rows))))
    return path


def build_eole_config(dataset: PreparedDataset, config: Seq2SeqConfig, directory: Path) -> dict:
    """Write eole's corpus and vocabularies to `directory`, and return its equivalent config."""
    eole_config: dict = {"data": {"corpus_1": {}}, "report_every": EOLE_UPDATES // 2, "seed": 1}
    sides = zip(("src", "tgt"), dataset.train, dataset.vocabularies.sizes, strict=False)
    for side, lines, vocabulary_size in sides:
        sample = lines.slice_rows(0, min(MAX_EOLE_PAIRS, lines.row_count))
        corpus_path = write_token_ids(directory / side, sample)
        counts = Counter(corpus_path.read_text().split())
        vocabulary_path = directory / f"{side}.vocabulary"
        entries = (
            f"{token_id}\t{counts[str(token_id)] + 1}\n" for token_id in range(vocabulary_size)
        )
        vocabulary_path.write_text("".join(entries))
        eole_config["data"]["corpus_1"][f"path_{side}"] = str(corpus_path)
        eole_config[f"{side}_vocab"] = str(vocabulary_path)
    eole_config["model"] = {
        "architecture": "transformer",
        "hidden_size": config.d_model,
        "heads": config.heads,
        "transformer_ff": config.ffn_size,
        "encoder": {"layers": config.encoder_layers},
        "decoder": {"layers": config.decoder_layers},
        "share_decoder_embeddings": True,
        "embeddings": {"word_vec_size": config.d_model},
    }
    eole_config["training"] = {
        "train_steps": EOLE_UPDATES,
        "batch_type": "tokens",
        "batch_size": config.batch_tokens,
        "optim": "adam",
        "learning_rate": 0.001,
        "num_workers": 0,
        "bucket_size": MAX_EOLE_PAIRS,
        "dropout": [0.0],
        "attention_dropout": [0.0],
        "self_attn_backend": "pytorch",
    }
    return eole_config


def benchmark_eole(
    dataset: PreparedDataset,
    config: Seq2SeqConfig,
    source: Ragged,
    output_length: int,
    directory: Path,
) -> None:
    """Print eole's training throughput, and its time to decode `source`, in each precision."""
    eole_config = build_eole_config(dataset, config, directory)
    config_path = directory / "config.json"
    for name, options in EOLE_PRECISIONS.items():
        training_config = eole_config["training"] | options | {"model_path": str(directory / name)}
        config_path.write_text(json.dumps(eole_config | {"training": training_config}))
        log = time_command("eole", "train", "-config", config_path)[1].stderr
        # The last report covers the second half of the updates, which excludes startup.
        throughput = re.findall(r"/ *([0-9]+) tok/s", log)[-1]
        print(f"eole, {name}: trains at {throughput} target tokens/s")
    predict_config = {
        "beam_size": config.beam_size,
        "min_length": output_length,
        "max_length": output_length + 1,
        "max_length_ratio": 0,
        "batch_type": "sents",
        "batch_size": 64,
        "model_path": str(directory / "fp32"),
        "output": str(directory / "output"),
        "self_attn_backend": "pytorch",
    }
    # With int8, eole 0.6.4 crashes while it validates its config.
    for precision in ("fp32", "bf16"):
        seconds = []
        for lines in (source.slice_rows(0, 1), source):
            source_path = write_token_ids(directory / "test", lines)
            options = {"src": str(source_path), "compute_dtype": precision}
            config_path.write_text(json.dumps(predict_config | options))
            seconds.append(time_command("eole", "predict", "-config", config_path)[0])
        print(f"eole, {precision}: one line in {seconds[0]:.1f} s, test in {seconds[1]:.1f} s")


def list_missing_peers() -> list[str]:
    """Return the names of the baseline programs that are not installed."""
    return [] if shutil.which("eole") else ["eole"]


def run_comparison(work_directory: Path, temporary_directory: Path) -> None:
    """Print the training and decoding speed of dptools and, if it is installed, of eole."""
    dataset_directory = work_directory / "neural/data"
    model_directory = work_directory / "neural/pretrained"
    test_path = work_directory / "corpus/test/text.zh"
    dataset, stored_model = PreparedDataset(dataset_directory), StoredModel.load(model_directory)
    for variant in ("sentence", "pro-words"):
        output_directory = temporary_directory / variant
        time_command(
            *("dp-neural", "train", dataset_directory, "--start", model_directory),
            *("--variant", variant, "--updates", DPTOOLS_UPDATES),
            *("--set", "validations=1 beam=1 dropout=0", "-o", output_directory),
        )
        record = StoredModel.load(output_directory).training_record
        throughput = record["target_tokens"] / record["seconds"]
        print(f"dptools, {variant}: trains at {throughput:.0f} target tokens/s")
    lines, encoder = read_lines(test_path), TextEncoder(stored_model.vocabularies, False)
    single_line_path = temporary_directory / "line"
    single_line_path.write_bytes(encode_lines(lines[:1]))
    (line_seconds, _), (test_seconds, result) = (
        time_command("dp-neural", "run", model_directory, path)
        for path in (single_line_path, test_path)
    )
    output_length = round(encoder.encode_target(result.stdout.splitlines()).lengths.mean())
    print(
        f"dptools: one line in {line_seconds:.1f} s, test in {test_seconds:.1f} s, "
        f"{output_length} tokens per line"
    )
    if not list_missing_peers():
        source = encoder.encode_source(lines)
        benchmark_eole(dataset, stored_model.config, source, output_length, temporary_directory)
