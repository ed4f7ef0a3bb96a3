/* Random batches of floats, for the observers' reductions. */
#ifndef QRT_CASES_BATCHES_H
#define QRT_CASES_BATCHES_H

#include "cases/case.h"

/* Both add the first input and describe it. */

/* Values of about `range`, with some zeros, infinities, NaN and values of any size. The axes lie in
 * memory in any order. */
void add_nasty_batch(case_rng *rng, qrt_dtype dtype, const case_extents *extents, magnitudes range,
                     op_case *c);

/* Finite values of magnitude below 4. */
void add_plain_batch(case_rng *rng, const case_shape *shape, op_case *c);

#endif
