/* Random float rows, for the ops that pack tables. */
#ifndef QRT_CASES_ROWS_H
#define QRT_CASES_ROWS_H

#include "cases/case.h"

/* Both add a finite float32 [rows, dim] as the first input, describe it, and return its data. */
float *add_nasty_rows(case_source *source, int64_t budget, op_case *c);
float *add_plain_rows(case_rng *rng, const case_shape *shape, op_case *c);

#endif
