/* 8-bit linear and conv2d as a matrix product whose rows are gathered from the image.
 * Each group's weights are [words + 1][outputs, rounded up to 4], and end with their totals. */
#include "layers.cl"
#include "tiles.cl"

#define CHUNKS (STEPS / 4)

#ifdef MMA
#define multiply_codes multiply_codes_mma /* So that traces tell the two apart. */
#endif

KERNEL multiply_codes(LAYER_PARAMETERS)
{
    __local uint4 x_tiles[TEAMS][STEPS * PITCH(TILE_ROWS) / 4];
    __local uint4 w_tiles[TEAMS][STEPS * PITCH(TILE_COLUMNS) / 4];
    /* In registers these would cost a multiprocessor one of its work-groups. */
    __local window windows[TEAMS][TILE_ROWS];
    const tile_place tile = place_tile(source.groups, result.pixels, result.outputs);
    const uint quads = (result.outputs + 3) / 4, member = tile.member;
    __global const uint4 *w = (__global const uint4 *)weights + tile.matrix * (words + 1) * quads;

    /* A work-item brings the same chunk of several pixels, and several words of the same quad. */
    const uint own_quad = member % (TILE_COLUMNS / 4), own_step = member / (TILE_COLUMNS / 4);
    const uint source_quad = min((uint)tile.column / 4 + own_quad, quads - 1);
    for (uint row = member; row < TILE_ROWS; row += TEAM)
        windows[tile.team][row] = window_of(&source, min((uint)tile.row + row, result.pixels - 1));
    barrier(CLK_LOCAL_MEM_FENCE);

    int4 sums[4 * QUADS][QUADS];
    CLEAR_SUMS(sums);
    /* Each turn fetches the words that the next one multiplies, which hides the memory's delay. */
    for (uint next = 0; next < words + STEPS; next += STEPS) {
        const tap t = tap_of(&source, 4 * next + member % CHUNKS * QRT_CHUNK);
        uint4 x_next[SHARE(TILE_ROWS)], w_next[SHARE(TILE_COLUMNS)];
        UNROLL
        for (uint i = 0; i < SHARE(TILE_ROWS); i++)
            x_next[i] = fetch_chunk(x, &source, windows[tile.team][(i * TEAM + member) / CHUNKS], t,
                                    tile.matrix);
        UNROLL
        for (uint i = 0; i < SHARE(TILE_COLUMNS); i++) {
            const uint word = next + own_step + i * (STEPS / SHARE(TILE_COLUMNS));
            w_next[i] = word < words ? w[(ulong)word * quads + source_quad] : 0;
        }
        if (next)
            MULTIPLY_TILES(uint4, add_codes, sums, x_tiles[tile.team], w_tiles[tile.team], member)
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL
        for (uint i = 0; i < SHARE(TILE_ROWS); i++) {
            const uint at = member % CHUNKS * 4 * PITCH(TILE_ROWS) + (i * TEAM + member) / CHUNKS;
            PUT_STEPS((__local uint *)x_tiles[tile.team] + at, PITCH(TILE_ROWS),
                      x_next[i] ^ source.flip);
        }
        UNROLL
        for (uint i = 0; i < SHARE(TILE_COLUMNS); i++) {
            const uint step = own_step + i * (STEPS / SHARE(TILE_COLUMNS));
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
        const int4 totals = as_int4(w[(ulong)words * quads + output / 4]);
        UNROLL
        for (uint i = 0; i < 4 * QUADS; i++) {
            const uint pixel = tile.row + row_in_tile(member, i);
            if (pixel < result.pixels)
                finish(centre(sums[i][j], totals, x, &source, &result, pixel), &q, pixel, residual,
                       y, &result);
        }
    }
}
