/* One case: what the oracle makes of its plain inputs, and whether a target makes the same of them
 * in awkward layouts. */
#ifndef QRT_CONFORM_CHECK_H
#define QRT_CONFORM_CHECK_H

#include "cases/compare.h"
#include "qconform/guarded.h"
#include "qconform/targets.h"

#include <stdio.h>

typedef enum output_kind { OUTPUT_NEW, OUTPUT_GIVEN, OUTPUT_IN_PLACE } output_kind;

enum { GIVEN_OUTPUT = CASE_MAX_INPUTS, TRIAL_SLOTS };

typedef struct trial {
    const op_case *source;
    qrt_status status;
    verdict message;
    qrt_tensor *output; /* The oracle's. After a failure it has only a shape, or is NULL. */
    void *elements;
    uint64_t *skipped; /* For each feature. */
    output_kind output_kind;
    guarded_layout
        layouts[TRIAL_SLOTS]; /* The inputs, then the output. Unused ones have no image. */
} trial;

/* Runs the oracle and draws the layouts. Fails if the oracle takes bad data or refuses good data.
 * Release the trial either way. */
bool trial_prepare(case_rng *rng, qrt_stream *oracle, const op_case *c, trial *out, verdict *why);

bool trial_run(const trial *t, const target *on, verdict *why);

/* Prints a line for each tensor. */
void trial_print_layouts(const trial *t, FILE *report);

void trial_release(trial *t);

#endif
