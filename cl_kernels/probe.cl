/* Microbenchmarks, from which the host estimates a device's arithmetic rate and bandwidth. `halves`
 * holds two arrays of `count` vectors. `count` is a power of two, and the number of work-items. */

/* 256 multiply-adds. It runs first, and fills the first half with bits that do not compress. */
KERNEL probe_arithmetic(__global float4 *halves, uint count)
{
    const uint i = (uint)get_global_id(0);
    if (i >= count)
        return;
    float4 x = (float)i + (float4)(0.1f, 0.3f, 0.5f, 0.7f);
    UNROLL
    for (int step = 0; step < 64; step++)
        x = mad(x, 0.999f, 0.37f);
    halves[i] = x;
}

KERNEL probe_copy(__global uint4 *halves, uint count)
{
    const uint i = (uint)get_global_id(0);
    if (i < count)
        halves[count + i] = halves[i];
}

/* Four neighbours copy a row of 64 bytes. An odd multiplier visits each row once, far apart. */
KERNEL probe_gather(__global uint4 *halves, uint count)
{
    const uint i = (uint)get_global_id(0), row = i / 4 * 2654435761u;
    if (i < count)
        halves[count + i] = halves[(4 * row + i % 4) & (count - 1)];
}
