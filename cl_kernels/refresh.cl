/* Brings a device's copy of a table up to a new version. */

/* `batch` holds `count` row indices, then a row of `words` words for each. The buffer `to` has the
 * rows from `first` on, up to 2^shift of them. */
KERNEL scatter_rows(__global const uint *restrict batch, uint count, uint words,
                    __global uint *restrict to, ulong to_at, uint first, uint shift)
{
    const uint item = (uint)get_global_id(0);
    if (item >= count * words)
        return;
    const uint place = batch[item / words] - first;
    if (place >> shift == 0)
        to[to_at + (ulong)place * words + item % words] = batch[count + item];
}

/* `patches` holds `count` ascending rows, then their slots. The directory has `entries` pairs of
 * words, as qrt_cl_rows describes, and then the slots. */
KERNEL fill_directory(__global const uint *restrict patches, uint count, uint entries,
                      __global uint *restrict directory)
{
    const uint item = (uint)get_global_id(0);
    if (item < count)
        directory[2 * entries + item] = patches[count + item];
    if (item >= entries)
        return;
    uint low = 0, high = count, bits = 0;
    while (low < high) {
        const uint middle = low + (high - low) / 2;
        if (patches[middle] / 32 < item)
            low = middle + 1;
        else
            high = middle;
    }
    for (uint i = low; i < count && patches[i] / 32 == item; i++)
        bits |= 1u << patches[i] % 32;
    directory[2 * item] = bits;
    directory[2 * item + 1] = 2 * entries + low;
}
