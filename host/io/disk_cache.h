/* The user's cache directory. Anything in it may be missing, damaged or unwritable. */
#ifndef QRT_IO_DISK_CACHE_H
#define QRT_IO_DISK_CACHE_H

#include "io/errors.h"

#include <limits.h>

/* Gives the path of `name` in one of the cache's folders, or says why there is no cache. */
qrt_status qrt_disk_cache_path(const char *folder, const char *name, char path[PATH_MAX]);

/* Whether QRT_CACHE_DIR is set. */
bool qrt_disk_cache_is_named(void);

/* Reads a whole file of at most `limit` bytes. Free `*data` even on failure. */
qrt_status qrt_disk_cache_read(const char *path, size_t limit, char **data, size_t *bytes);

/* Makes the folders, and replaces the file in one step. */
qrt_status qrt_disk_cache_write(const char *path, const void *data, size_t bytes);

/* Removes the oldest files beside `path` whose names end in `suffix`, until they fit in `limit`. */
void qrt_disk_cache_trim(const char *path, const char *suffix, uint64_t limit);

#endif
