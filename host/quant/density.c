#include "quant/density.h"

#include "core/memory.h"

#include <math.h>

/* The search shrinks the step by this factor, and then looks closer at each side of the best. */
#define COARSE_FACTOR 0.96
#define MAX_COARSE_TRIALS 400
#define FINE_SPACING 0.0025
#define FINE_TRIALS 16

/* `counts` starts at the bin next to zero and goes on by `stride`. */
static void fill_side(qrt_density_side *side, const int64_t *counts, ptrdiff_t stride, double least)
{
    double sum = 0;
    for (int32_t i = side->cell_count - 1; i >= 0; i--) {
        const double count = (double)counts[i * stride];
        const double high = QRT_MIN(i + 1, side->greatest), low = QRT_MIN(QRT_MAX(i, least), high);
        side->cells[i] = (qrt_density_cell){
            low, high, count, high > low ? count / (2 * (high - low)) : 0, side->count, sum};
        side->count += count;
        sum += count * (low + high) / 2;
        side->sum_of_squares += count * (low * low + low * high + high * high) / 3;
    }
}

qrt_status qrt_density_init(qrt_density *density, const qrt_bins *bins, float least, float greatest)
{
    const qrt_grid grid = bins->grid;
    qrt_density_cell *cells = qrt_malloc((size_t)grid.below + (size_t)grid.above, sizeof *cells);
    if (!cells)
        return QRT_ERR_MEMORY;
    const double low = ldexp(least, -grid.exponent), high = ldexp(greatest, -grid.exponent);
    *density = (qrt_density){{cells, grid.below, .greatest = QRT_MAX(-low, 0)},
                             {cells + grid.below, grid.above, .greatest = QRT_MAX(high, 0)}};
    if (grid.below)
        fill_side(&density->below, bins->counts + grid.below - 1, -1, -high);
    fill_side(&density->above, bins->counts + grid.below, 1, low);
    return QRT_OK;
}

void qrt_density_free(qrt_density *density)
{
    free(density->below.cells);
}

double qrt_density_cut(const qrt_density_side *side, double count)
{
    for (int32_t i = side->cell_count - 1; i >= 0; i--) {
        const qrt_density_cell *cell = &side->cells[i];
        if (cell->count_beyond + cell->count > count)
            return cell->high -
                   (cell->high - cell->low) * (count - cell->count_beyond) / cell->count;
    }
    return 0;
}

/* The sum of max(value - threshold, 0). */
static double excess(const qrt_density_side *side, double threshold)
{
    if (threshold >= side->greatest)
        return 0;
    const qrt_density_cell *cell = &side->cells[(int32_t)threshold];
    const double gap = cell->high - threshold;
    const double within = threshold <= cell->low
                              ? cell->count * ((cell->low + cell->high) / 2 - threshold)
                              : cell->half_density * gap * gap;
    return cell->sum_beyond - threshold * cell->count_beyond + within;
}

typedef struct budget {
    int32_t steps, most_below, most_above;
} budget;

typedef struct trial {
    qrt_levels levels;
    double error;
} trial;

/* With only the level zero, the error is the sum of squares. The level k * step then takes
 * 2 * step * excess((k - 1/2) * step) off it, whatever lies further out. Those gains shrink with k,
 * so taking the greater of the two sides' next gains finds the best zero point too. */
static trial try_step(const qrt_density *d, const budget *b, double step)
{
    int32_t below = 0, above = 0;
    double gain = 0, down = excess(&d->below, step / 2), up = excess(&d->above, step / 2);
    while (below + above < b->steps) {
        if (above == b->most_above || (below < b->most_below && down > up)) {
            gain += down;
            down = excess(&d->below, (++below + 0.5) * step);
        } else {
            gain += up;
            up = excess(&d->above, (++above + 0.5) * step);
        }
    }
    return (trial){{step, below},
                   d->below.sum_of_squares + d->above.sum_of_squares - 2 * step * gain};
}

static double keep_better(trial *best, trial next)
{
    if (next.error < best->error)
        *best = next;
    return next.error;
}

void qrt_density_search(const qrt_density *density, int32_t steps, bool symmetric,
                        qrt_levels *levels)
{
    const double count = density->below.count + density->above.count;
    const double below = density->below.greatest, above = density->above.greatest;
    budget b = {steps, levels->below, steps - levels->below};
    trial best = try_step(density, &b, levels->step);
    /* Values that all lie on the levels, as 8-bit pixels do, seem to be up to a bin away from them.
     * An error of that size tells nothing if the levels are several bins apart. */
    if (levels->step >= 3 && best.error <= count / 3)
        return;

    /* The search starts from a step that clips nothing. */
    double step;
    if (symmetric || below == 0 || above == 0) {
        step = QRT_MAX(below / QRT_MAX(b.most_below, 1), above / QRT_MAX(b.most_above, 1));
    } else {
        b.most_below = b.most_above = steps;
        step = (below + above) / (steps - 1);
    }
    for (int i = 0; i < MAX_COARSE_TRIALS; i++) {
        /* What rounding cannot explain is clipping, and shorter steps only clip more. */
        const double error = keep_better(&best, try_step(density, &b, step));
        if (error - count * step * step / 4 > best.error)
            break;
        step *= COARSE_FACTOR;
    }
    const double centre = best.levels.step;
    for (int i = -FINE_TRIALS; i <= FINE_TRIALS; i++)
        keep_better(&best, try_step(density, &b, centre * (1 + i * FINE_SPACING)));
    *levels = best.levels;
}
