/* The 128 x 64 tile of tiles.cl for 8-bit codes, on NVIDIA's tensor cores from sm_80 on. Its four
 * warps lie two by two, and each makes 64 x 32 sums.
 *
 * One mma adds a product of 16 rows, 8 columns and 8 words of depth. Lane 4g + t brings words t and
 * t + 4 of rows g and g + 8 and of column g, and receives columns 2t and 2t + 1 of those rows.
 * Which rows, columns and words of the tile stand for these is free. They are chosen so that every
 * load is of 16 bytes and meets no bank conflict, and so that a lane ends with whole quads. */
#ifndef MULTIPLY_FRAGMENTS
#define MULTIPLY_FRAGMENTS(c0, c1, c2, c3, a0, a1, a2, a3, b0, b1)                                 \
    __asm__ volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 "                            \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"             \
                     : "+r"(c0), "+r"(c1), "+r"(c2), "+r"(c3)                                      \
                     : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
#endif

INLINE uint row_in_tile(uint member, uint row)
{
    return member / 64 * 64 + row / 4 * 32 + member % 32 / 4 * 4 + row % 4;
}

INLINE uint column_in_tile(uint member, uint own_quad)
{
    return member / 32 % 2 * 32 + member % 4 * 8 + 4 * own_quad;
}

/* Four words of one step, with their parts at constant indices. */
#define LOAD_FOUR(to, from, extent, step, at)                                                      \
    vstore4((from)[((step)*PITCH(extent) + (at)) / 4], 0, to)
#define SUM_AT(sums, row, own_quad, part) ((int *)&(sums)[row][own_quad])[part]

#define MULTIPLY_TILES(type4, add, sums, a, b, member)                                             \
    LOOP for (uint first = 0; first < TILE_DEPTH; first += 8)                                      \
    {                                                                                              \
        const uint step = first + (member) % 4 * 2;                                                \
        const uint column = (member) / 32 % 2 * 32 + (member) % 32 / 4 * 4;                        \
        uint b_low[4], b_high[4];                                                                  \
        LOAD_FOUR(b_low, b, TILE_COLUMNS, step, column);                                           \
        LOAD_FOUR(b_high, b, TILE_COLUMNS, step + 1, column);                                      \
        UNROLL for (uint rows = 0; rows < 8; rows += 4)                                            \
        {                                                                                          \
            uint a_low[4], a_high[4];                                                              \
            LOAD_FOUR(a_low, a, TILE_ROWS, step, row_in_tile(member, rows));                       \
            LOAD_FOUR(a_high, a, TILE_ROWS, step + 1, row_in_tile(member, rows));                  \
            UNROLL for (uint i = 0; i < 8; i++)                                                    \
            {                                                                                      \
                const uint r = i / 4 * 2, j = i % 4;                                               \
                MULTIPLY_FRAGMENTS(SUM_AT(sums, rows + r, 0, j), SUM_AT(sums, rows + r, 1, j),     \
                                   SUM_AT(sums, rows + r + 1, 0, j),                               \
                                   SUM_AT(sums, rows + r + 1, 1, j), a_low[r], a_low[r + 1],       \
                                   a_high[r], a_high[r + 1], b_low[j], b_high[j]);                 \
            }                                                                                      \
        }                                                                                          \
    }
