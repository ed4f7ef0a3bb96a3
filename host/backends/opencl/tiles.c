#include "backends/opencl/tiles.h"

#include <stdio.h>
#include <string.h>

typedef struct tiling {
    size_t down, across, quads;
} tiling;

static size_t tile_count(tiling t, size_t batch, size_t rows, size_t columns)
{
    return batch * qrt_ceil_div(rows, 4 * t.quads * t.down) *
           qrt_ceil_div(columns, 4 * t.quads * t.across);
}

size_t qrt_cl_choose_tiles(const qrt_queue *queue, size_t batch, size_t rows, size_t columns,
                           qrt_cl_variant *variant)
{
    const tiling large = {16, 8, 2}, small = {8, 8, 1}; /* 128 x 64 and 32 x 32. */
    const size_t large_count = tile_count(large, batch, rows, columns);
    /* A large tile does the work of eight small ones in the time of about five. */
    const bool fills = large_count >= (size_t)queue->device->info.compute_units &&
                       5 * large_count < tile_count(small, batch, rows, columns);
    tiling t = fills ? large : small;
    while (t.down * t.across > qrt_cl_device_of(queue)->group_size)
        *(t.down > t.across ? &t.down : &t.across) /= 2;
    const size_t used = strlen(variant->options);
    snprintf(variant->options + used, sizeof variant->options - used,
             " -DDOWN=%zu -DACROSS=%zu -DQUADS=%zu", t.down, t.across, t.quads);
    return tile_count(t, batch, rows, columns) * t.down * t.across;
}
