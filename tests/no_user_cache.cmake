# CTest reads this, and the commands that it runs inherit the setting.
set(ENV{QRT_CACHE_DIR} off)
