"""dp-placer: train the annotation model."""

__lazy_modules__ = ["dptools.annotation.model", "dptools.formats.pharaoh", "dptools.formats.tokens"]

from pathlib import Path

import click

from dptools.annotation.config import AnnotationConfig, AnnotationMethod
from dptools.annotation.model import FORMAT, AnnotationModel
from dptools.cli.options import (
    INPUT_FILE,
    add_device_options,
    build_enum_option,
    output_directory_option,
)
from dptools.formats.pharaoh import read_corpus_links
from dptools.formats.tokens import read_corpus_pair
from dptools.nn.config import DeviceConfig


@click.command(context_settings={"show_default": True})
@click.argument("source", type=INPUT_FILE)
@click.argument("target", type=INPUT_FILE)
@click.argument("links", type=INPUT_FILE)
@build_enum_option(
    "--method", choices=AnnotationMethod, default=AnnotationMethod(AnnotationConfig.method)
)
@click.option("--seed", type=click.IntRange(0), default=AnnotationConfig.seed)
@add_device_options
@output_directory_option
def command(
    source: str,
    target: str,
    links: str,
    method: AnnotationMethod,
    seed: int,
    device_config: DeviceConfig,
    output: Path,
) -> None:
    """Train the pronoun position model and role classifier on aligned tokens."""
    FORMAT.check_destination(output)
    corpora = read_corpus_pair(source, target)
    config = AnnotationConfig(method=method, seed=seed)
    corpus_links = read_corpus_links(links, *corpora)
    AnnotationModel.train(*corpora, corpus_links, config, device_config).save(output)
