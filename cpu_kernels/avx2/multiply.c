/* The AVX2 GEMM microkernel: up to six packed rows (MR) times a panel of 16 outputs (NR). */
#include "cpu_kernels/avx2/parts.h"

#define MAX_SUMS 12
/* A slice of a panel's depth stays in L1 while the row tiles pass over it. */
#define SLICE_BYTES ((size_t)16384)

typedef struct tile_job {
    const char *tile, *weights;
    size_t words, panel_bytes;
    int32_t *sums;
    size_t sums_stride;
    bool resume;       /* Add to the sums that are there. */
    uintptr_t ahead;   /* Weights to prefetch. They may lie past the end. */
    size_t ahead_step; /* Bytes that `ahead` advances for each chunk. */
} tile_job;

INLINE __m256i load_weights(const char *at, int vector, weight_format format)
{
    if (format == INT8_WEIGHTS)
        return _mm256_cvtepi8_epi16(load_128(at + 16 * vector));
    return load_256(at + 32 * vector);
}

INLINE void multiply_word(__m256i *sums, const char *x, const char *weights, size_t panel_bytes,
                          weight_format format, int rows, int panels)
{
    const bool floats = format == FLOAT_WEIGHTS;
    UNROLL
    for (int p = 0; p < panels; p++) {
        __m256i low = load_weights(weights + p * panel_bytes, 0, format);
        __m256i high = load_weights(weights + p * panel_bytes, 1, format);
        UNROLL
        for (int r = 0; r < rows; r++) {
            __m256i *pair = sums + 2 * (r * panels + p);
            const __m256i word = broadcast_32(x + r * VECTOR_BYTES);
            if (floats) {
                pair[0] = multiply_add(true, word, low, pair[0]);
                pair[1] = multiply_add(true, word, high, pair[1]);
                continue;
            }
            /* In assembly, because compilers reorder these into something slower, and spill. */
            __m256i first, second = word;
            __asm__ volatile("vpmaddwd %3, %4, %2\n\t"
                             "vpmaddwd %3, %5, %3\n\t"
                             "vpaddd %2, %0, %0\n\t"
                             "vpaddd %3, %1, %1"
                             : "+x"(pair[0]), "+x"(pair[1]), "=&x"(first), "+x"(second)
                             : "x"(low), "x"(high));
        }
    }
}

INLINE void multiply_tile(tile_job *job, weight_format format, int rows, int panels)
{
    const int vectors = 2 * panels;
    const size_t step = panel_step(format), panel_bytes = job->panel_bytes;
    const size_t stride = job->sums_stride, ahead_step = job->ahead_step;
    int32_t *const out = job->sums;
    __m256i sums[MAX_SUMS];
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = _mm256_setzero_si256();
    if (job->resume) {
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] = load_256(out + i / vectors * stride + i % vectors * 8);
    }
    const char *x = job->tile, *weights = job->weights;
    uintptr_t ahead = job->ahead;
    for (size_t left = job->words / CHUNK_WORDS; left; left--) {
        if (panels == 1) {
            __asm__("prefetcht1 (%0)\n\tprefetcht1 64(%0)" : : "r"(ahead));
            ahead += ahead_step;
        }
        UNROLL
        for (size_t i = 0; i < CHUNK_WORDS; i++)
            multiply_word(sums, x + 4 * i, weights + i * step, panel_bytes, format, rows, panels);
        x += CHUNK_BYTES;
        weights += CHUNK_WORDS * step;
    }
    job->ahead = ahead;
    _Pragma("GCC unroll 1") for (size_t left = job->words % CHUNK_WORDS; left; left--)
    {
        multiply_word(sums, x, weights, panel_bytes, format, rows, panels);
        x += 4;
        weights += step;
    }
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        store_256(out + i / vectors * stride + i % vectors * 8, sums[i]);
}

/* Multiplies whole tiles by the first 8 outputs of an int8 panel. Returns how many rows are
 * left. */
static size_t multiply_half_panel(tile_job *job, size_t rows, size_t tile_stride)
{
    const size_t step = panel_step(INT8_WEIGHTS), words = job->words, stride = job->sums_stride;
    for (; rows >= TILE_ROWS; rows -= TILE_ROWS) {
        int32_t *const out = job->sums;
        __m256i sums[TILE_ROWS];
        UNROLL
        for (size_t r = 0; r < TILE_ROWS; r++)
            sums[r] = job->resume ? load_256(out + r * stride) : _mm256_setzero_si256();
        for (size_t word = 0; word < words; word++) {
            const char *x = job->tile + word / CHUNK_WORDS * CHUNK_BYTES + word % CHUNK_WORDS * 4;
            const __m256i weights = load_weights(job->weights + word * step, 0, INT8_WEIGHTS);
            UNROLL
            for (size_t r = 0; r < TILE_ROWS; r++)
                sums[r] = multiply_add(false, broadcast_32(x + r * VECTOR_BYTES), weights, sums[r]);
        }
        UNROLL
        for (size_t r = 0; r < TILE_ROWS; r++)
            store_256(out + r * stride, sums[r]);
        job->tile += tile_stride;
        job->sums += TILE_ROWS * stride;
    }
    return rows;
}

INLINE void multiply_rows(tile_job *job, size_t rows, size_t tile_stride, weight_format format)
{
    for (; rows >= TILE_ROWS; rows -= TILE_ROWS) {
        multiply_tile(job, format, TILE_ROWS, 1);
        job->tile += tile_stride;
        job->sums += TILE_ROWS * job->sums_stride;
    }
    if (rows == 5)
        multiply_tile(job, format, 5, 1);
    else if (rows == 4)
        multiply_tile(job, format, 4, 1);
    else if (rows == 3)
        multiply_tile(job, format, 3, 1);
    else if (rows == 2)
        multiply_tile(job, format, 2, 1);
    else if (rows == 1)
        multiply_tile(job, format, 1, 1);
}

/* GEMV: One or two rows take several panels at once, for enough sums and enough loads in flight.
 * Returns how many panels it has done. */
INLINE size_t multiply_few_rows(const product *p, weight_format format)
{
    const size_t panel_bytes = p->words * panel_step(format), width = p->rows == 1 ? 4 : 2;
    size_t done = 0;
    for (; done + width <= p->panels; done += width) {
        tile_job job = {
            p->tiles,    p->weights + done * panel_bytes, p->words,
            panel_bytes, p->sums + done * PANEL,          .sums_stride = p->sums_stride};
        if (p->rows == 1)
            multiply_tile(&job, format, 1, 4);
        else
            multiply_tile(&job, format, 2, 2);
    }
    return done;
}

INLINE void multiply(const product *p, weight_format format)
{
    const size_t step = panel_step(format), slice = SLICE_BYTES / step;
    const size_t tiles = ceil_div(p->rows, TILE_ROWS);
    /* Each tile prefetches a part of the next slice. */
    const size_t ahead_step = min_size(ceil_div(CHUNK_WORDS * step, tiles), 128);
    const bool few = p->rows <= 2 && format != INT16_WEIGHTS && !p->first_word;
    size_t panel = few ? multiply_few_rows(p, format) : 0;
    for (; panel < p->panels; panel++)
        for (size_t word = p->first_word; word < p->words; word += slice) {
            tile_job job = {.tile = p->tiles + word / CHUNK_WORDS * CHUNK_BYTES,
                            .weights = p->weights + (panel * p->words + word) * step,
                            .words = min_size(slice, p->words - word),
                            .sums = p->sums + panel * PANEL,
                            .sums_stride = p->sums_stride,
                            .resume = word > 0,
                            .ahead_step = ahead_step};
            job.ahead = (uintptr_t)job.weights + job.words * step;
            size_t rows = p->rows;
            if (format == INT8_WEIGHTS && p->ends_in_half && panel + 1 == p->panels)
                rows = multiply_half_panel(&job, rows, tile_bytes(p->words));
            multiply_rows(&job, rows, tile_bytes(p->words), format);
        }
}

void qrt_dense_multiply(const product *p)
{
    if (p->format == FLOAT_WEIGHTS)
        multiply(p, FLOAT_WEIGHTS);
    else if (p->format == INT16_WEIGHTS)
        multiply(p, INT16_WEIGHTS);
    else
        multiply(p, INT8_WEIGHTS);
}
