/* Batched float GEMM, on the tiles of tiles.cl. Every sum is one chain of fma in the order of
 * depth. "Outer" is the axis that is not the depth: rows of a, and columns of b. */
#include "tiles.cl"

/* One matrix, from the tile's first row or column on. Strides are in elements. */
typedef struct operand {
    __global const float *data;
    long outer, depth;
    uint extent; /* Its rows or columns within the tile. */
    bool along_depth, wide;
} operand;

/* `form` is the offset, then the strides of batch, outer and depth. */
INLINE operand open_operand(__global const float *data, long4 form, ulong batch, ulong first,
                            ulong length, uint tile_extent)
{
    const long at = form.x + (long)batch * form.y + (long)first * form.z;
    const bool along_depth = form.z != 1;
    const bool wide = along_depth ? form.w == 1 && !((at | form.z) & 3) : !((at | form.w) & 3);
    const uint extent = (uint)min(length - first, (ulong)tile_extent);
    return (operand){data + at, form.z, form.w, extent, along_depth, wide};
}

/* The outer position and the depth at which vector number `four` of a tile starts. A vector's four
 * values run along the depth if `along_depth`, and otherwise along the outer axis. */
INLINE uint2 place_of(const operand *of, uint four, uint tile_extent)
{
    return of->along_depth ? (uint2)(four / (TILE_DEPTH / 4), four % (TILE_DEPTH / 4) * 4)
                           : (uint2)(four % (tile_extent / 4) * 4, four / (tile_extent / 4));
}

INLINE float4 fetch(const operand *of, uint2 place, uint steps, float padding)
{
    if (place.x >= of->extent || place.y >= steps)
        return padding;
    __global const float *at = of->data + place.x * of->outer + place.y * of->depth;
    const uint count = of->along_depth ? steps - place.y : of->extent - place.x;
    if (of->wide && count >= 4)
        return *(__global const float4 *)at;
    const long stride = of->along_depth ? of->depth : 1;
    return (float4)(at[0], count > 1 ? at[stride] : padding, count > 2 ? at[2 * stride] : padding,
                    count > 3 ? at[3 * stride] : padding);
}

INLINE void put(const operand *of, __local float4 *tile, uint four, uint tile_extent, float4 values)
{
    const uint2 place = place_of(of, four, tile_extent);
    const uint at = place.y * PITCH(tile_extent) + place.x;
    if (of->along_depth)
        PUT_STEPS((__local float *)tile + at, PITCH(tile_extent), values);
    else
        tile[at / 4] = values;
}

INLINE float4 add_products(float a, float4 b, float4 sums)
{
    return fma((float4)a, b, sums);
}

INLINE void store(__global float *y, ulong at, int count, float4 values)
{
    if (count >= 4 && !(at & 3)) {
        *(__global float4 *)(y + at) = values;
        return;
    }
    UNROLL
    for (int i = 0; i < 4; i++, values = values.yzwx)
        if (i < count)
            y[at + i] = values.x;
}

/* `shape` is batch, rows, columns and depth. */
KERNEL multiply_batches(__global const float *restrict a_data, long4 a_form,
                        __global const float *restrict b_data, long4 b_form,
                        __global float *restrict y, ulong y_at, ulong4 shape)
{
    __local float4 a_tiles[TEAMS][TILE_DEPTH * PITCH(TILE_ROWS) / 4];
    __local float4 b_tiles[TEAMS][TILE_DEPTH * PITCH(TILE_COLUMNS) / 4];
    const tile_place tile = place_tile(shape.x, shape.y, shape.z);
    const uint team = tile.team, member = tile.member;
    operand a = open_operand(a_data, a_form, tile.matrix, tile.row, shape.y, TILE_ROWS);
    operand b = open_operand(b_data, b_form, tile.matrix, tile.column, shape.z, TILE_COLUMNS);

    float4 sums[4 * QUADS][QUADS];
    CLEAR_SUMS(sums);
    /* Software pipelining: each iteration loads into registers what the next one multiplies. */
    for (long done = -TILE_DEPTH; done < (long)shape.w; done += TILE_DEPTH) {
        const uint steps = (uint)clamp((long)shape.w - done - TILE_DEPTH, 0L, (long)TILE_DEPTH);
        float4 a_next[LOADS_PER_ITEM(TILE_ROWS)], b_next[LOADS_PER_ITEM(TILE_COLUMNS)];
        /* The paddings multiply to -0, which alone leaves every sum as it is. */
        UNROLL
        for (uint i = 0; i < LOADS_PER_ITEM(TILE_ROWS); i++)
            a_next[i] = fetch(&a, place_of(&a, i * TEAM + member, TILE_ROWS), steps, -0.0f);
        UNROLL
        for (uint i = 0; i < LOADS_PER_ITEM(TILE_COLUMNS); i++)
            b_next[i] = fetch(&b, place_of(&b, i * TEAM + member, TILE_COLUMNS), steps, 0.0f);
        a.data += TILE_DEPTH * a.depth;
        b.data += TILE_DEPTH * b.depth;
        if (done >= 0)
            MULTIPLY_TILES(float4, add_products, sums, a_tiles[team], b_tiles[team], member)
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL
        for (uint i = 0; i < LOADS_PER_ITEM(TILE_ROWS); i++)
            put(&a, a_tiles[team], i * TEAM + member, TILE_ROWS, a_next[i]);
        UNROLL
        for (uint i = 0; i < LOADS_PER_ITEM(TILE_COLUMNS); i++)
            put(&b, b_tiles[team], i * TEAM + member, TILE_COLUMNS, b_next[i]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    y_at += (tile.matrix * shape.y + tile.row) * shape.z + tile.column;
    UNROLL
    for (uint i = 0; i < 4 * QUADS * QUADS; i++) {
        const uint m = row_in_tile(member, i / QUADS), n = column_in_tile(member, i % QUADS);
        if (tile.exists && m < a.extent)
            store(y, y_at + m * shape.z + n, (int)b.extent - (int)n, sums[i / QUADS][i % QUADS]);
    }
}
