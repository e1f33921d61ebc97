"""Compare the built-in phrase-based backend with Moses, on the same alignment and LM."""

import re
from pathlib import Path

import numpy as np
from measure import Comparison, Cost, measure_command, quote_arguments, run_shell
from xopen import xopen

from dptools.arrays.types import Float64Array
from dptools.errors import UserError
from dptools.formats.lines import encode_lines, read_lines
from dptools.formats.tokens import TokenizedCorpus
from dptools.metrics.bleu import compute_corpus_bleu
from dptools.runtime.threads import get_thread_count
from dptools.smt.decoding.source import build_decoder_input
from dptools.smt.moses import find_moses_home
from dptools.smt.moses_ini import SystemConfig, format_config
from dptools.smt.system import load_system
from dptools.text.english import detokenize_line
from dptools.text.languages import PAUSE
from dptools.workspace.held_out import HeldOutSplit
from dptools.workspace.layout import Workspace

# On dev, a beam of 50 reaches the same model scores as Moses with a pop limit of 1,000.
_BUILT_IN_FLAGS = (
    "",
    *(f"--beam {beam} --pop-limit {limit}" for beam, limit in ((100, 1000), (50, 500), (20, 100))),
)
_MOSES_FLAGS = (
    "",
    *(f"-search-algorithm 1 -cube-pruning-pop-limit {limit}" for limit in (1000, 100)),
)
# A comparison sorts a table in memory, so a larger table is sampled by source phrase.
_MAX_UNSAMPLED_BYTES = 200_000_000


def list_missing_peers() -> list[str]:
    """Return the names of the baseline programs that are not installed."""
    try:
        find_moses_home()
    except UserError:
        return ["moses"]
    return []


def _read_scores(path: Path, is_sampled: bool) -> tuple[list[bytes], Float64Array]:
    """Return a table's sorted phrase pairs, and their scores (pair_count, score_count)."""
    with xopen(path, "rb") as stream:
        # The last UTF-8 byte of the first character selects about 1/16 of the source phrases.
        lines = (line for line in stream if not is_sampled or line[2] % 16 == 0)
        rows = sorted(line.split(b" ||| ")[:3] for line in lines)
    return [b" ||| ".join(row[:2]) for row in rows], np.loadtxt(row[2] for row in rows)


def _describe_table_difference(file_name: str) -> str:
    paths = Path("embedded", file_name), Path("moses", file_name)
    is_sampled = paths[0].stat().st_size > _MAX_UNSAMPLED_BYTES
    (pairs, scores), (moses_pairs, moses_scores) = (
        _read_scores(path, is_sampled) for path in paths
    )
    if pairs != moses_pairs:
        return f"{file_name}: {len(set(pairs) ^ set(moses_pairs)):,} pairs differ"
    mismatch_count = (~np.isclose(scores, moses_scores, 1e-4, 1e-37)).any(axis=1).sum()
    return (
        f"{file_name}: the same {len(pairs):,} {'sampled ' * is_sampled}pairs, "
        f"{mismatch_count} with different scores"
    )


def _write_config(config: SystemConfig, file_name: str) -> str:
    Path(file_name).write_text(format_config(config, None))
    return file_name


class _TestSet:
    """The test split, and measurements of decoders on it."""

    def __init__(self, workspace: Workspace) -> None:
        self.path, self._split = (
            quote_arguments(workspace.root / "prepare/test.zh"),
            HeldOutSplit(workspace, "test"),
        )
        lines = read_lines(workspace.root / "prepare/test.zh")
        # Without XML input, Moses translates the tokens that the built-in decoder passes through.
        pass_through = build_decoder_input(TokenizedCorpus.from_lines(lines)).pass_through_words
        self.is_comparable = [
            bool(line) and pass_through.isdisjoint(line.split()) for line in lines
        ]

    def measure_decoder(self, command: str) -> tuple[Cost, str, Float64Array]:
        """Run a command that prints 1-best lists. Return its cost, BLEU and model scores."""
        cost, rows = (
            measure_command(command, "best"),
            [line.split("|||") for line in read_lines("best")],
        )
        hypotheses = [detokenize_line(row[1].replace(PAUSE, "")) for row in rows]
        bleu = f"BLEU {compute_corpus_bleu(hypotheses, self._split.references):.2f}"
        return cost, bleu, np.array([float(row[3]) for row in rows])

    def measure_built_in(self, system: str, flags: str = "") -> tuple[Cost, str, Float64Array]:
        """Measure `dp-smt decode` with `system`."""
        return self.measure_decoder(f"dp-smt decode {system} {self.path} --nbest 1 {flags}")


def _benchmark_training(has_moses: bool) -> list[Cost]:
    comparison = Comparison("Phrase tables")
    command = "dp-smt train zh en dptools.links --decoder {0} -o {0}"
    costs = [comparison.add_row("dp-smt", measure_command(command.format("embedded")))]
    if has_moses:
        cost = measure_command(command.format("moses"))
        quality = "; ".join(
            map(_describe_table_difference, ("phrase-table.gz", "reordering-table.gz"))
        )
        costs.append(comparison.add_row("train-model.perl", cost, quality))
    return costs


def _filter_moses_tables(test_set: _TestSet, dev_path: Path) -> Cost:
    """Filter the tables to the dev and test sets, because Moses loads whole tables into memory."""
    run_shell(f"cat {quote_arguments(dev_path)} {test_set.path} > dev-and-test")
    ini_text = re.sub(
        "/embedded/", "/moses/", format_config(load_system(Path("untuned").absolute()), None)
    )
    Path("unfiltered.ini").write_bytes(encode_lines([ini_text]))
    script = find_moses_home() / "scripts/training/filter-model-given-input.pl"
    return measure_command(
        quote_arguments(script, Path("filtered").absolute(), "unfiltered.ini", "dev-and-test")
    )


def _benchmark_decoding(test_set: _TestSet, has_moses: bool) -> list[Cost]:
    comparison, results = (
        Comparison("Decoding"),
        [test_set.measure_built_in("tuned", flags) for flags in _BUILT_IN_FLAGS],
    )
    for flags, (cost, bleu, _) in zip(_BUILT_IN_FLAGS, results, strict=True):
        comparison.add_row(f"dp-smt {flags}", cost, bleu)
    if not has_moses:
        return [results[0][0]]
    config = load_system(Path("filtered/moses.ini").absolute()).copy_weights_from(
        load_system(Path("tuned"))
    )
    command = (
        f"{quote_arguments(find_moses_home() / 'bin/moses')} "
        f"-f {_write_config(config, 'same-weights.ini')} "
        f"-i {test_set.path}"
    )
    costs = []
    for flags in _MOSES_FLAGS:
        options = f"-threads {get_thread_count()} -n-best-list - 1 -v 0 {flags}"
        cost, bleu, scores = test_set.measure_decoder(f"{command} {options}")
        differences = (results[0][2] - scores)[test_set.is_comparable]
        lower_count, higher_count = (differences < -0.002).sum(), (differences > 0.002).sum()
        quality = (
            f"{bleu}; {cost.seconds - cost.first_output_seconds:.1f} s after loading; "
            "dp-smt's default "
            f"scores lower on {lower_count} of {len(differences)} lines, "
            f"and higher on {higher_count}"
        )
        costs.append(comparison.add_row(f"moses {flags}", cost, quality))
    return [results[0][0], costs[1]]


def run_comparison(workspace: Workspace) -> list[list[Cost]]:
    """Return the built-in cost, then Moses's if installed, of training, tuning and decoding."""
    has_moses, test_set, dev_path = (
        not list_missing_peers(),
        _TestSet(workspace),
        workspace.root / "prepare/dev.zh",
    )
    training_costs = _benchmark_training(has_moses)
    command = f"dp-smt tune {quote_arguments(dev_path, dev_path.with_name('dev.references.en'))}"
    run_shell(f"{command} --tables embedded --lm lm --rounds 0 -o untuned")
    comparison, cost = Comparison("Tuning"), measure_command(f"{command} --start untuned -o tuned")
    tuning_costs = [comparison.add_row("dp-smt", cost, test_set.measure_built_in("tuned")[1])]
    if has_moses:
        filter_cost = _filter_moses_tables(test_set, dev_path)
        cost = measure_command(
            f"{command} --start filtered/moses.ini --decoder moses -o moses-tuned"
        )
        _write_config(
            load_system(Path("tuned").absolute()).copy_weights_from(
                load_system(Path("moses-tuned"))
            ),
            "moses-tuned.ini",
        )
        quality = (
            f"{test_set.measure_built_in('moses-tuned.ini')[1]}; "
            f"filtering first took {filter_cost.seconds:.0f} s more"
        )
        tuning_costs.append(
            comparison.add_row("mert-moses.pl", cost, quality).add_sequential(filter_cost)
        )
    return [training_costs, tuning_costs, _benchmark_decoding(test_set, has_moses)]
