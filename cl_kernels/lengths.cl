/* Turns bag lengths into offsets, in two launches of at most GROUP_SIZE groups. Each work-item
 * takes `span` consecutive lengths. A bad length counts as 2^31 or more, so it spoils the total. */

/* The sum of `value` over the earlier items of the group, and over all of them in `*total`. */
INLINE ulong sum_before(ulong value, __local ulong *sums, ulong *total)
{
    const uint me = (uint)get_local_id(0);
    ulong through = value;
    for (uint gap = 1; gap < GROUP_SIZE; gap *= 2) {
        sums[me] = through;
        barrier(CLK_LOCAL_MEM_FENCE);
        through += me >= gap ? sums[me - gap] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    sums[me] = through;
    barrier(CLK_LOCAL_MEM_FENCE);
    *total = sums[GROUP_SIZE - 1];
    barrier(CLK_LOCAL_MEM_FENCE);
    return through - value;
}

/* The first launch fills in `group_sums`, and the second the offsets, which follow them. */
KERNEL scan_lengths(__global const uchar *restrict lengths, ulong lengths_at, uint wide, uint count,
                    uint span, __global ulong *group_sums, uint fills_offsets, uint index_count,
                    __global uint *records, uint first_record)
{
    __local ulong sums[GROUP_SIZE];
    __global const uint *words = (__global const uint *)(lengths + lengths_at);
    const uint me = (uint)get_local_id(0), group = (uint)get_group_id(0);
    const uint begin = min((uint)get_global_id(0) * span, count), end = min(begin + span, count);
    ulong mine = 0, in_group, in_earlier_groups;
    for (uint i = begin; i < end; i++)
        mine += load_position(words, wide, i);
    ulong offset = sum_before(mine, sums, &in_group);
    sum_before(fills_offsets && me < group ? group_sums[me] : 0, sums, &in_earlier_groups);
    if (!fills_offsets) {
        if (me == 0)
            group_sums[group] = in_group;
        return;
    }
    __global uint *offsets = (__global uint *)(group_sums + GROUP_SIZE);
    offset += in_earlier_groups;
    for (uint i = begin; i < end; i++) {
        offsets[i] = (uint)min(offset, (ulong)index_count);
        offset += load_position(words, wide, i);
    }
    if (begin < end && end == count && offset != index_count)
        atomic_or(records + first_record, 1);
}
