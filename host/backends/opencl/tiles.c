#include "backends/opencl/tiles.h"

#include <stdio.h>
#include <string.h>

static size_t tile_columns(qrt_cl_tiles t)
{
    return 4 * t.quads * t.across;
}

static size_t tile_count(qrt_cl_tiles t)
{
    return t.batch * qrt_ceil_div(t.rows, qrt_cl_tile_rows(t)) *
           qrt_ceil_div(t.columns, tile_columns(t));
}

/* The number of sums computed, including those past the edges. */
static size_t sums_made(qrt_cl_tiles t)
{
    return tile_count(t) * qrt_cl_tile_rows(t) * tile_columns(t);
}

qrt_cl_tiles qrt_cl_choose_tiles(const qrt_queue *queue, qrt_tuning_id most_rows, size_t batch,
                                 size_t rows, size_t columns)
{
    const qrt_cl_tiles small = {8, 8, 1, batch, rows, columns}; /* 32 x 32. */
    qrt_cl_tiles large = qrt_cl_largest_tiles(batch, rows, columns);
    while (qrt_cl_tile_rows(large) > (size_t)qrt_tuned(&queue->device->tuning, most_rows))
        *(large.quads > 1 ? &large.quads : &large.down) /= 2;
    /* A large tile makes eight sums in the time that a small one takes for about five. */
    const bool fills = tile_count(large) >= (size_t)queue->device->info.compute_units &&
                       5 * sums_made(large) < 8 * sums_made(small);
    qrt_cl_tiles t = fills ? large : small;
    while (t.down * t.across > qrt_cl_device_of(queue)->group_size)
        *(t.down > t.across ? &t.down : &t.across) /= 2;
    return t;
}

size_t qrt_cl_apply_tiles(qrt_cl_tiles t, qrt_cl_variant *variant)
{
    const size_t used = strlen(variant->options);
    snprintf(variant->options + used, sizeof variant->options - used,
             " -DDOWN=%zu -DACROSS=%zu -DQUADS=%zu", t.down, t.across, t.quads);
    return tile_count(t) * t.down * t.across;
}
