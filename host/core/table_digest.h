/* A table's digest starts from the sum of a hash of each row, taken with its key or its number. A
 * sum does not depend on the order of keyed rows, and an update changes only a few of its terms. */
#ifndef QRT_CORE_TABLE_DIGEST_H
#define QRT_CORE_TABLE_DIGEST_H

#include "core/table.h"

#include <qrt/update.h>

/* The first row from `row` on where two tables may differ in bytes or key, or the smaller count.
 * `*next_key` starts at 0, and remembers how far the keys are known to be shared. */
size_t qrt_next_unshared_row(const qrt_table *a, const qrt_table *b, size_t row, size_t *next_key);

/* Gives a new version its sum, if that of the version that it was made from is known. */
void qrt_inherit_row_hashes(const qrt_table *from, qrt_table *to);

/* For a table whose rows are in memory. */
uint64_t qrt_table_digest(const qrt_table *table);

#endif
