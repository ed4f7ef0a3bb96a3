/* Top-k over each query's hits, which hits.h defines. Tiles are sorted in local memory, and the
 * sorted runs are then merged. */
#include "scan_layout.h"

#define TILE (QRT_SORT_HITS * GROUP_SIZE)

/* Each query has `length` hits in no order, and each tile of them gives a run. */
KERNEL sort_tiles(qrt_cl_sort_call call, __global const ulong *from, __global ulong *to)
{
    __local ulong hits[TILE];
    const uint item = get_local_id(0);
    const ulong run = get_group_id(0), query = quotient(run, call.new_runs);
    const ulong first = (run - query * call.new_runs) * TILE;
    from += call.from_at + query * call.length + first;
    for (uint i = item; i < TILE; i += GROUP_SIZE)
        hits[i] = first + i < call.length ? from[i] : 0;
    /* A bitonic sort, of as much of the tile as holds hits. */
    const uint span = 2u << (31 - clz((uint)min(call.length - 1, (ulong)TILE - 1) | 1));
    LOOP for (uint size = 2; size <= span; size *= 2)
    {
        LOOP for (uint gap = size / 2; gap; gap /= 2)
        {
            barrier(CLK_LOCAL_MEM_FENCE);
            for (uint pair = item; pair < span / 2; pair += GROUP_SIZE) {
                const uint low = 2 * pair - (pair & (gap - 1));
                const ulong a = hits[low], b = hits[low + gap];
                const bool swaps = (a < b) == !(low & size);
                hits[low] = swaps ? b : a;
                hits[low + gap] = swaps ? a : b;
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = item; i < call.new_length; i += GROUP_SIZE)
        to[call.to_at + run * call.new_length + i] = hits[i];
}

INLINE uint count_ahead(__global const ulong *run, uint length, ulong hit, bool wins_ties)
{
    uint low = 0;
    while (low < length) {
        const uint middle = low + (length - low) / 2;
        if (run[middle] > hit || (wins_ties && run[middle] == hit))
            low = middle + 1;
        else
            length = middle;
    }
    return low;
}

/* Each hit counts those that beat it, which gives its place. Missing runs are taken as zeros. */
KERNEL merge_runs(qrt_cl_sort_call call, __global const ulong *from, __global ulong *to)
{
    const ulong id = get_global_id(0), source = quotient(id, call.length);
    const ulong target = quotient(source, call.joined), query = quotient(target, call.new_runs);
    if (query >= call.query_count)
        return;
    const uint own = source - target * call.joined, length = call.length;
    const uint first = (target - query * call.new_runs) * call.joined;
    const uint present = min(call.joined, call.runs - first);
    from += call.from_at + (query * call.runs + first) * length;
    ulong place = id - source * length;
    const ulong hit = own < present ? from[(ulong)own * length + place] : 0;
    for (uint run = 0; run < call.joined && place < call.new_length; run++)
        if (run != own)
            place += run < present ? count_ahead(from + (ulong)run * length, length, hit, run < own)
                     : run < own   ? length
                                   : 0;
    if (place < call.new_length)
        to[call.to_at + target * call.new_length + place] = hit;
}
