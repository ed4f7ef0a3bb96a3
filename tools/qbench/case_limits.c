/* The memory system's limits for a case, on the device that ran it. */
#include "common/cli.h"
#include "limits/qrt_limits.h"
#include "qbench/bench.h"
#include "qbench/samples.h"

#include <stdlib.h>
#include <string.h>

#define TUNING_CALLS 3

typedef struct probe {
    benchmark *b;
    qrt_limits *limits;
    qrt_limits_lookup *lookups;
    int variant;
} probe;

static double copy_once(probe *p)
{
    return qrt_limits_copy(p->limits, (p->b->bytes + 1) / 2);
}

static double read_once(probe *p)
{
    return qrt_limits_read(p->limits, p->b->bytes);
}

static double touch_once(probe *p)
{
    benchmark_refresh(p->b);
    return qrt_limits_touch(p->limits, p->lookups, p->b->c.feature_count, p->variant);
}

/* The median after one call to warm up, or 0 if it cannot be measured. */
static double median_of(double (*once)(probe *), probe *p, int64_t repeats)
{
    if (once(p) < 0)
        return 0;
    samples s = samples_start(repeats, p->b->command->seconds / 16);
    while (samples_wanted(&s))
        samples_add(&s, once(p));
    const bool failed = samples_percentile(&s, 1) < 0;
    const double median = samples_finish(&s);
    return failed ? 0 : median;
}

static bool improves(double *best, double seconds)
{
    const bool better = seconds > 0 && (*best == 0 || seconds < *best);
    if (better)
        *best = seconds;
    return better;
}

/* The winner is timed again, since the least of several medians is partly luck. */
static double tuned_touch(probe *p)
{
    double best = 0;
    int winner = 0;
    for (p->variant = 0; p->variant < qrt_limits_touch_variants(p->limits); p->variant++)
        if (improves(&best, median_of(touch_once, p, TUNING_CALLS)))
            winner = p->variant;
    p->variant = winner;
    return median_of(touch_once, p, p->b->command->repeats);
}

/* NULL if the op has no tables, or if their rows do not lie where the indices point. */
static qrt_limits_lookup *list_lookups(const op_case *c)
{
    const qrt_table_info *first =
        c->feature_count ? qrt_table_describe(c->features[0].table) : NULL;
    if (!first || first->mapping || first->has_keys || !first->data)
        return NULL;
    const qrt_tensor_info *indices = qrt_tensor_describe(c->inputs[0]);
    const size_t index_bytes = dtype_bytes(indices->dtype);
    qrt_limits_lookup *lookups = cli_calloc(c->feature_count, sizeof *lookups);
    for (size_t i = 0; i < c->feature_count; i++) {
        const case_feature *f = &c->features[i];
        const qrt_table_info *table = qrt_table_describe(f->table);
        lookups[i] = (qrt_limits_lookup){
            .rows = table->data,
            .row_count = (size_t)table->rows,
            .row_bytes = table->row_bytes,
            .indices = (const uint8_t *)indices->data + (size_t)f->first_index * index_bytes,
            .index_count = (size_t)f->index_count,
            .index_bytes = index_bytes,
        };
    }
    return lookups;
}

/* Keeps the faster of each time, and releases `limits`. */
static void try_limits(benchmark *b, qrt_limits *limits, limit_times *best)
{
    if (!limits)
        return;
    probe p = {.b = b, .limits = limits, .lookups = list_lookups(&b->c)};
    improves(&best->copy, median_of(copy_once, &p, b->command->repeats));
    improves(&best->read, median_of(read_once, &p, b->command->repeats));
    if (p.lookups)
        improves(&best->touch, tuned_touch(&p));
    free(p.lookups);
    qrt_limits_release(limits);
}

limit_times measure_limits(benchmark *b, qrt_stream *stream, const result *r)
{
    limit_times best = {0};
    if (r->on_opencl) {
        void *context = NULL, *queue = NULL;
        cli_check(qrt_opencl_handles(stream, r->placement.device, &context, &queue));
        try_limits(b, qrt_limits_on_opencl(queue), &best);
        return best;
    }
    /* One thread can beat several on small work, and "cpu" is free to use one. */
    try_limits(b, qrt_limits_on_host(1), &best);
    const int threads = qrt_context_threads(b->context);
    if (threads > 1 && strcmp(r->placement.device, "cpu") == 0)
        try_limits(b, qrt_limits_on_host(threads), &best);
    return best;
}

double fraction_of_limit(const benchmark *b, const result *r)
{
    const double seconds = r->on_opencl ? r->kernel : r->median;
    const double limit = b->c.feature_count ? r->limits.touch
                         : b->c.scanned     ? r->limits.read
                                            : r->limits.copy;
    return seconds > 0 ? limit / seconds : 0;
}
