/* Symbolic shapes: lengths of axes as expressions of a graph's sizes, for passes that must prove
 * two of them equal.
 *
 * A length is a polynomial in *atoms*: the sizes, and whatever no polynomial can say, such as
 * "height // 2". Each is stored once, in a normal form, so equal handles mean equal lengths in
 * every run that succeeds. Different handles prove nothing. */
#ifndef QRT_GRAPH_LENGTHS_H
#define QRT_GRAPH_LENGTHS_H

#include "core/memory.h"
#include "ops/op.h"

#include <jansson.h>
#include <stdbool.h>

/* Starts as zeros. Once memory has run out, the results mean nothing. */
typedef struct qrt_lengths {
    struct qrt_length_entry *entries; /* By handle. */
    size_t count, capacity;
    json_t *handles;       /* By the bytes of an entry's form. */
    const size_t *same_as; /* By size: the one that it is assumed to equal. May be NULL. */
    bool lacks_memory;
} qrt_lengths;

void qrt_lengths_clear(qrt_lengths *l);

qrt_length qrt_length_number(qrt_lengths *l, int64_t number);
qrt_length qrt_length_of_size(qrt_lengths *l, int64_t size);

/* Equal to no other length. */
qrt_length qrt_length_unknown(qrt_lengths *l);

qrt_length qrt_length_add(qrt_lengths *l, qrt_length a, qrt_length b);
qrt_length qrt_length_subtract(qrt_lengths *l, qrt_length a, qrt_length b);
qrt_length qrt_length_multiply(qrt_lengths *l, qrt_length a, qrt_length b);
qrt_length qrt_length_min(qrt_lengths *l, qrt_length a, qrt_length b);
qrt_length qrt_length_max(qrt_lengths *l, qrt_length a, qrt_length b);

/* Rounds down. A run fails unless `b` is positive. */
qrt_length qrt_length_divide(qrt_lengths *l, qrt_length a, qrt_length b);

/* Whichever is not 1. A run fails unless they are equal, or one of them is 1. */
qrt_length qrt_length_broadcast(qrt_lengths *l, qrt_length a, qrt_length b);

static inline qrt_length qrt_length_plus(qrt_lengths *l, qrt_length a, int64_t number)
{
    return qrt_length_add(l, a, qrt_length_number(l, number));
}

/* How many positions lie in [0, `extent`), `step` apart. */
static inline qrt_length qrt_length_steps(qrt_lengths *l, qrt_length extent, int64_t step)
{
    return qrt_length_divide(l, qrt_length_plus(l, extent, step - 1), qrt_length_number(l, step));
}

/* These are false where they cannot tell. */
bool qrt_length_is(const qrt_lengths *l, qrt_length length, int64_t number);
bool qrt_length_as_number(const qrt_lengths *l, qrt_length length, int64_t *number);
bool qrt_length_is_nonnegative(const qrt_lengths *l, qrt_length length);

/* False only if it cannot change with any size that is marked in `sizes`. */
bool qrt_length_depends(const qrt_lengths *l, qrt_length length, const bool *sizes);

/* For the length of an axis, since no run succeeds with a negative one. */
void qrt_length_assume_nonnegative(qrt_lengths *l, qrt_length length);

#endif
