/* int8 GEMM of up to 64 pixels by bundled weights, which bundled_weights.h explains. Staging
 * transposes a slice of the input so that pixels fill the lanes. bundle_sums.h defines the int16
 * halves of an accumulator. */
#include "cpu_kernels/avx2/bundled_weights.h"

#define LANES ((size_t)16)
#define MAX_VECTORS ((size_t)4)
#define STRIP ((size_t)512)
#define STAGED_BYTES (SLICE_PAIRS * SIGN_FORMS * MAX_VECTORS * VECTOR_BYTES)

/* Below these, transposing the inputs and the sums costs more than the products save. */
#define MIN_OUTPUTS 32
#define MIN_DEPTH 32

/* With just two vectors of pixels, the microkernel stalls on its loads. */
#define NARROW_PENALTY 1.15

bool qrt_dense_suits_bundles(const qrt_dense_args *a)
{
    return a->weight_type == QRT_I8 && a->pixels > LANES && a->outputs >= MIN_OUTPUTS &&
           depth_of(a) >= MIN_DEPTH;
}

/* Large weights leave bundles part empty, and a last vector may have unused lanes. Both add
 * cost. */
double qrt_dense_bundles_cost(const qrt_dense_args *a)
{
    const double weights = (double)(a->groups * a->outputs * depth_of(a));
    const double bundles = 2 * (double)a->total / weights / USUAL_LOAD;
    const double instructions = bundles > 1.0 / MIN_SIZE   ? 2 * (MIN_SIZE + 1) * bundles
                                : bundles > 1.0 / MAX_SIZE ? 2 + 2 * bundles
                                                           : 2 + 2.0 / MAX_SIZE;
    const size_t vectors = ceil_div(a->pixels, LANES);
    const double lanes = (double)(vectors * LANES) * (vectors == 2 ? NARROW_PENALTY : 1);
    return instructions * lanes / (double)a->pixels;
}

/* Bytes between im2col rows. An odd number of cache lines avoids set conflicts. */
static size_t row_bytes(const qrt_dense_args *a)
{
    return round_up_to_cache_line(depth_of(a) + VECTOR_BYTES) | 64;
}

static void gather(const qrt_dense_args *a, row_block *b)
{
    qrt_dense_gather_plain(a, b->group, b->first, b->rows, b->tiles, row_bytes(a));
}

/* Transposes 16 bytes of each of 16 rows into eight vectors, each with one pair of every row. */
INLINE void transpose_pairs(const char *rows, size_t pitch, __m256i pairs[8])
{
    __m256i a[8], b[8];
    UNROLL
    for (size_t r = 0; r < 8; r++)
        a[r] = _mm256_set_m128i(load_128(rows + (r + 8) * pitch), load_128(rows + r * pitch));
    UNROLL
    for (size_t r = 0; r < 4; r++) {
        b[r] = _mm256_unpacklo_epi16(a[2 * r], a[2 * r + 1]);
        b[r + 4] = _mm256_unpackhi_epi16(a[2 * r], a[2 * r + 1]);
    }
    transpose_within_halves(b, pairs);
    transpose_within_halves(b + 4, pairs + 4);
}

/* Writes [pair][form][MAX_VECTORS]. Rows that fill up the last vector hold anything, as do pairs
 * past the depth: the first give sums that are not used, and the second are never read. */
static void stage_slice(const qrt_dense_args *a, const row_block *b, size_t slice)
{
    const size_t pitch = row_bytes(a), first = slice * 2 * SLICE_PAIRS;
    const size_t bytes = min_size(depth_of(a) - first, 2 * SLICE_PAIRS);
    const int to_signed = a->in_type == QRT_U8 ? 0x8080 : 0;
    const __m256i flips[SIGN_FORMS] = {
        _mm256_set1_epi16((short)to_signed), _mm256_set1_epi16((short)(to_signed ^ 0x00FF)),
        _mm256_set1_epi16((short)(to_signed ^ 0xFF00)), _mm256_set1_epi16((short)~to_signed)};
    for (size_t v = 0, vectors = ceil_div(b->rows, LANES); v < vectors; v++) {
        __m256i *to = (__m256i *)b->spare + v;
        const char *rows = b->tiles + v * LANES * pitch + first;
        for (size_t at = 0; at < bytes; at += 16, to += 8 * SIGN_FORMS * MAX_VECTORS) {
            __m256i pairs[8];
            transpose_pairs(rows + at, pitch, pairs);
            UNROLL
            for (size_t p = 0; p < 8; p++) {
                UNROLL
                for (size_t form = 0; form < SIGN_FORMS; form++)
                    to[(p * SIGN_FORMS + form) * MAX_VECTORS] =
                        _mm256_xor_si256(pairs[p], flips[form]);
            }
        }
    }
}

INLINE void sum_bundle(const uint8_t *bundle, const __m256i *staged, __m256i *sums, size_t size,
                       size_t vectors)
{
    UNROLL
    for (size_t i = 0; i < size; i++) {
        const __m256i *x = staged + bundle[2 * size + i] * MAX_VECTORS;
        const void *const inputs[MAX_VECTORS] = {x, x + 1, x + 2, x + 3};
        add_products(broadcast_16(bundle + 2 * i), inputs, sums, vectors, i == 0);
    }
}

typedef struct batch_job {
    const uint8_t *records;
    const __m256i *staged;
    __m256i *halves; /* [output][vector][low, high] */
    size_t outputs, vectors;
    bool resume; /* Go on from the halves that are there. */
} batch_job;

INLINE const uint8_t *multiply_records(const batch_job *job, const uint8_t *at, size_t records,
                                       size_t size, size_t vectors)
{
    const __m256i *const staged = job->staged;
    __m256i *const all_halves = job->halves;
    const bool resume = job->resume;
    for (; records; records--) {
        __m256i *halves = all_halves + 2 * vectors * at[0];
        __m256i running[2 * MAX_VECTORS], sums[MAX_VECTORS];
        clear_halves(running, vectors);
        if (resume) {
            UNROLL
            for (size_t i = 0; i < 2 * vectors; i++)
                running[i] = halves[i];
        }
        UNROLL
        for (size_t line = 0; line < 3; line++)
            prefetch_ahead(at + 64 * line);
        size_t bundles = at[1];
        at += 2;
        do {
            sum_bundle(at, staged, sums, size, vectors);
            carry_bundle(sums, running, vectors);
            at += 3 * size;
        } while (--bundles);
        UNROLL
        for (size_t i = 0; i < 2 * vectors; i++)
            halves[i] = running[i];
    }
    return at;
}

INLINE void multiply_vectors(const batch_job *job, size_t vectors)
{
    const uint8_t *at = job->records + SIZES;
    UNROLL
    for (size_t i = 0; i < SIZES; i++)
        at = multiply_records(job, at, job->records[i], MAX_SIZE - i, vectors);
}

static __attribute__((noinline)) void multiply_batch(const batch_job *job)
{
    if (job->vectors == 4)
        multiply_vectors(job, 4);
    else if (job->vectors == 3)
        multiply_vectors(job, 3);
    else if (job->vectors == 2)
        multiply_vectors(job, 2);
    else
        multiply_vectors(job, 1);
}

/* Four outputs of one vector, as int32: `out[i]` holds pixels i and i + 8. */
INLINE void widen_outputs(const __m256i *halves, size_t step, __m256i out[8])
{
    __m256i early[4], late[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        widen_halves(halves + i * step, &early[i], &late[i]);
    transpose_within_halves(early, out);
    transpose_within_halves(late, out + 4);
}

/* sums[pixel][BATCH] = the halves + before[pixel * before_step]. */
static void widen_batch(const batch_job *job, const __m256i *before, size_t before_step,
                        __m256i *sums)
{
    const size_t step = 2 * job->vectors, eights = ceil_div(job->outputs, 8);
    const __m256i *halves = job->halves, *const end = halves + step;
    for (; halves < end; halves += 2, before += LANES * before_step, sums += LANES * BATCH / 8)
        for (size_t c = 0; c < eights; c++) {
            __m256i left[8], right[8];
            widen_outputs(halves + 8 * c * step, step, left);
            widen_outputs(halves + (8 * c + 4) * step, step, right);
            UNROLL
            for (size_t p = 0; p < LANES; p++) {
                const __m256i pixel =
                    p < 8 ? _mm256_inserti128_si256(left[p], _mm256_castsi256_si128(right[p]), 1)
                          : _mm256_permute2x128_si256(left[p - 8], right[p - 8], 0x31);
                sums[p * BATCH / 8 + c] = _mm256_add_epi32(pixel, before[p * before_step + c]);
            }
        }
}

/* The compensation for each output: for the zero point, and for reading complements (-x - 1). */
static void find_corrections(const qrt_dense_args *a, size_t group, size_t column,
                             __m256i out[BATCH / 8])
{
    const size_t batch = group * batches_of(a) + column / BATCH;
    const int32_t *totals = a->weight_totals + group * a->outputs + column;
    const batch_sums *sums = (const batch_sums *)((const char *)a->weights + batch_sums_at(batch));
    const __m256i shift = _mm256_set1_epi32(128 - unsigned_zero_point(a));
    for (size_t i = 0; i < BATCH / 8; i++)
        out[i] = _mm256_add_epi32(_mm256_mullo_epi32(load_256(totals + 8 * i), shift),
                                  load_256(sums->negative_magnitudes + 8 * i));
}

/* Vectors that hold a strip's int16 accumulators, or its int32 sums, for each 16 pixels. */
static size_t strip_vectors(const qrt_dense_args *a)
{
    return 2 * min_size(STRIP, batches_of(a) * BATCH);
}

static void compute(const qrt_dense_args *a, const row_block *b, size_t column, size_t columns)
{
    const char *packed = a->weights;
    const size_t slices = slices_of(a), batches = batches_of(a);
    const size_t span = ((const bundle_header *)packed)->span_slices;
    const size_t *offsets =
        (const size_t *)(packed + offsets_at(a)) + b->group * slices * batches + column / BATCH;
    batch_job job = {.staged = b->spare, .vectors = ceil_div(b->rows, LANES)};
    __m256i *const halves = b->sums, *const all_sums = halves + job.vectors * strip_vectors(a);
    for (size_t slice = 0; slice < slices; slice++, offsets += batches) {
        const bool last = slice + 1 == slices, widens = last || (slice + 1) % span == 0;
        job.resume = slice % span;
        stage_slice(a, b, slice);
        for (size_t at = 0; at < columns; at += BATCH) {
            /* What need not outlast the batch stays in one place, and so in the cache. */
            job.halves = halves + (slices > 1 ? 2 * job.vectors * at : 0);
            __m256i *sums = all_sums + (slices > span ? 2 * job.vectors * at : 0);
            job.records = (const uint8_t *)packed + offsets[at / BATCH];
            job.outputs = min_size(BATCH, columns - at);
            multiply_batch(&job);
            if (widens && slice < span) {
                __m256i corrections[BATCH / 8];
                find_corrections(a, b->group, column + at, corrections);
                widen_batch(&job, corrections, 0, sums);
            } else if (widens) {
                widen_batch(&job, sums, BATCH / 8, sums);
            }
            if (last)
                a->microkernels->finish(
                    a, &(qrt_sum_block){.sums = (const int32_t *)sums,
                                        .pixel_stride = BATCH,
                                        .first_pixel = b->first,
                                        .height = 1,
                                        .width = b->rows,
                                        .column = b->group * a->outputs + column + at,
                                        .columns = job.outputs});
        }
    }
}

static scheme scheme_of(const qrt_dense_args *a)
{
    return (scheme){.rows = a->pixels,
                    .most_rows = MAX_VECTORS * LANES,
                    .grain = LANES,
                    .strip = STRIP,
                    .tile_bytes = LANES * row_bytes(a),
                    .sum_bytes = 2 * strip_vectors(a) * VECTOR_BYTES,
                    .spare_bytes = STAGED_BYTES,
                    .gather = gather,
                    .compute = compute};
}

const blocked_method qrt_dense_bundles = {
    {qrt_dense_bundle_bytes, qrt_dense_bundle_pack, qrt_dense_plan_blocks, qrt_dense_run_block},
    scheme_of};
