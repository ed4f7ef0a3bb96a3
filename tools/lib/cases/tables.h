/* Random tables. */
#ifndef QRT_CASES_TABLES_H
#define QRT_CASES_TABLES_H

#include "cases/case.h"

/* Scales and biases up to this power of two keep a row's values finite. */
#define MAX_SCALE_EXPONENT 117

/* A table with ordinary values, as fast as memory can be filled. */
qrt_table *plain_table(case_rng *rng, qrt_dtype dtype, int64_t rows, int64_t dim);

/* A table with either scale dtype, values of any kind below 2^(`most_exponent` + 10), and
 * sometimes updated rows, a mapping, keys or the policy that skips bad indices. */
qrt_table *nasty_table(case_source *source, qrt_dtype dtype, int64_t dim, int most_exponent);

/* Adds what the table is to the case's description. */
void describe_table(op_case *c, const qrt_table *table);

#endif
