"""The quantizer's progress bar."""

import sys
import time

WIDTH = 30
QUIET_SECONDS = 0.5


class Bar:
    """One line on standard error, if that is a terminal and the work is not over at once."""

    def __init__(self) -> None:
        self.start = time.monotonic()
        self.drawn = False

    def draw(self, stage: str, done: int, total: int) -> None:
        """A `total` of 0 is unknown."""
        seconds = time.monotonic() - self.start
        if seconds < QUIET_SECONDS or not (sys.stderr and sys.stderr.isatty()):
            return
        bar = f"[{'#' * (WIDTH * done // total):{WIDTH}}] {done}/{total}" if total else done
        sys.stderr.write(f"\rqrt: {stage} {bar} batches, {seconds:.0f} s\x1b[K")
        sys.stderr.flush()
        self.drawn = True

    def __del__(self) -> None:
        if self.drawn:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()
