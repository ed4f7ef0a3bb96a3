/* The parts of the embedding bag kernel.
 *
 * A position is an entry of the indices. A tile of up to 1,024 positions is checked and resolved to
 * row addresses. A sweep then pools those rows over as many columns as fit in registers, and a
 * panel is the columns that one pass over the indices covers. */
#ifndef QRT_CPU_KERNELS_VECTOR_BAGS_PARTS_H
#define QRT_CPU_KERNELS_VECTOR_BAGS_PARTS_H

#include "cpu_kernels/vector/vectors.h"

/* Rows are prefetched this many positions ahead, across bags. */
#define AHEAD 48
#define RESOLVED_AHEAD 64
#define OUTPUT_AHEAD 8
#define CACHED_TABLE_BYTES ((size_t)4 << 20)

/* A sweep keeps up to this many vectors of columns in registers. */
#define MAX_VECTORS 12

/* A position that adds nothing points to the table's row of zeros. */
typedef struct qrt_tile {
    const uint8_t *rows[QRT_BLOCK_ROWS + RESOLVED_AHEAD + 8];
    float weights[QRT_BLOCK_ROWS + 8];
    float least_weight, greatest_weight; /* Magnitudes of the nonzero weights. */
    bool has_gaps;                       /* Only then is `uncounted` filled in. */
    bool uncounted[QRT_BLOCK_ROWS];
} qrt_tile;

static inline const uint8_t *qrt_zero_row(const qrt_bag_table *table)
{
    return table->zero_row;
}

typedef struct qrt_span {
    size_t bags;  /* 0 if the first bag is longer than a block, or its end is bad. */
    int64_t end;  /* The end of the last bag taken, or else of that first one. */
    bool singles; /* Every bag has one row. */
} qrt_span;

/* Takes up to `most` bags from `bag` on while they fit in a tile, and writes where they end in it.
 * The first starts at the checked position `begin`. */
qrt_span qrt_take_bags(const qrt_bag_batch *batch, int64_t bag, size_t most, int64_t begin,
                       uint32_t *ends);

/* Checks and resolves `count` positions, and resolves `ahead` more for prefetching alone. */
qrt_bag_outcome qrt_resolve_tile(const qrt_bag_table *table, const qrt_bag_batch *batch,
                                 int64_t first, size_t count, size_t ahead, qrt_tile *tile);

/* Consecutive bags, for the sweeps over their columns.
 *
 * Narrow rows are pooled directly. Wide ones are staged first, a chunk of rows at a time: their
 * scales and biases are read once, and their prefetches are listed row by row for the sweeps to
 * share. Fetching a row's lines together, at an even pace, is what keeps the memory busy. */
typedef struct qrt_bag_run {
    const uint8_t *const *rows;
    const float *factors;     /* Weights times the gain, and times the row's scale once staged. */
    size_t begin;             /* `begin` and `ends` index `rows` and `factors`. */
    const uint32_t *ends;     /* NULL if each bag has one row, in runs that are not staged. */
    const float *mean_scales; /* 1 / count for each bag of a mean, or NULL. */
    size_t bag_count;
    float *out;
    size_t out_stride;
    size_t params_at;

    /* Staged runs only. A bag longer than a chunk takes several. */
    const float *biases;                      /* The sum of each bag's weighted row biases. */
    const uint8_t *const *prefetch_addresses; /* The addresses still to prefetch. */
    float *carry; /* The sums between chunks, in the sweeps' own form. */
    bool resumes, finishes;
} qrt_bag_run;

typedef struct qrt_bag_sweep qrt_bag_sweep;
typedef void (*qrt_sweep_kernel)(qrt_bag_run *run, const qrt_bag_sweep *sweep);

/* Sweeps take whole groups of vectors. So that none overshoots, the last may overlap another. */
struct qrt_bag_sweep {
    qrt_sweep_kernel kernel;
    size_t codes_at;    /* Byte offset of its first column in a row. */
    size_t column;      /* Its first column in `out` and `carry`. */
    size_t last_column; /* Where its last group starts, counted from `column`. */
};

INLINE size_t group_columns(qrt_elem type, size_t lanes)
{
    return type == QRT_U8 ? lanes : 16;
}

/* Sweeps that read codes as denormals skip their conversion. Weights carry this gain, which brings
 * the products back to normal numbers. */
#define QRT_DENORMAL_GAIN 0x1p96f

/* The sweeps of one vector width. */
typedef struct qrt_sweep_set {
    qrt_sweep_kernel (*find)(const qrt_bag_table *table, size_t vectors, bool staged,
                             bool denormal);
    size_t lanes;
    unsigned denormal_types; /* A bit for each dtype that may be read as denormals. */
} qrt_sweep_set;

extern const qrt_sweep_set qrt_sweeps_256, qrt_sweeps_256_zen;

qrt_bag_outcome qrt_pool_bags(const qrt_bag_args *args, const qrt_sweep_set *sweeps);

/* How many addresses a staged sweep prefetches for each row that it pools. */
INLINE size_t prefetches_per_row(qrt_elem type, size_t columns)
{
    return (columns / 8 * qrt_elem_bits(type) + 8 + 63) / 64;
}

static inline bool is_cached(const qrt_bag_table *table)
{
    return table->row_count * table->stride <= CACHED_TABLE_BYTES;
}

/* Rows that are each a whole bag, or that join a maximum. */
typedef struct qrt_row_list {
    const uint8_t *const *rows;
    size_t count;
    const float *weights; /* Or NULL. */
    size_t first_column, columns;
    float *out;
    size_t out_stride;
} qrt_row_list;

void qrt_decode_rows(const qrt_bag_table *table, const qrt_row_list *list);

/* Max pooling of the listed rows into the one output row. The row of zeros is skipped. */
void qrt_raise_to_rows(const qrt_bag_table *table, const qrt_row_list *list);

/* Converts pooled rows to the batch's output type. `from` is readable to a multiple of 32. */
void qrt_emit_rows(const qrt_bag_batch *batch, const float *from, size_t from_stride, char *to,
                   size_t to_stride, size_t rows, size_t columns);

INLINE bool is_quantized_table(qrt_elem type)
{
    return qrt_elem_bits(type) <= 8;
}

/* (scale, bias) in each pair of lanes. */
INLINE __m256 load_params(const uint8_t *at, bool half)
{
    if (!half)
        return _mm256_castsi256_ps(broadcast_64(at));
    __m256i halves = broadcast_32(at);
    OPAQUE_VECTOR(halves);
    return _mm256_cvtph_ps(_mm256_castsi256_si128(halves));
}

/* In a table group, one feature's output rows lie too far apart for the hardware prefetcher. */
INLINE void prefetch_output(const float *out, size_t stride, size_t columns)
{
    const uintptr_t later = (uintptr_t)out + OUTPUT_AHEAD * stride * sizeof *out;
    for (size_t at = 0; at < min_size(columns * sizeof *out, 512); at += 64)
        PREFETCH_TO_L1(later + at, 0);
}

/* Prefetches from both ends inwards. In order, it would start the hardware prefetcher on the rows
 * that follow. */
INLINE void prefetch_bytes(const uint8_t *from, size_t count)
{
    for (size_t at = 0; at == 0 || 2 * at < count + 63; at += 64) {
        __builtin_prefetch(from + count - 1 - at);
        __builtin_prefetch(from + at);
    }
}

#endif
