"""`dp-smt`: train, tune, decode with and index phrase-based translation systems."""

from collections.abc import Iterator
from pathlib import Path

import click

from dptools.alignment.config import Symmetrization
from dptools.cli.options import (
    INPUT_FILE,
    PATH,
    build_enum_option,
    decoder_option,
    input_argument,
    output_directory_option,
    output_option,
)
from dptools.cli.output import write_batches
from dptools.cli.path_checks import check_output_path
from dptools.formats.lines import read_derived_batches, split_batches
from dptools.smt.config import (
    DEFAULT_OPTIMIZERS,
    MAX_PHRASE_LENGTH,
    DecoderType,
    OptimizerType,
    PhraseTableConfig,
    SearchConfig,
    TuningConfig,
)
lazy from dptools.alignment.symmetrize import symmetrize_links
lazy from dptools.formats.pharaoh import read_corpus_links
lazy from dptools.formats.tokens import TokenizedCorpus, read_corpus_pair
lazy from dptools.runtime.progress import track_lines
lazy from dptools.smt.backends import get_backend, open_system
lazy from dptools.smt.decoding.decoder import Decoder, format_nbest_lists
lazy from dptools.smt.decoding.source import build_decoder_input
lazy from dptools.smt.moses_ini import format_config
lazy from dptools.smt.system import FORMAT, build_system, index_tables, load_system, save_system
lazy from dptools.smt.tuning.tune import read_references

backend_option = build_enum_option(
    "--decoder",
    choices=DecoderType,
    default=DecoderType.BUILT_IN,
    help="The built-in implementation, or the Moses in MOSES_HOME or on PATH.",
)


@click.group(context_settings={"show_default": True})
def command() -> None:
    """Train, tune and run phrase-based translation on tokens, in Moses's formats."""


@command.command("train")
@click.argument("source", type=INPUT_FILE)
@click.argument("target", type=INPUT_FILE)
@click.argument("links", type=INPUT_FILE)
@click.option(
    "--max-phrase-length",
    type=click.IntRange(1, MAX_PHRASE_LENGTH),
    default=PhraseTableConfig.max_phrase_length,
)
@backend_option
@output_directory_option
def train_phrase_model(
    source: str, target: str, links: str, max_phrase_length: int, decoder: DecoderType, output: Path
) -> None:
    """Extract and score a phrase table and a reordering table."""

    corpora = read_corpus_pair(source, target)
    alignment = read_corpus_links(links, *corpora)
    # The union with itself removes duplicate links.
    alignment = symmetrize_links(alignment, alignment, Symmetrization.UNION)
    get_backend(decoder).train_tables(
        *corpora, alignment, output, PhraseTableConfig(max_phrase_length)
    )


@command.command("tune")
@click.argument("source", type=INPUT_FILE)
@click.argument("references", type=INPUT_FILE, nargs=-1, required=True)
@click.option(
    "--tables", type=PATH, multiple=True, help="An output directory of `train`. May be repeated."
)
@click.option(
    "--lm", type=PATH, help="The English language model: a directory, or an ARPA or KenLM file."
)
@click.option(
    "--start",
    "init_from",
    type=PATH,
    help="A system or moses.ini with initial weights; without --tables, the system to tune.",
)
@build_enum_option("--optimizer", choices=OptimizerType, help="[default: mira; for Moses, mert]")
@click.option(
    "--rounds",
    "iterations",
    type=click.IntRange(0),
    default=TuningConfig.iterations,
    help="The maximum number of tuning iterations.",
)
@click.option("--seed", type=click.IntRange(0), default=TuningConfig.seed)
@backend_option
@output_directory_option
def tune_system(
    source: str,
    references: tuple[str, ...],
    tables: tuple[Path, ...],
    lm: Path | None,
    init_from: Path | None,
    optimizer: OptimizerType | None,
    iterations: int,
    seed: int,
    decoder: DecoderType,
    output: Path,
) -> None:
    """Tune a system's weights for BLEU, and write its moses.ini.

    A file of REFERENCES may contain several complete reference sets, concatenated.
    """

    FORMAT.check_destination(output)
    dev_input = build_decoder_input(TokenizedCorpus.read(source))
    if tables and lm:
        config = build_system(tables, lm, dev_input.network.has_alternatives)
        config = config.copy_weights_from(load_system(init_from)) if init_from else config
    elif init_from and not tables and not lm:
        config = load_system(init_from)
    else:
        raise click.UsageError("Specify both --tables and --lm, or --start alone.")
    # Fail before tuning if moses.ini cannot represent a model's path.
    format_config(config, output)
    reference_sets = read_references(references, source, len(dev_input.network.line_offsets) - 1)
    tuning_config = TuningConfig(
        decoder, optimizer or DEFAULT_OPTIMIZERS[decoder], iterations, seed=seed
    )
    tuned_config, bleu_history = get_backend(decoder).tune_weights(
        config, dev_input, reference_sets, tuning_config
    )
    save_system(tuned_config, output, tuning_config, bleu_history)


@command.command("decode")
@click.argument("system", type=PATH)
@input_argument
@click.option("--nbest", type=click.IntRange(1, 10_000), help="Print n-best lists of this size.")
@click.option("--beam", type=click.IntRange(1, 10_000), default=SearchConfig.beam_size)
@click.option("--pop-limit", type=click.IntRange(1, 100_000), default=SearchConfig.pop_limit)
@decoder_option
@output_option
def decode_file(
    system: Path,
    file: str,
    nbest: int | None,
    beam: int,
    pop_limit: int,
    decoder: str | None,
    output: Path | None,
) -> None:
    """Translate tokens. SYSTEM is an output directory of `tune`, or a moses.ini."""

    if nbest and decoder not in (None, DecoderType.BUILT_IN):
        raise click.UsageError(f"--nbest requires --decoder {DecoderType.BUILT_IN}, not {decoder}.")
    if output:
        features = load_system(system).features
        check_output_path(output, [feature.path for feature in features if feature.path])
    search_config = SearchConfig(beam, pop_limit)

    def generate_translations() -> Iterator[list[str]]:
        loaded_system = open_system(system, search_config, decoder)
        for lines in track_lines(
            loaded_system.regroup_batches(read_derived_batches(file)), "decoding"
        ):
            yield loaded_system.decode_best(build_decoder_input(TokenizedCorpus.from_lines(lines)))

    def generate_nbest_lists(nbest_size: int) -> Iterator[list[str]]:
        built_in_decoder, line_count = Decoder(load_system(system), search_config), 0
        for lines in track_lines(split_batches(read_derived_batches(file)), "decoding"):
            nbest_lists = built_in_decoder.decode_nbest(
                build_decoder_input(TokenizedCorpus.from_lines(lines)), nbest_size
            )
            yield format_nbest_lists(nbest_lists, built_in_decoder.config, line_count)
            line_count += len(lines)

    write_batches(generate_nbest_lists(nbest) if nbest else generate_translations(), output)


@command.command("index")
@click.argument("system", type=PATH)
def index_system(system: Path) -> None:
    """Index the text tables of a moses.ini, so that they load without parsing."""

    index_tables(load_system(system))
