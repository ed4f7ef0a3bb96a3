#include "core/strided_copy.h"

#include "core/memory.h"

#include <string.h>

/* A transposition goes tile by tile, so that both sides stay in the cache. */
#define TILE 32

qrt_copy_loops qrt_plan_copy(const qrt_form *from, const qrt_form *to)
{
    qrt_copy_loops loops = {0};
    int order[QRT_MAX_RANK];
    const int count = qrt_form_axis_order(to, order);
    for (int i = 0; i < count; i++) {
        const int axis = order[i], outer = loops.rank - 1;
        const int64_t length = to->shape[axis];
        if (outer < 0 || loops.from[outer] != from->strides[axis] * length ||
            loops.to[outer] != to->strides[axis] * length)
            loops.shape[loops.rank++] = 1;
        loops.shape[loops.rank - 1] *= length;
        loops.from[loops.rank - 1] = from->strides[axis];
        loops.to[loops.rank - 1] = to->strides[axis];
    }
    return loops;
}

/* The two innermost loops. `size` is a constant in each caller. */
static inline __attribute__((always_inline)) void
copy_plane(const qrt_copy_loops *loops, const char *from, char *to, int64_t size)
{
    const int r = loops->rank - 2, c = loops->rank - 1;
    const int64_t rows = loops->shape[r], columns = loops->shape[c];
    const int64_t from_row = loops->from[r] * size, from_column = loops->from[c] * size;
    const int64_t to_row = loops->to[r] * size, to_column = loops->to[c] * size;
    if (from_column == size && to_column == size) {
        for (int64_t i = 0; i < rows; i++)
            memcpy(to + i * to_row, from + i * from_row, (size_t)(columns * size));
        return;
    }
    const int64_t width = llabs(from_row) < llabs(from_column) ? TILE : columns;
    for (int64_t top = 0; top < rows; top += TILE)
        for (int64_t left = 0; left < columns; left += width)
            for (int64_t i = top; i < QRT_MIN(top + TILE, rows); i++)
                for (int64_t j = left; j < QRT_MIN(left + width, columns); j++)
                    memcpy(to + i * to_row + j * to_column, from + i * from_row + j * from_column,
                           (size_t)size);
}

static void swap_loops(qrt_copy_loops *loops, int a, int b)
{
    int64_t *const arrays[] = {loops->shape, loops->from, loops->to};
    for (size_t i = 0; i < QRT_COUNTOF(arrays); i++) {
        const int64_t held = arrays[i][a];
        arrays[i][a] = arrays[i][b];
        arrays[i][b] = held;
    }
}

/* Leaves two loops or more, with the source's shortest stride in one of the last two. */
static void arrange(qrt_copy_loops *loops)
{
    while (loops->rank < 2) {
        loops->shape[loops->rank] = 1;
        swap_loops(loops, 0, loops->rank++);
    }
    const int rows = loops->rank - 2;
    for (int i = 0; i < rows; i++)
        if (llabs(loops->from[i]) < llabs(loops->from[rows]))
            swap_loops(loops, i, rows);
}

void qrt_strided_copy(const qrt_tensor_info *from, const qrt_tensor_info *to)
{
    if (!to->count)
        return;
    qrt_copy_loops loops = qrt_plan_copy(from, to);
    arrange(&loops);
    const int64_t size = (int64_t)qrt_dtype_bytes(to->dtype);
    const int64_t planes = to->count / loops.shape[loops.rank - 1] / loops.shape[loops.rank - 2];
    for (int64_t plane = 0; plane < planes; plane++) {
        const char *source = from->data;
        char *target = to->data;
        int64_t rest = plane;
        for (int i = loops.rank - 3; i >= 0; rest /= loops.shape[i--]) {
            source += rest % loops.shape[i] * loops.from[i] * size;
            target += rest % loops.shape[i] * loops.to[i] * size;
        }
        if (size == 1)
            copy_plane(&loops, source, target, 1);
        else if (size == 2)
            copy_plane(&loops, source, target, 2);
        else if (size == 4)
            copy_plane(&loops, source, target, 4);
        else
            copy_plane(&loops, source, target, 8);
    }
}
