"""Makes the folder runnable as a script."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # OpenMP threads spin for 200 ms after a call. Between a peer's back-to-back calls a few
    # milliseconds keep them just as ready, and the next contender need not wait so long.
    os.environ.setdefault("KMP_BLOCKTIME", "3")
    tools = Path(__file__).resolve().parents[1]
    sys.path[:1] = [str(tools), str(tools / "examples")]
    from peers.command import main

    sys.exit(main())
