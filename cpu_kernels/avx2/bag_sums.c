#include "cpu_kernels/avx2/bag_sums.h"

/* Spreads the probes evenly over the panel's bytes of a row, with the last at the row's bias. They
 * alternate between the ends, since in order they would set the hardware fetching the next rows. */
static void plan_probes(qrt_summer *s)
{
    const size_t bits = qrt_elem_bits(s->table->type), first = s->first_column * bits / 8;
    const size_t last_byte = s->table->stride - 1, count = s->probe_count;
    const bool ends_row = s->first_column + s->columns == s->table->dim;
    const size_t span = ends_row ? last_byte - first : s->columns * bits / 8;
    const size_t gap = count > 1 ? span * 256 / (count - 1) : 0;
    for (size_t i = 0; i < count + 3; i++) {
        const size_t nth = i % 2 ? i / 2 : count - 1 - i / 2;
        s->probe_offsets[i] = i && i < count ? first + nth * gap / 256 : last_byte;
    }
}

static void plan_passes(qrt_summer *s, bool denormal)
{
    const size_t bits = qrt_elem_bits(s->table->type);
    const uint32_t groups = (uint32_t)(s->columns + GROUP_COLUMNS - 1) / GROUP_COLUMNS;
    const uint32_t count = (groups + MAX_GROUPS - 1) / MAX_GROUPS;
    s->pass_count = count;
    s->denormal = denormal;
    s->staged = s->table->dim > (size_t)MAX_GROUPS * GROUP_COLUMNS;
    s->overshoots = s->columns < GROUP_COLUMNS || s->columns * bits % 8;
    s->probe_count = 0;
    size_t column = 0;
    for (uint32_t i = 0; i < count; i++) {
        const size_t width = groups / count + (i < groups % count),
                     next = column + width * GROUP_COLUMNS;
        const size_t end = s->overshoots ? next : min_size(next, s->columns);
        s->passes[i] =
            (qrt_pass){qrt_find_pass(s->table, width, s->staged, denormal),
                       (s->first_column + column) * bits / 8, column, end - column - GROUP_COLUMNS};
        s->probe_count += probes_per_step(s->table->type, width);
        column = next;
    }
    if (s->staged)
        plan_probes(s);
}

bool qrt_plan_sums(qrt_summer *summer, qrt_tile *tile, size_t count, bool weighted)
{
    const qrt_bag_table *table = summer->table;
    const double greatest = (double)table->greatest_param * tile->greatest_weight;
    const double least = (double)table->least_param * tile->least_weight;
    if (is_coded(table->type) && greatest >= 0x1p92)
        return false;
    /* Within these bounds the gain overflows nothing, and the scaled sums keep all their bits. */
    const bool denormal = summer->may_use_denormals && is_coded(table->type) && greatest < 0x1p26 &&
                          least >= 0x1p-72 && tile->greatest_weight < 0x1p31f;
    if (!summer->pass_count || denormal != summer->denormal)
        plan_passes(summer, denormal);
    const __m256 gain = _mm256_set1_ps(denormal ? QRT_DENORMAL_GAIN : 1);
    for (size_t i = 0; i < count; i += 8)
        _mm256_storeu_ps(tile->weights + i,
                         weighted ? _mm256_mul_ps(gain, _mm256_loadu_ps(tile->weights + i)) : gain);
    return true;
}

/* `source` is the type of the scales and biases, and QRT_U8 where rows have none. */
INLINE void stage_rows(qrt_summer *s, const qrt_bag_run *run, qrt_elem source)
{
    const uint8_t *const *rows = run->rows;
    const float *weights = run->factors;
    const size_t params_at = run->params_at, probe_count = s->probe_count;
    const size_t first_byte = s->passes[0].codes_at;
    const __m256i first_offsets = load_256(s->probe_offsets);
    const uint8_t **probes = s->probes;
    for (size_t bag = 0, i = 0; bag < run->bag_count; bag++) {
        __m128 sums = _mm_setzero_ps();
        for (const size_t end = i + run->lengths[bag]; i < end; i++, probes += probe_count) {
            /* Close together, so that the rows' page walks overlap. */
            __builtin_prefetch(rows[i + RESOLVED_AHEAD] + first_byte);
            const __m256i coming = broadcast_64(rows + i + AHEAD);
            store_bytes(probes, _mm256_add_epi64(coming, first_offsets), 32);
            for (size_t n = 4; n < probe_count; n += 4)
                store_bytes(probes + n, _mm256_add_epi64(coming, load_256(s->probe_offsets + n)),
                            32);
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

static void run_passes(qrt_summer *s, qrt_bag_run *run)
{
    if (s->staged) {
        if (!is_coded(s->table->type))
            stage_rows(s, run, QRT_U8);
        else if (s->table->half_params)
            stage_rows(s, run, QRT_F16);
        else
            stage_rows(s, run, QRT_F32);
        run->factors = s->scales;
        run->probes = s->probes;
    }
    for (size_t i = 0; i < s->pass_count; i++)
        s->passes[i].kernel(run, &s->passes[i]);
}

/* Takes the bags up to the next long one, or as many as can be staged. Returns their rows. */
static size_t take_short_bags(const qrt_summer *s, const uint16_t *lengths, size_t left,
                              size_t *count)
{
    const size_t room = s->staged ? QRT_CHUNK_ROWS : QRT_BLOCK_ROWS;
    size_t taken = 0, rows = 0;
    left = min_size(left, room);
    while (taken < left && lengths[taken] <= QRT_CHUNK_ROWS && rows + lengths[taken] <= room)
        rows += lengths[taken++];
    *count = taken;
    return rows;
}

size_t qrt_sum_bags(qrt_summer *summer, const qrt_tile *tile, const qrt_bag_list *bags)
{
    qrt_bag_run run = {.params_at = summer->table->params_at,
                       .biases = summer->biases,
                       .out_stride = bags->out_stride,
                       .carry = summer->carry};
    size_t at = bags->at, summed = 0; /* The rows of a long bag that are already in the carry. */
    for (size_t bag = 0; bag < bags->count;) {
        const size_t left = bags->lengths[bag] - summed;
        const uint16_t chunk = (uint16_t)min_size(left, QRT_CHUNK_ROWS);
        size_t rows = chunk;
        run.lengths = &chunk;
        run.bag_count = 1;
        run.resumes = summed;
        run.finishes = chunk == left;
        if (!run.resumes && run.finishes) {
            run.lengths = bags->lengths + bag;
            rows = take_short_bags(summer, run.lengths, bags->count - bag, &run.bag_count);
        }
        run.rows = tile->rows + at;
        run.factors = tile->weights + at;
        run.shares = bags->shares + bag;
        run.out = bags->out + bag * bags->out_stride;
        run_passes(summer, &run);
        at += rows;
        summed = run.finishes ? 0 : summed + rows;
        bag += run.finishes ? run.bag_count : 0;
    }
    return at;
}
