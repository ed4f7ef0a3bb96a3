/* Passes qrt's counts on to Triton's metrics endpoint. */
#include "backend.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef enum family {
    DEVICE_SECONDS,
    SATURATED_VALUES,
    QUANTIZED_VALUES,
    FALLBACKS,
    UNKNOWN_IDS,
    CACHE_HITS,
    CACHE_MISSES,
    DELTAS,
    FAMILY_COUNT
} family;

static const struct {
    const char *name, *label, *description;
} families[FAMILY_COUNT] = {
    [DEVICE_SECONDS] = {"qrt_device_seconds_total", "device", "Time in kernels and transfers"},
    [SATURATED_VALUES] = {"qrt_saturated_values_total", "node", "Codes at an end of their range"},
    [QUANTIZED_VALUES] = {"qrt_quantized_values_total", "node", "Static codes made"},
    [FALLBACKS] = {"qrt_fallbacks_total", "device", "Times that the CPU took over from a device"},
    [UNKNOWN_IDS] = {"qrt_unknown_ids_total", "table", "Ids that were skipped or given a default"},
    [CACHE_HITS] = {"qrt_cache_hits_total", "table", "Ids whose row was in the row cache"},
    [CACHE_MISSES] = {"qrt_cache_misses_total", "table", "Ids whose row had to be fetched"},
    [DELTAS] = {"qrt_deltas_total", "outcome", "Delta files that were applied or refused"},
};

struct metric_families {
    triton_metric_family *of[FAMILY_COUNT];
};

/* A count that qrt keeps. */
typedef struct series {
    family family;
    triton_metric *metric;
    size_t subject;            /* The number of its device, or the value of its node or table. */
    _Atomic uint64_t reported; /* For a count that only grows. */
} series;

/* Those of the context and the tables, which any instance may report. */
struct model_metrics {
    triton_metric *deltas[2]; /* Refused, applied. */
    size_t count;
    series series[];
};

/* Those of one session. */
struct instance_metrics {
    qrt_timing *timings; /* By device. */
    size_t count;
    series series[];
};

triton_error *create_families(metric_families **out)
{
    if (!(*out = calloc(1, sizeof **out)))
        return out_of_memory();
    for (size_t i = 0; i < FAMILY_COUNT; i++)
        TRY(TRITONSERVER_MetricFamilyNew(&(*out)->of[i], TRITON_COUNTER, families[i].name,
                                         families[i].description));
    return NULL;
}

void release_families(metric_families *all)
{
    for (size_t i = 0; all && i < FAMILY_COUNT; i++)
        if (all->of[i])
            log_error(TRITONSERVER_MetricFamilyDelete(all->of[i]));
    free(all);
}

static triton_error *create_metric(const served_model *served, family f, const char *label,
                                   triton_metric **out)
{
    triton_label *labels[] = {
        TRITONSERVER_ParameterNew("model", TRITON_STRING_LABEL, served->name),
        TRITONSERVER_ParameterNew("version", TRITON_STRING_LABEL, served->version),
        TRITONSERVER_ParameterNew(families[f].label, TRITON_STRING_LABEL, label)};
    triton_error *error = TRITONSERVER_MetricNew(out, served->families->of[f], labels, 3);
    for (size_t i = 0; i < 3; i++)
        TRITONSERVER_ParameterDelete(labels[i]);
    return error;
}

static triton_error *start_series(const served_model *served, family f, const char *label,
                                  size_t subject, series *s)
{
    s->family = f;
    s->subject = subject;
    return create_metric(served, f, label, &s->metric);
}

static void release_metric(triton_metric *metric)
{
    if (metric)
        log_error(TRITONSERVER_MetricDelete(metric));
}

static void add(triton_metric *metric, double amount)
{
    if (amount > 0)
        log_error(TRITONSERVER_MetricIncrement(metric, amount));
}

/* The first two are known without starting the OpenCL drivers. */
static const char *device_name(const served_model *served, size_t device)
{
    if (device < 2)
        return device ? "cpu" : "reference";
    return qrt_device_describe(served->context, device)->name;
}

triton_error *create_model_metrics(served_model *served, const qrt_model *model)
{
    const qrt_graph *graph = qrt_model_graph(model);
    const size_t nodes = qrt_graph_describe(graph)->node_count;
    model_metrics *m = served->metrics =
        calloc(1, sizeof *m + (served->device_count + 3 * nodes) * sizeof(series));
    if (!m)
        return out_of_memory();
    TRY(create_metric(served, DELTAS, "refused", &m->deltas[false]));
    TRY(create_metric(served, DELTAS, "applied", &m->deltas[true]));
    for (size_t device = 2; device < served->device_count; device++)
        TRY(start_series(served, FALLBACKS, device_name(served, device), device,
                         &m->series[m->count++]));
    for (qrt_value value = 1; value <= nodes; value++) {
        const qrt_node_info *node = qrt_graph_node(graph, value);
        const family last = qrt_table_source(node->table) ? CACHE_MISSES : UNKNOWN_IDS;
        for (family f = UNKNOWN_IDS; node->table && f <= last; f++)
            TRY(start_series(served, f, node->name, value, &m->series[m->count++]));
    }
    return NULL;
}

void release_model_metrics(model_metrics *metrics)
{
    if (!metrics)
        return;
    release_metric(metrics->deltas[false]);
    release_metric(metrics->deltas[true]);
    for (size_t i = 0; i < metrics->count; i++)
        release_metric(metrics->series[i].metric);
    free(metrics);
}

/* The versions of a table share their counts, and a delta changes no node's number. */
static uint64_t read_total(const instance *self, const series *s)
{
    if (s->family == FALLBACKS) {
        qrt_health health = {0};
        qrt_device_health(self->model->context, device_name(self->model, s->subject), &health);
        return health.fallbacks;
    }
    const qrt_graph *graph = qrt_model_graph(qrt_session_model(self->session));
    const qrt_table *table = qrt_graph_node(graph, (qrt_value)s->subject)->table;
    if (s->family == UNKNOWN_IDS)
        return qrt_table_describe(table)->has_keys ? qrt_table_unknown_keys(table)
                                                   : qrt_table_skipped(table);
    qrt_row_source_stats stats = {0};
    qrt_row_source_read_stats(qrt_table_source(table), &stats);
    return s->family == CACHE_HITS ? stats.hits : stats.misses;
}

/* The rows that a warm-up has looked up are no traffic. */
static void forget_warm_up(const instance *self)
{
    model_metrics *shared = self->model->metrics;
    for (series *s = shared->series; s < shared->series + shared->count; s++)
        if (s->family != FALLBACKS)
            s->reported = read_total(self, s);
}

triton_error *create_instance_metrics(instance *self)
{
    const served_model *served = self->model;
    const qrt_graph *graph = qrt_model_graph(qrt_session_model(self->session));
    const size_t nodes = qrt_graph_describe(graph)->node_count;
    instance_metrics *m = self->metrics =
        calloc(1, sizeof *m + (served->device_count + 2 * nodes) * sizeof(series));
    if (!m || !(m->timings = calloc(served->device_count, sizeof *m->timings)))
        return out_of_memory();
    for (size_t device = 0; device < served->device_count; device++)
        TRY(start_series(served, DEVICE_SECONDS, device_name(served, device), device,
                         &m->series[m->count++]));
    for (qrt_value value = 1; value <= nodes; value++) {
        qrt_saturation counts;
        TRY(error_of(qrt_session_saturation(self->session, value, &counts)));
        for (family f = SATURATED_VALUES; counts.is_counted && f <= QUANTIZED_VALUES; f++)
            TRY(start_series(served, f, qrt_graph_node(graph, value)->name, value,
                             &m->series[m->count++]));
    }
    forget_warm_up(self);
    return error_of(qrt_stream_time_devices(qrt_session_stream(self->session), m->timings,
                                            served->device_count));
}

void release_instance_metrics(instance_metrics *metrics)
{
    if (!metrics)
        return;
    for (size_t i = 0; i < metrics->count; i++)
        release_metric(metrics->series[i].metric);
    free(metrics->timings);
    free(metrics);
}

static void report_total(const instance *self, series *s)
{
    const uint64_t total = read_total(self, s);
    uint64_t reported = s->reported;
    while (reported < total)
        if (atomic_compare_exchange_weak(&s->reported, &reported, total)) {
            add(s->metric, (double)(total - reported));
            return;
        }
}

static double read_session_count(const instance *self, const series *s)
{
    if (s->family == DEVICE_SECONDS) {
        const qrt_timing *timing = &self->metrics->timings[s->subject];
        return timing->kernel_seconds + timing->transfer_seconds;
    }
    qrt_saturation counts = {0};
    qrt_session_saturation(self->session, (qrt_value)s->subject, &counts);
    return (double)(s->family == SATURATED_VALUES ? counts.saturated : counts.total);
}

void report_runs(instance *self)
{
    instance_metrics *own = self->metrics;
    for (size_t i = 0; i < own->count; i++)
        add(own->series[i].metric, read_session_count(self, &own->series[i]));
    memset(own->timings, 0, self->model->device_count * sizeof *own->timings);
    qrt_session_reset_saturation(self->session);
    model_metrics *shared = self->model->metrics;
    for (size_t i = 0; i < shared->count; i++)
        report_total(self, &shared->series[i]);
}

void report_delta(const served_model *served, bool was_applied)
{
    add(served->metrics->deltas[was_applied], 1);
}
