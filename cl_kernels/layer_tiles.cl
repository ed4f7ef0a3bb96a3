/* 8-bit linear and conv2d as an implicit GEMM: im2col happens as the input is loaded into local
 * memory. layers.cl and tiles.cl define the terms.
 *
 * Each group's weights are [words + 1][outputs, rounded up to 4]. The last row holds each output's
 * weight sum, for zero-point compensation. */
#include "layers.cl"
#include "tiles.cl"

/* The 16-byte loads that cover one pixel's TILE_DEPTH words. */
#define CHUNKS (TILE_DEPTH / 4)

#ifdef MMA
#define gemm_int8 gemm_int8_mma /* Traces then show that tensor cores ran. */
#endif

KERNEL gemm_int8(LAYER_PARAMETERS)
{
    __local uint4 x_tiles[TEAMS][TILE_DEPTH * PITCH(TILE_ROWS) / 4];
    __local uint4 w_tiles[TEAMS][TILE_DEPTH * PITCH(TILE_COLUMNS) / 4];
    /* The window of each row of the tile. Keeping these in registers would lower occupancy. */
    __local window windows[TEAMS][TILE_ROWS];
    const tile_place tile = place_tile(source.groups, result.pixels, result.outputs);
    const uint quads = (result.outputs + 3) / 4, member = tile.member;
    __global const uint4 *w = (__global const uint4 *)weights + tile.matrix * (words + 1) * quads;

    /* A work-item loads the same chunk of several pixels, and several words of one quad's
     * weights. */
    const uint own_quad = member % (TILE_COLUMNS / 4), own_step = member / (TILE_COLUMNS / 4);
    const uint source_quad = min((uint)tile.column / 4 + own_quad, quads - 1);
    for (uint row = member; row < TILE_ROWS; row += TEAM)
        windows[tile.team][row] = window_of(&source, min((uint)tile.row + row, result.pixels - 1));
    barrier(CLK_LOCAL_MEM_FENCE);

    int4 sums[4 * QUADS][QUADS];
    CLEAR_SUMS(sums);
    /* Software pipelining: each iteration loads into registers the words that the next one
     * multiplies, which hides the latency of global memory. */
    for (uint next = 0; next < words + TILE_DEPTH; next += TILE_DEPTH) {
        const tap t = tap_of(&source, 4 * next + member % CHUNKS * QRT_CHUNK);
        uint4 x_next[LOADS_PER_ITEM(TILE_ROWS)], w_next[LOADS_PER_ITEM(TILE_COLUMNS)];
        UNROLL
        for (uint i = 0; i < LOADS_PER_ITEM(TILE_ROWS); i++)
            x_next[i] = fetch_chunk(x, &source, windows[tile.team][(i * TEAM + member) / CHUNKS], t,
                                    tile.matrix);
        UNROLL
        for (uint i = 0; i < LOADS_PER_ITEM(TILE_COLUMNS); i++) {
            const uint word = next + own_step + i * (TILE_DEPTH / LOADS_PER_ITEM(TILE_COLUMNS));
            w_next[i] = word < words ? w[(ulong)word * quads + source_quad] : 0;
        }
        if (next)
            MULTIPLY_TILES(uint4, add_codes, sums, x_tiles[tile.team], w_tiles[tile.team], member)
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL
        for (uint i = 0; i < LOADS_PER_ITEM(TILE_ROWS); i++) {
            const uint at = member % CHUNKS * 4 * PITCH(TILE_ROWS) + (i * TEAM + member) / CHUNKS;
            PUT_STEPS((__local uint *)x_tiles[tile.team] + at, PITCH(TILE_ROWS),
                      x_next[i] ^ source.flip);
        }
        UNROLL
        for (uint i = 0; i < LOADS_PER_ITEM(TILE_COLUMNS); i++) {
            const uint step = own_step + i * (TILE_DEPTH / LOADS_PER_ITEM(TILE_COLUMNS));
            w_tiles[tile.team][step * PITCH(TILE_COLUMNS) / 4 + own_quad] = w_next[i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    UNROLL
    for (uint j = 0; j < QUADS; j++) {
        const uint output = tile.column + column_in_tile(member, j);
        if (!tile.exists || output >= result.outputs)
            continue;
        const output_quad q = quad_of(constants, &result, tile.matrix * result.outputs + output,
                                      result.outputs - output);
        const int4 weight_sums = as_int4(w[(ulong)words * quads + output / 4]);
        UNROLL
        for (uint i = 0; i < 4 * QUADS; i++) {
            const uint pixel = tile.row + row_in_tile(member, i);
            if (pixel < result.pixels)
                apply_epilogue(dequantize_sums(sums[i][j], weight_sums, x, &source, &result, pixel),
                               &q, pixel, residual, y, &result);
        }
    }
}
