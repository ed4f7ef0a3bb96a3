"""Makes the folder runnable as a script."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # The buffers of NumPy's BLAS threads would count against the memory limit of the disk's part.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    tools = Path(__file__).resolve().parents[1]
    sys.path[:1] = [str(tools), str(tools / "examples")]
    from large_tables.command import main

    main()
