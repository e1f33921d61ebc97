"""Progress bars on standard error."""

import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm


class ProgressBar(tqdm):
    """A tqdm without its default lock, a named semaphore that leaks when a signal ends the run."""

    last_print_t: float

    def refresh(self, *arguments: Any, **options: Any) -> None:
        """Redraw the bar, unless it is within its delay. tqdm redraws every bar after a message."""
        if self.format_dict["elapsed"] >= self.delay:
            super().refresh(*arguments, **options)
            # tqdm ends the line on closing only if it last printed after the delay.
            self.last_print_t = max(self.last_print_t, self.start_t + self.delay)


ProgressBar.set_lock(threading.RLock())


def create_progress_bar(label: str, total: float | None = None, unit: str = "") -> tqdm:
    """Create a progress bar that is hidden for short jobs, and updates a log file every 30 s."""
    is_terminal = sys.stderr.isatty()
    return ProgressBar(
        desc=label,
        total=total,
        unit=unit,
        unit_scale=True,
        delay=2 if is_terminal else 10,
        mininterval=0.2 if is_terminal else 30,
        maxinterval=30,
        leave=not is_terminal,
    )


def track_progress[Item](
    items: Iterable[Item], label: str, total: int | None = None
) -> Iterator[Item]:
    """Yield `items`, advancing a progress bar after each."""
    with create_progress_bar(label, total) as progress_bar:
        for item in items:
            yield item
            progress_bar.update()


def track_lines(batches: Iterable[list[str]], label: str) -> Iterator[list[str]]:
    """Yield `batches`, advancing a progress bar by the number of lines in each."""
    # Output on a terminal already shows progress, and a progress bar would be interleaved with it.
    if sys.stdout.isatty():
        yield from batches
        return
    with create_progress_bar(label, unit=" lines") as progress_bar:
        for lines in batches:
            yield lines
            progress_bar.update(len(lines))
