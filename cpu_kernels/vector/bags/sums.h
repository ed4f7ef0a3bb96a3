/* Sums the bags of a tile: plans the sweeps over a panel of columns, and feeds them runs. */
#ifndef QRT_CPU_KERNELS_VECTOR_BAGS_SUMS_H
#define QRT_CPU_KERNELS_VECTOR_BAGS_SUMS_H

#include "cpu_kernels/vector/bags/parts.h"

/* Wider tables are pooled one panel at a time, so that the buffers fit on the stack. */
#define PANEL_COLUMNS 1152
#define MAX_SWEEPS (PANEL_COLUMNS / 8 / MAX_VECTORS)
/* A float32 panel's cache lines, one more for each sweep, and room to round up to a vector. */
#define MAX_PREFETCHES (PANEL_COLUMNS / 16 + MAX_SWEEPS + 4)

typedef struct qrt_summer {
    const qrt_bag_table *table;
    size_t first_column, columns;
    const qrt_sweep_set *set;

    /* Planned for the current tile. `sweep_count` starts at 0 for each panel. */
    size_t sweep_count, prefetch_count;
    size_t gain_count; /* Without weights, so many of the tile's hold the gain already. */
    bool staged, denormal;
    qrt_bag_sweep sweeps[MAX_SWEEPS];
    uint64_t prefetch_offsets[MAX_PREFETCHES];

    float scales[QRT_BLOCK_ROWS], biases[QRT_CHUNK_ROWS];
    const uint8_t *prefetch_addresses[QRT_CHUNK_ROWS * MAX_PREFETCHES];
    _Alignas(64) float carry[PANEL_COLUMNS];
} qrt_summer;

/* Whether the sweeps would store past the panel's last column. */
static inline bool qrt_sums_overshoot(const qrt_summer *s)
{
    return s->columns < group_columns(s->table->type, s->set->lanes) ||
           s->columns * qrt_elem_bits(s->table->type) % 8;
}

/* Readies the sweeps and the tile's `count` weights. Returns false if the scaled sums could
 * overflow. */
bool qrt_plan_sums(qrt_summer *summer, qrt_tile *tile, size_t count, bool weighted);

/* Bags that start at position `at` of a tile. Each is summed, and for a mean then scaled. */
typedef struct qrt_bag_list {
    size_t at, count;
    const uint32_t *ends;     /* Positions in the tile. */
    const float *mean_scales; /* 1 / count for each bag of a mean, or NULL. */
    float *out;
    size_t out_stride;
    bool singles; /* Every bag has one row. */
} qrt_bag_list;

void qrt_sum_bags(qrt_summer *summer, const qrt_tile *tile, const qrt_bag_list *bags);

#endif
