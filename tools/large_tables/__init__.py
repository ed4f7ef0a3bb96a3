"""Times tables behind a row cache. Run it as `python tools/large_tables`."""
