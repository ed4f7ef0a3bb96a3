/* A file that appears whole or not at all: written to a temporary file, synced and renamed. */
#ifndef QRT_IO_SINK_H
#define QRT_IO_SINK_H

#include "io/errors.h"

#include <limits.h>

typedef struct qrt_sink {
    int directory, descriptor; /* -1 when closed. */
    char name[NAME_MAX + 1];
    char temporary_name[32]; /* Empty when there is nothing to remove. */
} qrt_sink;

#define QRT_CLOSED_SINK ((qrt_sink){.directory = -1, .descriptor = -1})

/* Close the sink even on failure. */
qrt_status qrt_sink_open(qrt_sink *sink, const char *path);

/* Fails now, and not hours later, if a file of this size cannot be written. */
qrt_status qrt_sink_reserve(qrt_sink *sink, uint64_t bytes);

qrt_status qrt_sink_write(qrt_sink *sink, uint64_t offset, const void *data, size_t bytes);

/* Syncs the file, so that delayed write errors are reported now. For several files, sync each
 * before committing any. */
qrt_status qrt_sink_sync(qrt_sink *sink);

qrt_status qrt_sink_commit(qrt_sink *sink);

/* Removes the temporary file, unless it was committed. */
void qrt_sink_close(qrt_sink *sink);

#endif
