/* One case at sizes that double. What grows is the batch, and before it an image's sides. */
#ifndef QRT_BENCH_LADDER_H
#define QRT_BENCH_LADDER_H

#include "qbench/bench.h"

typedef struct ladder {
    benchmark
        b; /* The present rung. It is checked against "cpu": the oracle would take too long. */
    case_shape shape, given;
    bool stops_at_given;
} ladder;

/* The middle one of the op's chosen shapes that have their `nth` dtype, or false past the last. */
bool typical_shape(const command *c, const case_generator *generator, size_t nth, case_shape *out);

/* Starts at `shape` itself. The ladder must stay where it is until it is released. */
void ladder_start_at(ladder *l, const command *c, qrt_context *context,
                     const case_generator *generator, const case_shape *shape);

/* Starts at the smallest size. If the command sets the size, that is the last. */
void ladder_start(ladder *l, const command *c, qrt_context *context,
                  const case_generator *generator, const case_shape *shape);

/* Doubles the size that many times. False, with nothing changed, at the top. */
bool ladder_climb(ladder *l, int doublings);

/* "batch 16", "rows 4" or "2x64x56x56". */
list_text ladder_size_text(const ladder *l);

void ladder_release(ladder *l);

#endif
