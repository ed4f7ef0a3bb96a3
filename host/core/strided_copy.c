#include "core/strided_copy.h"

#include "core/loops.h"
#include "core/memory.h"

#include <string.h>

/* A transposition goes tile by tile, so that both sides stay in the cache. */
#define TILE 32

/* The two innermost loops. `size` is a constant in each caller. */
static inline __attribute__((always_inline)) void copy_plane(const qrt_loop *down, const char *from,
                                                             char *to, int64_t size)
{
    const qrt_loop *across = down + 1;
    const int64_t rows = down->length, columns = across->length;
    const int64_t from_row = down->strides[QRT_FROM] * size,
                  from_column = across->strides[QRT_FROM] * size;
    const int64_t to_row = down->strides[QRT_TO] * size, to_column = across->strides[QRT_TO] * size;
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

void qrt_strided_copy(const qrt_tensor_info *from, const qrt_tensor_info *to)
{
    if (!to->count)
        return;
    qrt_loops plan;
    qrt_plan_loops(to, from, NULL, &plan);
    qrt_loops_face_transposition(&plan);
    const qrt_loop *down = &plan.loops[plan.rank - 2];
    const int64_t size = (int64_t)qrt_dtype_bytes(to->dtype);
    const int64_t planes = to->count / down[0].length / down[1].length;
    for (int64_t plane = 0; plane < planes; plane++) {
        int64_t at[QRT_LOOP_OPERANDS];
        qrt_loops_locate(&plan, plane, at);
        const char *source = (const char *)from->data + at[QRT_FROM] * size;
        char *target = (char *)to->data + at[QRT_TO] * size;
        if (size == 1)
            copy_plane(down, source, target, 1);
        else if (size == 2)
            copy_plane(down, source, target, 2);
        else if (size == 4)
            copy_plane(down, source, target, 4);
        else
            copy_plane(down, source, target, 8);
    }
}
