"""Rendering of the HTML report from its Jinja templates."""

import base64
import hashlib
from importlib import resources

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dptools.metrics.error_analysis import ErrorType
from dptools.report.content import ReportContent
from dptools.report.definitions import METRIC_DEFINITIONS, SYSTEM_DEFINITIONS
from dptools.report.examples import TranslationOutcome
from dptools.text.languages import SOURCE
from dptools.workspace.layout import DEFAULT_SYSTEMS, SYSTEM_TITLES

_TEMPLATE_LOCATION = "dptools.report", "templates"


def _read_asset(name: str) -> Markup:
    package, directory = _TEMPLATE_LOCATION
    return Markup((resources.files(package) / directory / name).read_text(encoding="utf-8"))


def render_page(content: ReportContent) -> str:
    """Return the report as one HTML document with inline CSS, JavaScript and data."""
    environment = Environment(
        loader=PackageLoader(*_TEMPLATE_LOCATION),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    script = _read_asset("browser.js")
    return environment.get_template("page.html").render(
        content=content,
        language=SOURCE,
        metric_definitions=METRIC_DEFINITIONS,
        system_definitions=SYSTEM_DEFINITIONS,
        system_titles=SYSTEM_TITLES,
        system_for_pronouns=DEFAULT_SYSTEMS,
        outcomes=[*ErrorType, *TranslationOutcome],
        examples={split.name: split.examples for split in content.splits},
        style=_read_asset("page.css"),
        script=script,
        # The Content Security Policy allows only the script with this hash, and no requests.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
