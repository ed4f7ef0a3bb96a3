/* Runs the cases of the registry's rows, and reports. */
#ifndef QRT_CONFORM_RUN_H
#define QRT_CONFORM_RUN_H

#include "qconform/targets.h"

#include <stdio.h>

/* A case is fixed by its op, dtype, seed, number and `small`, and by nothing else. */
typedef struct conform_plan {
    const char *program; /* Begins a replay command. */
    const char *op;      /* NULL means all. */
    qrt_dtype dtype;     /* QRT_DTYPE_DEFAULT means all. */
    int64_t seed;
    int64_t first_case, cases;
    bool small;
    bool verbose; /* Print every case before it runs. */
    bool digests; /* Print a digest of each row's results, to compare two machines. */
} conform_plan;

typedef struct conform_totals {
    int64_t runs; /* Of a case on a target. */
    int64_t failures;
} conform_totals;

/* An op that has no case generator counts as a failure. */
conform_totals conform_run(const conform_plan *plan, const target_list *targets, FILE *report);

/* The command that replays the case in progress, or "". Safe to read in a signal handler. */
const char *conform_current_case(void);

#endif
