"""The handler through which commands show the library's log records."""

import logging
import sys


class StderrHandler(logging.Handler):
    """Writes each message to standard error, above any active progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        # Neural training runs without tqdm, so the progress module is not imported here.
        if progress := sys.modules.get("dptools.runtime.progress"):
            progress.ProgressBar.write(self.format(record), file=sys.stderr)
        else:
            print(self.format(record), file=sys.stderr, flush=True)
