/* Groups of eight lines, where a line is the values along the reduced axis. Each lane of a result
 * belongs to one line. */
#ifndef QRT_CPU_KERNELS_VECTOR_REDUCTIONS_LINES_H
#define QRT_CPU_KERNELS_VECTOR_REDUCTIONS_LINES_H

#include "cpu_kernels/lines.h"
#include "cpu_kernels/vector/elementwise/float_math.h"

/* Either rows, which are adjacent along themselves, or columns, which lie side by side. */
typedef struct line_group {
    ptrdiff_t at;   /* The offset of its first element in x. */
    size_t number;  /* The index of its first line. */
    size_t count;   /* How many lines it has. */
    size_t in_side; /* The position of its first line among those that groups are cut from. */
} line_group;

INLINE line_group group_from(const qrt_lines_args *a, size_t outer, size_t in_side)
{
    if (a->inner == 1)
        return (line_group){(ptrdiff_t)in_side * a->outer_stride, in_side,
                            min_size(a->outer - in_side, QRT_GROUP_LINES), in_side};
    return (line_group){(ptrdiff_t)outer * a->outer_stride + (ptrdiff_t)in_side,
                        outer * a->inner + in_side, min_size(a->inner - in_side, QRT_GROUP_LINES),
                        in_side};
}

INLINE line_group find_group(const qrt_lines_args *a, size_t unit)
{
    if (a->inner <= 1)
        return group_from(a, 0, unit * QRT_GROUP_LINES);
    const size_t across = (a->inner - 1) / QRT_GROUP_LINES + 1;
    return group_from(a, unit / across, unit % across * QRT_GROUP_LINES);
}

/* The group after `g`, without a division. */
INLINE line_group next_group(const qrt_lines_args *a, line_group g)
{
    const size_t side = a->inner == 1 ? a->outer : a->inner;
    g.number += g.count;
    g.in_side += g.count;
    g.at += (ptrdiff_t)g.count * (a->inner == 1 ? a->outer_stride : 1);
    if (g.in_side == side) {
        g.in_side = 0;
        g.at += a->outer_stride - (ptrdiff_t)side;
    }
    g.count = min_size(side - g.in_side, QRT_GROUP_LINES);
    return g;
}

/* The sum, sum of squares or greatest value of each row of floats, from the first element of the
 * group. Spare lanes are unspecified. */
__m256 qrt_totals_vector(const qrt_lines_args *a, const float *x, size_t count, qrt_total total);

#endif
