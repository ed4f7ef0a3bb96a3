/* The host's side of tiles.cl: which tile a matrix product gets. */
#ifndef QRT_BACKENDS_OPENCL_TILES_H
#define QRT_BACKENDS_OPENCL_TILES_H

#include "backends/opencl/opencl.h"

typedef struct qrt_cl_tiles {
    size_t down, across, quads;
    size_t batch, rows, columns; /* The size of the GEMMs being tiled. */
} qrt_cl_tiles;

/* 128 x 64, the one tile that tensor cores take. */
#define QRT_CL_MAX_TILE_ROWS 128
static inline qrt_cl_tiles qrt_cl_largest_tiles(size_t batch, size_t rows, size_t columns)
{
    return (qrt_cl_tiles){16, 8, 2, batch, rows, columns};
}

static inline size_t qrt_cl_tile_rows(qrt_cl_tiles t)
{
    return 4 * t.quads * t.down;
}

/* `most_rows` is the tunable that caps the tile. */
qrt_cl_tiles qrt_cl_choose_tiles(const qrt_queue *queue, qrt_tuning_id most_rows, size_t batch,
                                 size_t rows, size_t columns);

/* Adds the tile's options to the variant, and returns the work-items. */
size_t qrt_cl_apply_tiles(qrt_cl_tiles t, qrt_cl_variant *variant);

#endif
