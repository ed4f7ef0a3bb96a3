/* Progress on standard error: one changing line on a terminal, and a few lines anywhere else. */
#ifndef QRT_TOOLS_PROGRESS_H
#define QRT_TOOLS_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct progress {
    const char *activity;
    uint64_t done_bytes, total_bytes;
    double start_seconds, shown_seconds;
    bool terminal;
} progress;

progress progress_start(const char *activity, uint64_t total_bytes);
void progress_advance(progress *p, uint64_t bytes);

#endif
