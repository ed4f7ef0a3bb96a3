/* Plans the sweeps that sum a tile of embedding bags, and stages the rows of wide tables for them.
 */
#include "cpu_kernels/vector/bags/sums.h"

#define MAX_DIRECT_SWEEPS 3
#define DIRECT_RUN_BYTES 12288u

/* Spreads a row's prefetches evenly over the panel's bytes: staging prefetches the first byte, and
 * the last prefetch is at the row's bias. They alternate between the ends, since in order they
 * would start the hardware prefetcher on the rows that follow. */
static void plan_prefetches(qrt_summer *s)
{
    const size_t bits = qrt_elem_bits(s->table->type), first = s->first_column * bits / 8;
    const size_t last_byte = s->table->stride - 1, count = s->prefetch_count;
    const bool ends_row = s->first_column + s->columns == s->table->dim;
    const size_t span = ends_row ? last_byte - first : s->columns * bits / 8;
    const size_t gap = span * 256 / (count ? count : 1);
    for (size_t i = 0; i < count + 3; i++) {
        const size_t nth = i % 2 ? 1 + i / 2 : count - i / 2;
        s->prefetch_offsets[i] = i && i < count ? first + nth * gap / 256 : last_byte;
    }
}

/* Staging costs about what a few sweeps save by not reading float32 scales from a cache. */
static bool is_worth_staging(const qrt_bag_table *table, size_t sweep_columns)
{
    const size_t direct_sweeps = is_cached(table) && !table->half_params ? MAX_DIRECT_SWEEPS : 1;
    return table->dim > direct_sweeps * sweep_columns;
}

static void plan_sweeps(qrt_summer *s, bool denormal)
{
    const qrt_elem type = s->table->type;
    const uint32_t lanes = (uint32_t)s->set->lanes, most = MAX_VECTORS * lanes;
    const uint32_t group = (uint32_t)group_columns(type, lanes);
    const uint32_t groups = ((uint32_t)s->columns + group - 1) / group;
    const uint32_t count = ((uint32_t)s->columns + most - 1) / most;
    s->sweep_count = count;
    s->denormal = denormal;
    s->staged = is_worth_staging(s->table, most);
    s->prefetch_count = s->gain_count = 0;
    size_t column = 0;
    for (uint32_t i = 0; i < count; i++) {
        const size_t width = (size_t)(groups / count + (i < groups % count)) * group;
        const size_t kept = qrt_sums_overshoot(s) ? width : min_size(width, s->columns - column);
        s->sweeps[i] = (qrt_bag_sweep){s->set->find(s->table, width / lanes, s->staged, denormal),
                                       (s->first_column + column) * qrt_elem_bits(type) / 8, column,
                                       kept - group};
        s->prefetch_count += prefetches_per_row(type, width);
        column += width;
    }
    if (s->staged)
        plan_prefetches(s);
}

bool qrt_plan_sums(qrt_summer *summer, qrt_tile *tile, size_t count, bool weighted)
{
    assert(count <= QRT_BLOCK_ROWS && summer->columns <= PANEL_COLUMNS);
    const qrt_bag_table *table = summer->table;
    const double greatest = (double)table->max_param * tile->greatest_weight;
    const double least = (double)table->min_param * tile->least_weight;
    if (is_quantized_table(table->type) && greatest >= 0x1p92)
        return false;
    /* Within these bounds the gain overflows nothing, and the scaled sums keep all their bits. */
    const bool denormal = summer->set->denormal_types >> table->type & 1 && greatest < 0x1p26 &&
                          least >= 0x1p-72 && tile->greatest_weight < 0x1p31f;
    if (!summer->sweep_count || denormal != summer->denormal)
        plan_sweeps(summer, denormal);
    const __m256 gain = _mm256_set1_ps(denormal ? QRT_DENORMAL_GAIN : 1);
    for (size_t i = 0; weighted && denormal && i < count; i += 8)
        _mm256_storeu_ps(tile->weights + i, times(gain, _mm256_loadu_ps(tile->weights + i)));
    for (size_t i = summer->gain_count; !weighted && i < count; i += 8)
        _mm256_storeu_ps(tile->weights + i, gain);
    summer->gain_count = max_size(summer->gain_count, ceil_div(count, 8) * 8);
    return true;
}

/* `source` is the type of the scales and biases, and QRT_U8 where rows have none. */
INLINE void stage_rows(qrt_summer *s, const qrt_bag_run *run, qrt_elem source)
{
    const uint8_t *const *rows = run->rows;
    const float *weights = run->factors;
    const size_t params_at = run->params_at, prefetch_count = s->prefetch_count;
    const size_t first_byte = s->sweeps[0].codes_at;
    const __m256i first_offsets = load_256(s->prefetch_offsets);
    const uint8_t **prefetch_addresses = s->prefetch_addresses;
    for (size_t bag = 0, i = run->begin; bag < run->bag_count; bag++) {
        __m128 sums = _mm_setzero_ps();
        for (const size_t end = run->ends[bag]; i < end;
             i++, prefetch_addresses += prefetch_count) {
            /* Close together, so that the rows' page walks overlap. */
            __builtin_prefetch(rows[i + RESOLVED_AHEAD] + first_byte);
            const __m256i prefetch_rows = broadcast_64(rows + i + AHEAD);
            store_bytes(prefetch_addresses, _mm256_add_epi64(prefetch_rows, first_offsets), 32);
            for (size_t n = 4; n < prefetch_count; n += 4)
                store_bytes(prefetch_addresses + n,
                            _mm256_add_epi64(prefetch_rows, load_256(s->prefetch_offsets + n)), 32);
            __m128 params = _mm_broadcast_ss(weights + i);
            if (source != QRT_U8) {
                params *= source == QRT_F16 ? _mm_cvtph_ps(_mm_loadu_si32(rows[i] + params_at))
                                            : _mm_castsi128_ps(_mm_loadu_si64(rows[i] + params_at));
                sums += params;
            }
            s->scales[i] = params[0];
        }
        s->biases[bag] = sums[1];
    }
}

static void run_sweeps(const qrt_summer *s, qrt_bag_run *run)
{
    for (size_t i = 0; i < s->sweep_count; i++)
        s->sweeps[i].kernel(run, &s->sweeps[i]);
}

static void run_staged(qrt_summer *s, const qrt_tile *tile, qrt_bag_run *run)
{
    run->factors = tile->weights;
    if (!is_quantized_table(s->table->type))
        stage_rows(s, run, QRT_U8);
    else if (s->table->half_params)
        stage_rows(s, run, QRT_F16);
    else
        stage_rows(s, run, QRT_F32);
    run->factors = s->scales;
    run->prefetch_addresses = s->prefetch_addresses;
    run_sweeps(s, run);
}

void qrt_sum_bags(qrt_summer *summer, const qrt_tile *tile, const qrt_bag_list *bags)
{
    qrt_bag_run run = {.rows = tile->rows,
                       .factors = tile->weights,
                       .begin = bags->at,
                       .out_stride = bags->out_stride,
                       .params_at = summer->table->params_at,
                       .biases = summer->biases,
                       .carry = summer->carry};
    if (summer->sweep_count == 1 && !summer->staged) {
        run.ends = bags->singles ? NULL : bags->ends;
        run.mean_scales = bags->mean_scales;
        run.bag_count = bags->count;
        run.out = bags->out;
        run_sweeps(summer, &run);
        return;
    }
    /* Later sweeps must find the rows of a run still in L1. */
    const size_t room =
        summer->staged ? QRT_CHUNK_ROWS : DIRECT_RUN_BYTES / (uint32_t)summer->table->stride;
    for (size_t bag = 0; bag < bags->count;) {
        const uint32_t limit = (uint32_t)(run.begin + room);
        run.ends = bags->ends + bag;
        run.mean_scales = bags->mean_scales ? bags->mean_scales + bag : NULL;
        run.out = bags->out + bag * bags->out_stride;
        run.bag_count = 1;
        const size_t most = run.resumes ? 1 : min_size(bags->count - bag, room);
        while (run.bag_count < most && run.ends[run.bag_count] <= limit)
            run.bag_count++;
        run.finishes = !summer->staged || run.ends[0] <= limit;
        if (!run.finishes)
            run.ends = &limit;
        if (summer->staged)
            run_staged(summer, tile, &run);
        else
            run_sweeps(summer, &run);
        run.begin = run.ends[run.bag_count - 1];
        run.resumes = !run.finishes;
        bag += run.finishes ? run.bag_count : 0;
    }
}
