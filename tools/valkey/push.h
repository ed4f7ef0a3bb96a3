/* What an upload and a delta share. Each first stores the head that it is working towards, under
 * the key "upload" or "delta". That lets a later push resume it, and another one take its place. */
#ifndef QRT_VALKEY_PUSH_H
#define QRT_VALKEY_PUSH_H

#include "layout.h"

#include <qrt/delta.h>

/* About how much one batch writes. */
#define PUSH_BATCH_BYTES ((size_t)8 << 20)

typedef struct push {
    place place;
    const qrt_push_params *params;
    uint64_t done, found, total; /* Bytes of rows. */
} push;

/* Tells the caller, who may stop the push. */
qrt_status report_progress(push *p, uint64_t done, uint64_t found);

/* Runs a script with the keys "head", `claim` and "delta", and the two heads as its arguments. */
qrt_status run_script(const place *p, const char *script, const char *claim, const head *first,
                      const head *second, long long *result);

/* Makes `next` the head, in one step, if the key `claim` still holds `claimed`. */
qrt_status commit_head(const place *p, const char *claim, const head *claimed, const head *next,
                       bool *is_committed);

/* The file has been opened with a cache, so that its tables stay on disk. */
qrt_status upload_table(push *p, const qrt_file *file, const qrt_file_table *stored);

qrt_status push_delta(push *job, const qrt_delta *delta);

#endif
