#include "quant/bins.h"

#include "ops/statistics.h"

#include <math.h>
#include <string.h>

int32_t qrt_grid_bin(const qrt_grid *grid, float value)
{
    return (int32_t)floor(ldexp(value, -grid->exponent));
}

qrt_grid qrt_grid_for(float least, float greatest, int32_t capacity)
{
    const float low = QRT_MIN(least, 0), high = QRT_MAX(greatest, 0);
    qrt_grid grid = {QRT_MIN_BIN_EXPONENT, 0, 1};
    if (low == high)
        return grid;
    /* No bin narrower than this can do. */
    grid.exponent = QRT_MAX(grid.exponent, ilogb(((double)high - low) / capacity));
    for (;; grid.exponent++) {
        grid.below = -qrt_grid_bin(&grid, low);
        grid.above = qrt_grid_bin(&grid, high) + 1;
        if (grid.below + grid.above <= capacity)
            return grid;
    }
}

void qrt_bins_add(qrt_bins *bins, const int64_t *counts, qrt_grid theirs)
{
    const int shift = QRT_MIN(bins->grid.exponent - theirs.exponent, 31);
    int64_t *to = bins->counts + bins->grid.below;
    const int64_t *from = counts + theirs.below;
    if (shift == 0) /* The usual case, which the compiler can vectorize. */
        for (int32_t i = -theirs.below; i < theirs.above; i++)
            to[i] += from[i];
    else
        for (int32_t i = -theirs.below; i < theirs.above; i++)
            to[i >> shift] += from[i];
}

void qrt_bins_grow(qrt_bins *bins, qrt_grid grid)
{
    const qrt_grid old = bins->grid;
    int64_t *counts = bins->counts;
    bins->grid = grid;
    if (grid.exponent == old.exponent && grid.below == old.below)
        return;
    bins->counts = memset(bins->spare, 0, (size_t)bins->capacity * sizeof *counts);
    bins->spare = counts;
    qrt_bins_add(bins, counts, old);
}
