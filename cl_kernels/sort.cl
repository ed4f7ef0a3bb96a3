/* A merge sort in which each work-item finds the rank of one value. x is [outer][length][inner],
 * and y is [outer][kept][inner]. Each run of a line keeps only its `kept` best, so a top-k soon
 * shrinks.
 *
 * Between launches the scratch holds (key, position) pairs as [line][run][slot]. */
#include "order.cl"

/* `shape` is (lines, length, kept, inner). `runs` is (span, runs in a line, slots of a run, offset
 * in the scratch), for the runs that are written. One run is the result. */
#define SORT_PARAMETERS                                                                            \
    __global long *y, ulong y_at, __global long2 *scratch, ulong4 shape, ulong4 runs

INLINE void place(SORT_PARAMETERS, ulong line, ulong run, ulong rank, long2 pair)
{
    if (rank >= runs.z)
        return;
    const ulong outer = quotient(line, shape.w), column = line - outer * shape.w;
    if (runs.y == 1)
        y[y_at + (outer * shape.z + rank) * shape.w + column] = pair.y;
    else
        scratch[runs.w + (line * runs.y + run) * runs.z + rank] = pair;
}

/* The span is a power of two that divides GROUP_SIZE. */
KERNEL rank_runs(SORT_PARAMETERS, __global const uchar *restrict x, ulong x_at, uint dtype,
                 uint descending)
{
    __local long keys[GROUP_SIZE];
    const uint span = (uint)runs.x, item = get_local_id(0), slot = item & (span - 1);
    const ulong number = quotient(get_global_id(0), span), line = quotient(number, runs.y);
    const ulong run = number - line * runs.y, position = run * span + slot;
    const bool exists = line < shape.x && position < shape.y;
    const ulong outer = quotient(line, shape.w), column = line - outer * shape.w;
    long key = LONG_MAX;
    if (exists)
        key = key_at(x + x_at, dtype, (outer * shape.y + position) * shape.w + column) ^
              -(long)descending;
    keys[item] = key;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint rank = 0;
    for (uint j = 0; j < span; j++) {
        const long other = keys[item - slot + j];
        rank += other < key || (other == key && j < slot) ? 1 : 0;
    }
    if (exists)
        place(y, y_at, scratch, shape, runs, line, run, rank, (long2)(key, (long)position));
}

/* How many slots of that run are filled. */
INLINE ulong filled(ulong4 shape, ulong4 runs, ulong run)
{
    return run < runs.y ? min(runs.z, shape.y - run * runs.x) : 0;
}

/* Merges each two of the runs `from`. Ties go to the first of them. */
KERNEL merge_runs(SORT_PARAMETERS, ulong4 from)
{
    const ulong item = get_global_id(0), number = quotient(item, from.z),
                slot = item - number * from.z;
    const ulong line = quotient(number, from.y), run = number - line * from.y;
    if (line >= shape.x || slot >= filled(shape, from, run))
        return;
    const long2 pair = scratch[from.w + item];
    const ulong other_run = from.w + (line * from.y + (run ^ 1)) * from.z;
    uint low = 0, high = (uint)filled(shape, from, run ^ 1);
    while (low < high) {
        const uint middle = (low + high) / 2;
        const long other = scratch[other_run + middle].x;
        if (other < pair.x || (other == pair.x && (run & 1)))
            low = middle + 1;
        else
            high = middle;
    }
    place(y, y_at, scratch, shape, runs, line, run / 2, slot + low, pair);
}
