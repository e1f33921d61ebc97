"""Benchmarks of the training stages against their peers, in the current directory."""

import os
import shutil
import subprocess
from collections.abc import Collection
from enum import StrEnum
from functools import cache, reduce
from pathlib import Path

import moses
from measure import (
    Comparison,
    Cost,
    compute_score,
    measure_command,
    quote_arguments,
    run_shell,
)

from dptools.runtime.threads import get_thread_count
from dptools.workspace.layout import Workspace

_FAST_ALIGN, _EFLOMAL, _KENLM = (
    ("fast_align", "atools"),
    ("eflomal-align",),
    ("lmplz", "build_binary"),
)
# Quality scores are meaningless for a model trained on fewer lines.
_MIN_TRAINING_LINES = 500


class BenchmarkPart(StrEnum):
    """A group of benchmarks that --only can select."""

    MAKE = "make"
    TOKENIZE = "tokenise"
    ALIGN = "align"
    EFLOMAL = "eflomal"
    LM = "lm"
    PHRASES = "phrases"
    INTERFACES = "interfaces"
    NEURAL = "neural"


# The parts that need each stage. Phrase tables are built from links, and decoded with an LM.
_ALIGNMENT_PARTS = {BenchmarkPart.ALIGN, BenchmarkPart.EFLOMAL, BenchmarkPart.PHRASES}
_LM_PARTS = {BenchmarkPart.LM, BenchmarkPart.PHRASES}
TRAINING_PARTS = {BenchmarkPart.TOKENIZE, *_ALIGNMENT_PARTS, *_LM_PARTS}


def _are_installed(programs: tuple[str, ...]) -> bool:
    return all(map(shutil.which, programs))


@cache
def _find_jieba_python() -> Path | None:
    """Return the first Python on PATH that can run `python -m jieba`, or None."""
    for python in (Path(directory, "python") for directory in os.get_exec_path()):
        probe = [python, "-c", "import jieba"]
        if python.is_file() and not subprocess.run(probe, capture_output=True).returncode:
            return python
    return None


def list_missing_peers() -> list[str]:
    """Return the names of the peer programs that are not installed."""
    missing = [name for name in _FAST_ALIGN + _EFLOMAL + _KENLM if not shutil.which(name)]
    return missing + ([] if _find_jieba_python() else ["jieba"])


def _count_lines(path: Path | str) -> int:
    return Path(path).read_bytes().count(b"\n")


def _compare_tokenizers(with_peers: bool) -> None:
    """Write the token files `zh` and `cased.en`, and print a comparison if `with_peers`."""
    dptools_cost = measure_command("dp-prepare --lang zh raw.zh", "zh")
    dptools_cost = dptools_cost.add_sequential(
        measure_command("dp-prepare --lang en raw.en", "cased.en")
    )
    if not with_peers:
        return
    (comparison := Comparison("Tokenizing")).add_row("dp-prepare", dptools_cost)
    if python := _find_jieba_python():
        thread_count = get_thread_count()
        run_shell(f"split -l {-(-_count_lines('raw.zh') // thread_count)} raw.zh part.")
        segment_command = quote_arguments(python, "-m", "jieba", "-q", "-n", "-d", " ")
        jieba = f"ls part.* | xargs -P {thread_count} -n 1 {segment_command}"
        sacremoses_commands = [
            f"sacremoses -q -l en -j {jobs} tokenize < raw.en" for jobs in {1, thread_count}
        ]
        comparison.add_row(
            "jieba, sacremoses",
            measure_command(jieba).add_sequential(min(map(measure_command, sacremoses_commands))),
        )


def _write_corpus(workspace: Workspace, gold_links: tuple[str, str] | None) -> None:
    """Write the training pairs, followed by the alignment evaluation pairs, to `all`."""
    run_shell(f"dp-truecase apply {quote_arguments(workspace.truecaser_path)} cased.en > en")
    # The peers fail on a pair with an empty side, and Moses on one of over 100 tokens.
    awk_filter = 'split($1, a, " ") && split($2, b, " ") && !(101 in a) && !(101 in b)'
    run_shell(f"paste zh en | awk -F '\\t' '{awk_filter}' > filtered")
    run_shell("cut -f 1 filtered > zh; cut -f 2 filtered > en")
    test_prefix = workspace.root / "prepare" / "test"
    gold = workspace.get_corpus_directory("test") / "gold.zh"
    labeled_path = gold if gold.exists() else f"{test_prefix}.zh"
    run_shell(f"dp-prepare --lang zh {quote_arguments(labeled_path)} > gold")
    test_paths = quote_arguments(f"{test_prefix}.zh", f"{test_prefix}.en")
    run_shell(f"paste {test_paths} gold | awk -F '\\t' '{awk_filter}' > test")
    print_gold_pairs = (
        f"sed 's/ ||| /\t/' {quote_arguments(gold_links[0])}" if gold_links else "true"
    )
    run_shell(f"(cat filtered; cut -f 1,2 test; {print_gold_pairs}) > all")
    run_shell("cut -f 1 all > all.zh; cut -f 2 all > all.en")


def _evaluate_links(workspace: Workspace, gold_links: tuple[str, str] | None) -> str:
    """Return the AER and annotation F1 of the files `links`, `forward` and `reverse`, as text."""
    scores, start_line, test_line_count = [], _count_lines("zh") + 1, _count_lines("test")
    if start_line <= _MIN_TRAINING_LINES:
        return ""
    if gold_links:
        run_shell(f"tail -n +{start_line + test_line_count} links > predicted")
        aer = compute_score("AER", f"aer {quote_arguments(gold_links[1])} predicted --gold-from 1")
        scores.append(f"AER {aer:.3f}")
    if (workspace.get_corpus_directory("test") / "gold.zh").exists():
        link_files = [
            f"<(sed -n '{start_line},{start_line + test_line_count - 1}p' {name})"
            for name in ("forward", "reverse")
        ]
        run_shell(f"dp-symmetrize --method intersect {' '.join(link_files)} > intersection")
        run_shell("cut -f 3 test > gold")
        models = quote_arguments(
            "--placer", workspace.annotator_directory, "--lm", workspace.get_lm_directory("zh")
        )
        texts = "<(cut -f 1 test) <(cut -f 2 test)"
        run_shell(f"dp-annotate --links intersection {models} {texts} > marked")
        scores.append(f"annotation F1 {compute_score('pronoun F1', 'pronouns gold marked'):.3f}")
    return ", ".join(scores)


def _compare_aligners(
    workspace: Workspace, parts: Collection[BenchmarkPart], gold_links: tuple[str, str] | None
) -> list[Cost]:
    """Compare the aligners, and return the costs of dp-align and, if it ran, fast_align."""
    comparison, costs = Comparison("Aligning"), []
    dptools_cost = measure_command("dp-align all.zh all.en", "links")
    run_shell(f"head -n {_count_lines('zh')} links > dptools.links")
    run_shell("dp-align all.zh all.en --save aligner --no-links")
    run_shell("mv aligner/forward.links forward; mv aligner/reverse.links reverse")
    costs.append(
        comparison.add_row("dp-align", dptools_cost, _evaluate_links(workspace, gold_links))
    )
    if BenchmarkPart.ALIGN in parts and _are_installed(_FAST_ALIGN):
        run_shell("sed 's/\t/ ||| /' all > fast_align.input")
        fast_align = "fast_align -i fast_align.input -d -o -v"
        command = f"{fast_align} > forward && {fast_align} -r > reverse"
        cost = measure_command(
            f"{command} && atools -i forward -j reverse -c grow-diag-final-and", "links"
        )
        costs.append(
            comparison.add_row("fast_align, atools", cost, _evaluate_links(workspace, gold_links))
        )
    if BenchmarkPart.EFLOMAL in parts and _are_installed(_EFLOMAL):
        cost = measure_command(
            "eflomal-align --overwrite -s all.zh -t all.en -f forward -r reverse"
        )
        run_shell("dp-symmetrize forward reverse > links")
        comparison.add_row("eflomal", cost, _evaluate_links(workspace, gold_links))
    return costs


def _compare_lm_estimators(workspace: Workspace) -> list[Cost]:
    """Compare 5-gram estimation, and return the costs of dp-lm and, if installed, KenLM."""

    def format_perplexity(model: str) -> str:
        dev_path = workspace.root / "prepare" / "dev.references.en"
        output = run_shell(quote_arguments("dp-lm", "perplexity", model, dev_path))
        return f"perplexity {output.strip()}"

    comparison = Comparison("5-gram model")
    costs = [
        comparison.add_row(
            "dp-lm", measure_command("dp-lm train en -o lm"), format_perplexity("lm")
        )
    ]
    if _are_installed(_KENLM):
        # lmplz's default -S is most of the machine's memory, which is slow to allocate.
        memory = f"{min(max(Path('en').stat().st_size // 20_000, 100), 8000)}M"
        command = f"lmplz -o 5 -S {memory} -T . --discount_fallback < en > arpa"
        cost = measure_command(f"{command} && build_binary arpa binary")
        costs.append(comparison.add_row("lmplz, build_binary", cost, format_perplexity("binary")))
    return costs


def compare_stages(
    workspace: Workspace, parts: Collection[BenchmarkPart], gold_links: tuple[str, str] | None
) -> None:
    """Benchmark the stages in `parts` on raw.zh and raw.en, and print one row per program."""
    _compare_tokenizers(BenchmarkPart.TOKENIZE in parts)
    _write_corpus(workspace, gold_links)
    # For each stage from tokens to a translated test set: the cost of dptools, then of any peer.
    stage_costs = []
    if _ALIGNMENT_PARTS.intersection(parts):
        stage_costs.append(_compare_aligners(workspace, parts, gold_links))
    if _LM_PARTS.intersection(parts):
        stage_costs.append(_compare_lm_estimators(workspace))
    if BenchmarkPart.PHRASES in parts and _count_lines("zh") >= _MIN_TRAINING_LINES:
        stage_costs += moses.run_comparison(workspace)
        comparison, names = Comparison("From tokens to test output"), ("dptools", "all the peers")
        for name, costs in zip(names, zip(*stage_costs, strict=False), strict=False):
            comparison.add_row(name, reduce(Cost.add_sequential, costs))
