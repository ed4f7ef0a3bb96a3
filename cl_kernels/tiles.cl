/* The local-memory tiling that the GEMM kernels share. A team of DOWN x ACROSS work-items computes
 * one output tile, and each member of it accumulates QUADS x QUADS blocks of 4 x 4 sums in
 * registers. A work-group holds one or more teams. The host defines DOWN, ACROSS and QUADS. */
#define TEAM (DOWN * ACROSS)
#define TEAMS (GROUP_SIZE / TEAM)
#define TILE_ROWS (4 * QUADS * DOWN)
#define TILE_COLUMNS (4 * QUADS * ACROSS)

/* How much of the depth (K) is in local memory at once, in steps: floats, or words of four
 * codes. */
#define TILE_DEPTH 16

/* An operand in local memory is [TILE_DEPTH][PITCH(extent)]. The padding avoids bank conflicts. */
#define PITCH(extent) ((extent) + 4)

/* The 16-byte loads that each work-item makes to fill an operand's tile. */
#define LOADS_PER_ITEM(extent) ((extent)*TILE_DEPTH / 4 / TEAM)

typedef struct tile_place {
    uint team, member;
    ulong matrix, row, column;
    bool exists; /* A team past the end repeats a tile, to meet the others at the barriers. */
} tile_place;

INLINE tile_place place_tile(ulong matrices, ulong rows, ulong columns)
{
    const uint team = TEAMS > 1 ? get_local_id(0) / TEAM : 0;
    const ulong down = (rows + TILE_ROWS - 1) / TILE_ROWS;
    const ulong across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
    const ulong tile = get_group_id(0) * TEAMS + team, line = tile / across, matrix = line / down;
    return (tile_place){team,
                        get_local_id(0) % TEAM,
                        min(matrix, matrices - 1),
                        (line - matrix * down) * TILE_ROWS,
                        (tile - line * across) * TILE_COLUMNS,
                        matrix < matrices};
}

#define CLEAR_SUMS(sums)                                                                           \
    UNROLL for (uint i = 0; i < 4 * QUADS * QUADS; i++)(sums)[i / QUADS][i % QUADS] = 0

#ifdef MMA
#include "tensor_cores.cl"
#else
/* A work-item's blocks are interleaved with the others', so that neighbouring work-items touch
 * adjacent vectors. */
INLINE uint row_in_tile(uint member, uint row)
{
    return 4 * (row / 4 * DOWN + member / ACROSS) + row % 4;
}

INLINE uint column_in_tile(uint member, uint own_quad)
{
    return 4 * (own_quad * ACROSS + member % ACROSS);
}

/* sums[row][i] = add(a value of a, four of b, sums[row][i]), for each step in order. */
#define MULTIPLY_TILES(type4, add, sums, a, b, member)                                             \
    _Pragma("unroll 2") for (uint step = 0; step < TILE_DEPTH; step++)                             \
    {                                                                                              \
        type4 rows_[QUADS], columns_[QUADS];                                                       \
        UNROLL for (uint q = 0; q < QUADS; q++)                                                    \
        {                                                                                          \
            rows_[q] = (a)[(step * PITCH(TILE_ROWS) + row_in_tile(member, 4 * q)) / 4];            \
            columns_[q] = (b)[(step * PITCH(TILE_COLUMNS) + column_in_tile(member, q)) / 4];       \
        }                                                                                          \
        UNROLL for (uint i = 0; i < QUADS * QUADS; i++)                                            \
        {                                                                                          \
            const uint r = i / QUADS, q = i % QUADS;                                               \
            (sums)[4 * r][q] = add(rows_[r].x, columns_[q], (sums)[4 * r][q]);                     \
            (sums)[4 * r + 1][q] = add(rows_[r].y, columns_[q], (sums)[4 * r + 1][q]);             \
            (sums)[4 * r + 2][q] = add(rows_[r].z, columns_[q], (sums)[4 * r + 2][q]);             \
            (sums)[4 * r + 3][q] = add(rows_[r].w, columns_[q], (sums)[4 * r + 3][q]);             \
        }                                                                                          \
    }
#endif

/* Puts four successive steps of one row or column in local memory. */
#define PUT_STEPS(to, pitch, four)                                                                 \
    ((to)[0] = (four).x, (to)[pitch] = (four).y, (to)[2 * (pitch)] = (four).z,                     \
     (to)[3 * (pitch)] = (four).w)
