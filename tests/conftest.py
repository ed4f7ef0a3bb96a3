import os

# No test reads or writes the user's saved profiles and compiled programs.
os.environ["QRT_CACHE_DIR"] = "off"
