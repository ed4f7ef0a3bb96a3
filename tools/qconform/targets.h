/* The ways to run an op that are compared with the oracle. */
#ifndef QRT_CONFORM_TARGETS_H
#define QRT_CONFORM_TARGETS_H

#include <qrt/qrt.h>

typedef struct target {
    qrt_context *context;
    qrt_stream *stream;
    const char *device;
    const char *backend;       /* NULL for "auto". */
    const char *memory_device; /* Holds the tensors that are off the host. NULL without OpenCL. */
    int threads;               /* 0 means the default. */
    char options[96];          /* Those that select this target again. */
} target;

typedef struct target_list {
    qrt_stream *oracle;
    target *targets;
    size_t count;
} target_list;

/* `device` may be "all", which gives "cpu" for each ISA that runs here, at several
 * thread counts, unless `isa` or `threads` names one. Exits if something named is missing. */
target_list targets_open(const char *device, const char *isa, int threads);
void targets_close(target_list *list);

#endif
