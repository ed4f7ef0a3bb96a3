/* A merge sort of the whole line. */
#include "cpu_kernels/sort.h"

#include "cpu_kernels/reference/order.h"

#include <string.h>

/* For the line that starts at element `first`. */
static bool precedes(const qrt_sort_args *a, size_t first, uint32_t position, uint32_t other)
{
    const size_t i = first + position * a->inner, j = first + other * a->inner;
    return a->descending ? qrt_is_less(a->type, a->x, j, a->x, i)
                         : qrt_is_less(a->type, a->x, i, a->x, j);
}

/* Merges each two neighbouring runs of `run` positions. Ties go to the earlier run. */
static void merge_runs(const qrt_sort_args *a, size_t first, size_t run, const uint32_t *from,
                       uint32_t *to)
{
    for (size_t start = 0; start < a->length; start += 2 * run) {
        const size_t middle = start + run < a->length ? start + run : a->length;
        const size_t end = middle + run < a->length ? middle + run : a->length;
        for (size_t left = start, right = middle, i = start; i < end; i++) {
            const bool takes_right =
                left == middle || (right < end && precedes(a, first, from[right], from[left]));
            to[i] = from[takes_right ? right++ : left++];
        }
    }
}

void qrt_sort_scalar(const qrt_sort_args *a, size_t begin, size_t end, void *scratch)
{
    uint32_t *positions = scratch, *merged = positions + a->length;
    for (size_t line = begin; line < end; line++) {
        const size_t outer = line / a->inner, column = line % a->inner;
        for (size_t i = 0; i < a->length; i++)
            positions[i] = (uint32_t)i;
        for (size_t run = 1; run < a->length; run *= 2) {
            merge_runs(a, outer * a->length * a->inner + column, run, positions, merged);
            memcpy(positions, merged, a->length * sizeof *positions);
        }
        for (size_t i = 0; i < a->kept; i++)
            a->y[(outer * a->kept + i) * a->inner + column] = positions[i];
    }
}
