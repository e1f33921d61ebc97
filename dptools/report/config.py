"""Report configuration."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReportConfig:
    """Parameters of the HTML report."""

    # Lines per held-out split. The page holds no training text, so this bounds its size.
    max_examples: int = 2000
