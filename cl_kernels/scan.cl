/* Scores a table's rows against queries. docs/search.md has the formulas.
 *
 * A work-group copies its rows to local memory with neighbouring loads, and each work-item then
 * sums one row for QUERIES queries. TYPE, BITS, INDIRECT and PATCHED are as in bags.cl. */
#include "dot_bytes.cl"
#include "hits.h"
#include "scan_layout.h"
#include "table_rows.cl"

#define CODED (BITS <= 8)
#define PLACES ((CODED ? 8 : 32) / BITS)
#define MIDDLE (1 << (CODED ? BITS - 1 : 0))
#define SLICE_WORDS (QRT_SLICE_BYTES(BITS) / 4)
#define CHUNK_WORDS (QRT_SCAN_CHUNK / 4)
#define SLICES (CHUNK_WORDS / SLICE_WORDS)
#define PITCH (CHUNK_WORDS + 1) /* Odd, so that neighbouring rows lie in different banks. */
#define NO_ROW 0xFFFFFFFFu
#define PARTS (GROUP_SIZE < 16 ? GROUP_SIZE : 16)

#define TABLE_PARAMETERS qrt_cl_rows rows, qrt_cl_rows ids, BUFFERS(bytes)

/* Gives the sum or the maximum of what the work-items hold. */
INLINE uint join_items(uint value, bool takes_maximum, __local uint *values)
{
    const uint item = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    values[item] = value;
    for (uint gap = GROUP_SIZE / 2; gap; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < gap)
            values[item] = takes_maximum ? max(values[item], values[item + gap])
                                         : values[item] + values[item + gap];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return values[0];
}

/* One work-group for each query. */
KERNEL code_queries(qrt_cl_scan_call call, bytes queries, __global uchar *restrict scratch)
{
    const uint item = get_local_id(0);
    const ulong query = get_group_id(0);
    __global const float *x = (__global const float *)(queries + call.input_at) + query * call.dim;
    __global uint *coded = (__global uint *)scratch + query * call.coded_words;
#if CODED
    __local uint values[GROUP_SIZE];
    uint most = as_uint(0x1p-100f), sum = 0;
    for (uint j = item; j < call.dim; j += GROUP_SIZE)
        most = max(most, as_uint(x[j]) & ~QRT_SIGN_BIT);
    most = join_items(most, true, values);
    const bool is_finite = most < QRT_INFINITY_BITS;
    const float inverse = DIVIDE((float)(127 * call.fineness), as_float(most));
    for (uint i = item; i < (call.coded_words - QRT_QUERY_HEADER_WORDS) / 2; i += GROUP_SIZE) {
        uint2 digits = 0;
        for (uint byte = 0; byte < 4; byte++) {
            const uint j = (i / PLACES * 4 + byte) * PLACES + i % PLACES;
            const int value = is_finite && j < call.dim ? (int)rint(x[j] * inverse) : 0;
            digits |= (uint2)((value + 128) >> 8 & 255, value & 255) << 8 * byte;
            sum += value;
        }
        vstore2(digits, i, coded + QRT_QUERY_HEADER_WORDS);
    }
    sum = join_items(sum, false, values);
    const float step = is_finite ? DIVIDE(as_float(most), 127.0f) : NAN;
    const float unit = DIVIDE(1.0f, (float)call.fineness);
    if (!item)
        vstore4((uint4)(as_uint3((float3)(step, unit, (float)as_int(sum) * unit)), MIDDLE * sum), 0,
                coded);
#else
    for (uint j = item; j < call.coded_words - QRT_QUERY_HEADER_WORDS; j += GROUP_SIZE)
        coded[QRT_QUERY_HEADER_WORDS + j] = j < call.dim ? as_uint(x[j]) : 0;
#endif
}

INLINE long integer_at(__global const uchar *array, bool is_wide, ulong i)
{
    return is_wide ? ((__global const long *)array)[i] : ((__global const int *)array)[i];
}

INLINE uint exclusion_length(const qrt_cl_scan_call *call, any_bytes lengths, ulong query)
{
    if (!call->has_lengths)
        return call->exclusion_width;
    const long given = integer_at(lengths + call->lengths_at, call->wide_lengths, query);
    return clamp(given, 0L, (long)call->exclusion_width);
}

/* Widens the ids to exclude, and makes the unused ones zeros, which sort last. */
KERNEL list_exclusions(qrt_cl_scan_call call, bytes exclude, bytes lengths,
                       __global uchar *restrict scratch)
{
    const ulong id = get_global_id(0), query = quotient(id, call.exclusion_width);
    if (query < call.query_count)
        ((__global long *)(scratch + call.out_at))[id] =
            id - query * call.exclusion_width < exclusion_length(&call, lengths, query)
                ? integer_at(exclude + call.exclude_at, call.wide_exclude, id)
                : 0;
}

INLINE bool is_among(ulong id, __global const ulong *descending, uint length)
{
    for (uint low = 0; low < length;) {
        const uint middle = low + (length - low) / 2;
        if (descending[middle] == id)
            return true;
        if (descending[middle] > id)
            low = middle + 1;
        else
            length = middle;
    }
    return false;
}

INLINE ulong id_of_index(const qrt_cl_scan_call *call, uint index, qrt_cl_rows ids,
                         BUFFERS(any_bytes))
{
    return call->is_keyed ? *(__global const ulong *)row_at(ids, index, sizeof(ulong), BUFFERS())
                          : index;
}

/* Every load is started before any is stored, so that many are in flight. */
INLINE void stage_chunk(const qrt_cl_scan_call *call, uint start, __local const uint *block_rows,
                        __local uint *staged, qrt_cl_rows rows, BUFFERS(any_bytes))
{
    const uint item = get_local_id(0);
    uint words[SLICES][SLICE_WORDS];
    UNROLL
    for (uint i = 0; i < SLICES; i++) {
        const uint slice = i * GROUP_SIZE + item, row = block_rows[slice / SLICES];
        const uint at = start + slice % SLICES * 4 * SLICE_WORDS;
        UNROLL
        for (uint j = 0; j < SLICE_WORDS; j++)
            words[i][j] = 0;
        if (row == NO_ROW || at >= call->code_bytes)
            continue;
        __global const uchar *from = row_at(rows, row, call->stride, BUFFERS()) + at;
#if SLICE_WORDS == 4
        vstore4(*(__global const uint4 *)from, 0, words[i]);
#elif SLICE_WORDS == 2
        vstore2(*(__global const uint2 *)from, 0, words[i]);
#else
        words[i][0] = *(__global const uint *)from;
#endif
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (uint i = 0; i < CHUNK_WORDS; i++) {
        const uint slice = i / SLICE_WORDS * GROUP_SIZE + item;
        staged[slice / SLICES * PITCH + slice % SLICES * SLICE_WORDS + i % SLICE_WORDS] =
            words[i / SLICE_WORDS][i % SLICE_WORDS];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* The query has 16 bytes for each step: for two words of four codes, or for four floats. */
#define STEPS_PER_LOAD (CODED ? 2 * PLACES : PLACES)

INLINE int2 multiply_step(int2 sums, const uint *words, uint step, uint4 query)
{
#if CODED
    UNROLL
    for (uint i = 2 * step; i < 2 * step + 2; i++) {
        const uint codes = words[i / PLACES] >> i % PLACES * BITS & 0x01010101u * ((1 << BITS) - 1);
        const uint2 digits = i % 2 ? query.hi : query.lo;
        sums = (int2)(dot_bytes(codes, digits.x, sums.x), dot_bytes(codes, digits.y, sums.y));
    }
#else
    const float x[] = {as_float(query.x), as_float(query.y), as_float(query.z), as_float(query.w)};
    UNROLL
    for (uint i = 4 * step; i < 4 * step + 4; i++) {
        const uint bits = words[i / PLACES] >> i % PLACES * 16;
        const float value =
            TYPE == F16 ? from_half(bits) : as_float(TYPE == F32 ? bits : bits << 16);
        sums.x = as_int(fma(x[i % 4], value, as_float(sums.x)));
    }
#endif
    return sums;
}

INLINE float score_of(int2 sums, __global const uint4 *coded, float2 params)
{
    if (!CODED)
        return as_float(sums.x);
    const uint4 header = *coded;
    const float4 q = as_float4(header);
    const float sum = as_int((as_uint(sums.x) << 8) + as_uint(sums.y) - header.w);
    return fma(params.x, sum * q.y, fma((float)MIDDLE, params.x, params.y) * q.z) * q.x;
}

/* `extra` is the bias, or the lengths of the exclusions. Neighbouring work-groups take the same
 * rows for different queries, so that those come from the cache. */
KERNEL scan_rows(qrt_cl_scan_call call, __global const uchar *scratch, bytes extra,
                 __global uchar *out, TABLE_PARAMETERS)
{
    __local uint staged[GROUP_SIZE * PITCH], block_rows[GROUP_SIZE];
    const uint item = get_local_id(0), tiles = (call.query_count + QUERIES - 1) / QUERIES;
    const uint slot = quotient(get_group_id(0), tiles);
    const uint first_query = (get_group_id(0) - (ulong)slot * tiles) * QUERIES;
    const ulong place = (ulong)first_query * call.blocks + slot;
    const uint block =
        call.blocks_are_listed
            ? qrt_index_of_hit(((__global const ulong *)(scratch + call.blocks_at))[place])
            : slot;
    const uint index = block * GROUP_SIZE + item;
    const bool is_inside = (ulong)block * GROUP_SIZE + item < call.index_count;
    uint row = is_inside ? index : NO_ROW;
    if (call.is_mapped && is_inside)
        row = *(__global const uint *)row_at(ids, index, sizeof(uint), BUFFERS());
    block_rows[item] = row;
    float2 params = 0;
    if (CODED && row != NO_ROW) {
        __global const uchar *at = row_at(rows, row, call.stride, BUFFERS()) + call.params_at;
        const uint halves = *(__global const uint *)at;
        params = call.half_params ? (float2)(from_half(halves), from_half(halves >> 16))
                                  : *(__global const float2 *)at;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    __global const uint4 *coded = (__global const uint4 *)scratch;
    uint coded_at[QUERIES];
    int2 sums[QUERIES];
    UNROLL
    for (uint q = 0; q < QUERIES; q++) {
        coded_at[q] = min(first_query + q, call.query_count - 1) * (call.coded_words / 4);
        sums[q] = 0;
    }
    LOOP for (uint start = 0; start < call.code_bytes; start += QRT_SCAN_CHUNK)
    {
        stage_chunk(&call, start, block_rows, staged, rows, BUFFERS());
        LOOP for (uint at = 0; at < min((uint)QRT_SCAN_CHUNK, call.code_bytes - start); at += 16)
        {
            uint words[4];
            vstore4(vload4(at / 16, staged + item * PITCH), 0, words);
            const uint first_step = 1 + (start + at) / 16 * STEPS_PER_LOAD;
            UNROLL
            for (uint q = 0; q < QUERIES; q++) {
                UNROLL
                for (uint step = 0; step < STEPS_PER_LOAD; step++)
                    sums[q] =
                        multiply_step(sums[q], words, step, coded[coded_at[q] + first_step + step]);
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const float bias =
        call.has_bias && is_inside ? ((__global const float *)(extra + call.bias_at))[index] : 0;
    out += call.out_at;
    UNROLL
    for (uint q = 0; q < QUERIES; q++) {
        const ulong query = first_query + q;
        const float score = score_of(sums[q], coded + coded_at[q], params) + bias;
        ulong hit = row == NO_ROW ? 0 : qrt_make_hit(as_uint(score), index);
        staged[q * GROUP_SIZE + item] = hit >> 32;
        if (call.mode == QRT_SCAN_SCORES && is_inside && query < call.query_count)
            ((__global float *)out)[query * call.index_count + index] = score;
        if (QUERIES > 1 || call.mode != QRT_SCAN_ROW_HITS)
            continue;
        if (hit && call.exclusion_width &&
            is_among(id_of_index(&call, index, ids, BUFFERS()),
                     (__global const ulong *)(scratch + call.excluded_at) +
                         query * call.exclusion_width,
                     exclusion_length(&call, extra, query)))
            hit = 0;
        ((__global ulong *)out)[place * GROUP_SIZE + item] = hit;
    }

    /* The block's best score for each query, in two steps. */
    const uint joined =
        call.mode == QRT_SCAN_BLOCK_HIT ? min((uint)QUERIES, call.query_count - first_query) : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = item; i < joined * PARTS; i += GROUP_SIZE) {
        __local uint *ranks = staged + i / PARTS * GROUP_SIZE + i % PARTS;
        uint best = 0;
        for (uint j = 0; j < GROUP_SIZE; j += PARTS)
            best = max(best, ranks[j]);
        *ranks = best;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint q = item; q < joined; q += GROUP_SIZE) {
        uint best = 0;
        for (uint j = 0; j < PARTS; j++)
            best = max(best, staged[q * GROUP_SIZE + j]);
        ((__global ulong *)out)[place + (ulong)q * call.blocks] = (ulong)best << 32 | ~block;
    }
}

KERNEL read_hits(qrt_cl_scan_call call, ulong count, uint gives_ids, bytes hits,
                 __global uchar *restrict out, TABLE_PARAMETERS)
{
    const ulong i = get_global_id(0);
    if (i >= count)
        return;
    const ulong hit = ((__global const ulong *)(hits + call.input_at))[i];
    const uint index = qrt_index_of_hit(hit);
    if (gives_ids)
        ((__global ulong *)(out + call.out_at))[i] =
            index < call.index_count ? id_of_index(&call, index, ids, BUFFERS()) : ULONG_MAX;
    else
        ((__global uint *)(out + call.out_at))[i] = qrt_score_bits_of_hit(hit);
}
