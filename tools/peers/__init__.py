"""Times qrt beside PyTorch and FBGEMM. Run it as `python tools/peers`."""
