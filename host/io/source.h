/* A file open for reading. */
#ifndef QRT_IO_SOURCE_H
#define QRT_IO_SOURCE_H

#include "io/errors.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as they lie in memory");

typedef struct qrt_source {
    const char *path;
    int descriptor; /* -1 when closed. */
    uint64_t bytes;
} qrt_source;

/* Refuses all but regular files. Close the source even on failure. */
qrt_status qrt_source_open(qrt_source *source, const char *path);
void qrt_source_close(qrt_source *source);

/* Reads all of `bytes`, or fails. */
qrt_status qrt_source_read(const qrt_source *source, uint64_t offset, void *to, size_t bytes);

/* Fails, calling the file truncated, unless it has `bytes` at `offset`. */
qrt_status qrt_source_check_range(const qrt_source *source, uint64_t offset, uint64_t bytes,
                                  const char *what);

/* Reads a header of at most `limit` bytes and adds a terminator. Free `*text` even on failure. */
qrt_status qrt_source_read_header(const qrt_source *source, uint64_t offset, uint64_t bytes,
                                  size_t limit, char **text);

#endif
