"""`dp-report`: write the HTML report of a work directory."""

import logging
from pathlib import Path

import click

from dptools.cli.options import PATH
from dptools.cli.output import open_output
from dptools.report.config import ReportConfig
lazy from dptools.report.collect import collect_content
lazy from dptools.report.page import render_page
lazy from dptools.workspace.layout import Workspace

logger = logging.getLogger(__name__)


@click.command()
@click.argument("work_directory", metavar="WORK", type=PATH)
@click.option(
    "-o",
    "--output",
    type=PATH,
    help="The output file, or - for standard output.  [default: WORK/report.html]",
)
@click.option(
    "--examples",
    "max_examples",
    type=click.IntRange(0),
    default=ReportConfig.max_examples,
    show_default=True,
    help="The maximum number of lines per split (dev, test) in the example browser.",
)
def command(work_directory: Path, output: Path | None, max_examples: int) -> None:
    """Write the scores, charts and examples of a work directory as one HTML file."""
    page = render_page(collect_content(Workspace(work_directory), ReportConfig(max_examples)))
    output = output or work_directory / "report.html"
    with open_output(output) as stream:
        stream.write(page.encode(errors="replace"))
    if str(output) != "-":
        logger.info("Wrote the report to %s", output)
