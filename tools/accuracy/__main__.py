"""Makes the folder runnable as a script."""

import sys
from pathlib import Path

if __name__ == "__main__":
    tools = Path(__file__).resolve().parents[1]
    sys.path[:1] = [str(tools), str(tools / "examples")]
    from accuracy.command import main

    sys.exit(main())
