/* A pass over tensors of one shape, as nested loops. */
#ifndef QRT_CORE_LOOPS_H
#define QRT_CORE_LOOPS_H

#include "core/form.h"

enum { QRT_TO, QRT_FROM, QRT_OTHER, QRT_CONDITION, QRT_LOOP_OPERANDS };

/* Outermost first, in the order of the destination's memory, and never fewer than two. The last two
 * are a plane's rows and columns. Strides are in elements. */
typedef struct qrt_loop {
    int64_t length, strides[QRT_LOOP_OPERANDS];
} qrt_loop;

typedef struct qrt_loops {
    int rank;
    qrt_loop loops[QRT_MAX_RANK + 1];
} qrt_loops;

/* Broadcasts the sources to the shape of `to`, and merges the axes that are adjacent in all three.
 * `other` may be NULL. */
void qrt_plan_loops(const qrt_form *to, const qrt_form *from, const qrt_form *other,
                    qrt_loops *plan);

/* As qrt_plan_loops(), for any operands, of which all but the first two may be NULL. */
void qrt_plan_loops_of(const qrt_form *const forms[QRT_LOOP_OPERANDS], qrt_loops *plan);

/* If a source is strided along the columns, makes its shortest stride that of the rows. */
void qrt_loops_face_transposition(qrt_loops *plan);

/* Splits each element into two of half the size. */
void qrt_loops_halve_elements(qrt_loops *plan);

/* Where each operand's plane starts, counting planes in the order of the loops. */
void qrt_loops_locate(const qrt_loops *plan, int64_t plane, int64_t at[QRT_LOOP_OPERANDS]);

#endif
