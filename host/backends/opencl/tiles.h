/* The host's side of tiles.cl: which tile a matrix product gets. */
#ifndef QRT_BACKENDS_OPENCL_TILES_H
#define QRT_BACKENDS_OPENCL_TILES_H

#include "backends/opencl/opencl.h"

/* Adds the tile's options to the variant, and returns the work-items for `batch` products. */
size_t qrt_cl_choose_tiles(const qrt_queue *queue, size_t batch, size_t rows, size_t columns,
                           qrt_cl_variant *variant);

#endif
