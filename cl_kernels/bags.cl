/* Embedding bags, for every feature of one table type. A slice is the columns of a row that one
 * load reads. A work-item pools one slice of one bag, so neighbours' loads coalesce, and each keeps
 * several rows in flight.
 *
 * TYPE and BITS give the table type, HALF_PARAMS its scales, MAXIMUM the pooling, and INDIRECT
 * whether any table has a mapping or spans buffers. PATCHED and KEYED say whether any has patched
 * rows or keys. IN_FLIGHT and BAG_GROUP are tuned. */

#define CHUNK_ROWS 32
#define BLOCK_ROWS 1024
#define CODED (BITS <= 8)
#define WORDS (QRT_SLICE_BYTES(BITS) / 4)
#define PER_WORD (32 / BITS)
#define COLUMNS (WORDS * PER_WORD)
#undef GROUP_SIZE
#define GROUP_SIZE BAG_GROUP

#include "../cpu_kernels/key_buckets.h"
#include "table_rows.cl"

/* The row of a key, or UINT_MAX if the key is unknown. */
INLINE uint find_key(__global const qrt_cl_feature *f, ulong key, BUFFERS(any_bytes))
{
    uint at = qrt_first_bucket(key, f->seed, f->bucket_count), found = 0;
    LOOP for (uint step = 0; step < f->bucket_count; step++)
    {
        __global const qrt_key_bucket *bucket =
            (__global const qrt_key_bucket *)row_at(f->index, at, sizeof *bucket, BUFFERS());
        UNROLL for (int i = 0; i < QRT_BUCKET_KEYS; i++) found |=
            bucket->keys[i] == key ? bucket->rows[i] : 0;
        if (found || !bucket->passed)
            break;
        at = qrt_next_bucket(at, f->bucket_count);
    }
    return found - 1;
}

typedef struct slice {
    uint words[WORDS];
    uint2 params;
} slice;

INLINE slice load_slice(__global const uchar *row, uint codes_at, uint params_at)
{
    slice s;
#if WORDS == 4
    vstore4(*(__global const uint4 *)(row + codes_at), 0, s.words);
#elif WORDS == 2
    vstore2(*(__global const uint2 *)(row + codes_at), 0, s.words);
#else
    s.words[0] = *(__global const uint *)(row + codes_at);
#endif
    s.params = (uint2)(0);
    if (CODED && HALF_PARAMS)
        s.params.x = *(__global const uint *)(row + params_at);
    else if (CODED)
        s.params = *(__global const uint2 *)(row + params_at);
    return s;
}

/* One column as a float. A code is masked in place into the mantissa of a power of two, `lead`,
 * which is then subtracted. That needs no integer conversion. */
INLINE float value_at(const slice *s, int column)
{
    const int at = column % PER_WORD * BITS;
    const uint word = s->words[column / PER_WORD];
#if TYPE == F32
    return as_float(word);
#elif TYPE == F16
    return from_half(word >> at);
#elif TYPE == BF16
    return as_float(word >> at << 16);
#else
    const uint lead = (uint)(150 - at % 16) << 23, mask = ((1u << BITS) - 1) << at % 16;
    return as_float((word >> at / 16 * 16 & mask) | lead) - as_float(lead);
#endif
}

/* The weighted scale and bias. */
INLINE float2 params_of(const slice *s, float weight)
{
    if (!CODED)
        return (float2)(weight, 0.0f);
    if (HALF_PARAMS)
        return weight * (float2)(from_half(s->params.x), from_half(s->params.x >> 16));
    return weight * as_float2(s->params);
}

#define STORE(type, convert)                                                                       \
    UNROLL for (int j = 0; j < COLUMNS; j += 4)                                                    \
    {                                                                                              \
        __global type *to = (__global type *)(out + call.out_at) + at + j;                         \
        const type##4 four =                                                                       \
            (type##4)(convert(v[j]), convert(v[j + 1]), convert(v[j + 2]), convert(v[j + 3]));     \
        if (j + 4 <= count && (call.out_at / sizeof(type) + at) % 4 == 0) {                        \
            *(__global type##4 *)to = four;                                                        \
            continue;                                                                              \
        }                                                                                          \
        if (j < count)                                                                             \
            to[0] = four.x;                                                                        \
        if (j + 1 < count)                                                                         \
            to[1] = four.y;                                                                        \
        if (j + 2 < count)                                                                         \
            to[2] = four.z;                                                                        \
        if (j + 3 < count)                                                                         \
            to[3] = four.w;                                                                        \
    }

#define TO_CODE(value)                                                                             \
    (uchar) narrow_code(zero_if_nan((value)*call.out_inverse_scale), call.out_zero_point, 0, 255)

/* Stores the first `count` columns at element `at`, four at a time where that is aligned. */
INLINE void store_columns(const qrt_cl_bag_call call, __global uchar *out, ulong at, const float *v,
                          int count)
{
    if (call.out_type == F32) {
        STORE(float, (float))
    } else if (call.out_type == F16) {
        STORE(ushort, to_half)
    } else if (call.out_type == BF16) {
        STORE(ushort, to_bfloat)
    } else {
        STORE(uchar, TO_CODE)
    }
}

INLINE uint bag_start(const qrt_cl_bag_call call, bytes offsets, uint bag)
{
    if (!call.offset_count)
        return bag * call.fixed_length;
    if (bag >= call.offset_count)
        return call.index_count;
    return load_position((__global const uint *)(offsets + call.offsets_at), call.wide_offsets,
                         bag);
}

/* The last feature whose first slice is not past `slice`. */
INLINE uint feature_of(__global const qrt_cl_feature *features, uint count, uint slice)
{
    uint low = 0;
    for (uint left = count; left > 1; left -= left / 2)
        low += features[low + left / 2].first_slice <= slice ? left / 2 : 0;
    return low;
}

KERNEL pool_bags(const qrt_cl_bag_call call, __global const qrt_cl_feature *restrict features,
                 bytes indices, bytes offsets, bytes weights, __global uchar *restrict out,
                 __global uint *records, BUFFERS(bytes))
{
    /* The sums of a long bag's finished blocks. Few bags need them, so they take no registers. */
    __local float blocks[MAXIMUM ? 1 : COLUMNS][GROUP_SIZE];
    const uint item = (uint)get_global_id(0), me = (uint)get_local_id(0);
    if (item >= call.samples * call.slices)
        return;
    features += call.first_feature;
    records += call.first_record;
    __global const qrt_cl_feature *feature =
        features + feature_of(features, call.features, item / call.samples);
    const qrt_cl_feature f = *feature;
    const uint nth = item - f.first_slice * call.samples, part = nth % f.slices;
    const uint sample = call.first_sample + nth / f.slices, bag = f.position * call.batch + sample;
    const uint begin = bag_start(call, offsets, bag), end = bag_start(call, offsets, bag + 1);
    if (begin > end || end > call.index_count || (bag == 0 && begin != 0)) {
        atomic_or(records, 1);
        return;
    }

    float sums[COLUMNS], biases = 0.0f;
    UNROLL for (int j = 0; j < COLUMNS; j++) sums[j] = 0.0f;
    uint counted = 0, outside = 0;
    bool found_row = false, bad_weight = false;

    for (uint first = begin; first < end; first += IN_FLIGHT) {
        uint rows[IN_FLIGHT]; /* UINT_MAX where the position adds nothing. */
        float row_weights[IN_FLIGHT];
        UNROLL for (uint k = 0; k < IN_FLIGHT; k++)
        {
            const uint position = min(first + k, end - 1);
            rows[k] = load_position((__global const uint *)(indices + call.indices_at),
                                    call.wide_indices, position);
            if (KEYED && f.bucket_count) {
                bytes keys = indices + call.indices_at;
                const long key = call.wide_indices ? ((__global const long *)keys)[position]
                                                   : ((__global const int *)keys)[position];
                const bool pads = key >= 0 && (ulong)key == feature->padding_key;
                rows[k] = pads ? UINT_MAX : find_key(feature, (ulong)key, BUFFERS());
                if (!pads && rows[k] == UINT_MAX) {
                    outside += first + k < end;
                    rows[k] = feature->default_row;
                }
            }
            row_weights[k] = call.is_weighted
                                 ? ((__global const float *)(weights + call.weights_at))[position]
                                 : 1.0f;
        }
        slice slices[IN_FLIGHT];
        UNROLL for (uint k = 0; k < IN_FLIGHT; k++)
        {
            const bool present = first + k < end, inside = rows[k] < f.index_count;
            const bool counts = present && inside && rows[k] != f.padding;
            outside += KEYED && f.bucket_count ? 0 : present && !inside;
            counted += counts;
            if (!counts)
                rows[k] = UINT_MAX;
            else if (INDIRECT && f.is_mapped)
                rows[k] = *(__global const uint *)place_at(f.index.home, rows[k], 4, BUFFERS());
            /* Row 0 always exists, and loading it keeps the loads free of branches. */
            slices[k] =
                load_slice(row_at(f.rows, rows[k] == UINT_MAX ? 0 : rows[k], f.stride, BUFFERS()),
                           part * QRT_SLICE_BYTES(BITS), f.params_at);
        }
        UNROLL for (uint k = 0; k < IN_FLIGHT; k++)
        {
            if (rows[k] == UINT_MAX)
                continue;
            bad_weight |= !isfinite(row_weights[k]);
            const float2 params = params_of(&slices[k], row_weights[k]);
            biases += params.y;
            UNROLL for (int j = 0; j < COLUMNS; j++)
            {
                const float sum = fma(params.x, value_at(&slices[k], j), MAXIMUM ? 0.0f : sums[j]);
                const float alone = sum + (0.0f + params.y);
                sums[j] = !MAXIMUM ? sum : !found_row || alone > sums[j] ? alone : sums[j];
            }
            found_row = true;
        }

        const uint done = first + IN_FLIGHT - begin;
        const bool last = first + IN_FLIGHT >= end;
        /* Offsets that go back and forth could make every other bag span all the indices. */
        if (done % BLOCK_ROWS == 0 && atomic_or(records, 0))
            return;
        if (!MAXIMUM && (last || done % CHUNK_ROWS == 0)) {
            UNROLL for (int j = 0; j < COLUMNS; j++) sums[j] += biases;
            biases = 0.0f;
        }
        if (!MAXIMUM && done > BLOCK_ROWS && (last || done % BLOCK_ROWS == 0)) {
            UNROLL for (int j = 0; j < COLUMNS; j++) sums[j] += blocks[j][me];
        }
        if (!MAXIMUM && !last && done % BLOCK_ROWS == 0) {
            UNROLL for (int j = 0; j < COLUMNS; j++)
            {
                blocks[j][me] = sums[j];
                sums[j] = 0.0f;
            }
        }
    }

    /* These fields are loaded only now, since keeping them through the loop spills on Iris Xe. */
    if (part == 0 && (bad_weight || (outside && !feature->skip_record)))
        atomic_or(records, 1);
    else if (part == 0 && outside)
        atomic_add(records + feature->skip_record, outside);
    if (call.is_mean && counted) {
        const float mean_scale = DIVIDE(1.0f, (float)counted);
        UNROLL for (int j = 0; j < COLUMNS; j++) sums[j] *= mean_scale;
    }
    store_columns(call, out, sample * call.out_stride + feature->column + part * COLUMNS, sums,
                  (int)(feature->dim - part * COLUMNS));
}
