/* Where the rows of one version of a table lie. Kernels read this, and host/core/rows.c writes it.
 */
#ifndef QRT_CPU_KERNELS_ROW_MAP_H
#define QRT_CPU_KERNELS_ROW_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Row r lies at `home + r * stride` unless it is patched: an older version still reads that place,
 * so this version keeps the row in a slot of the log. 64 bytes are readable after every row. */
typedef struct qrt_row_map {
    const uint8_t *home, *log;
    size_t stride;
    const uint64_t *patched; /* A bit for each row. NULL if no row is patched. */
    const uint32_t *ranks; /* For each nonzero word of bits: how many rows are patched before it. */
    const uint32_t *slots; /* Each patched row's slot in the log, in the order of the rows. */
    /* A bit for each group of 2^filter_shift rows that has a patched one. Its size is in step with
     * the patched rows, so it stays in a cache where `patched` would not. */
    const uint64_t *filter;
    unsigned filter_shift;
} qrt_row_map;

static inline bool qrt_is_patched(const qrt_row_map *map, size_t row)
{
    return map->patched && map->patched[row / 64] >> row % 64 & 1;
}

/* Where a patched row's entry of `slots` is. */
static inline const uint32_t *qrt_slot_of(const qrt_row_map *map, size_t row)
{
    const uint64_t earlier = map->patched[row / 64] & (((uint64_t)1 << row % 64) - 1);
    return map->slots + map->ranks[row / 64] + __builtin_popcountll(earlier);
}

static inline const uint8_t *qrt_row_at(const qrt_row_map *map, size_t row)
{
    return qrt_is_patched(map, row) ? map->log + *qrt_slot_of(map, row) * map->stride
                                    : map->home + row * map->stride;
}

/* The first patched row of [row, end), or `end`. */
static inline size_t qrt_next_patched(const qrt_row_map *map, size_t row, size_t end)
{
    for (; map->patched && row < end; row = (row | 63) + 1) {
        const uint64_t later = map->patched[row / 64] >> row % 64;
        if (later) {
            row += (size_t)__builtin_ctzll(later);
            return row < end ? row : end;
        }
    }
    return end;
}

/* How many of the rows [row, end) lie one after another from qrt_row_at(row): at least one. */
static inline size_t qrt_run_length(const qrt_row_map *map, size_t row, size_t end)
{
    if (!qrt_is_patched(map, row))
        return qrt_next_patched(map, row, end) - row;
    const uint32_t *slots = qrt_slot_of(map, row);
    size_t length = 1;
    while (row + length < end && qrt_is_patched(map, row + length) &&
           slots[length] == slots[0] + length)
        length++;
    return length;
}

#endif
