/* Tries every choice of each tunable, one tunable after the other. */
#include "common/cli.h"
#include "qbench/calibrate.h"
#include "qbench/ladder.h"
#include "qbench/race.h"
#include "qbench/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A case grows until the kernel takes this long, and so outweighs its launch. */
#define LONG_ENOUGH_SECONDS 500e-6
/* A choice replaces the default only if it wins by more than the noise. */
#define MIN_GAIN 0.03
/* Close choices need more samples than an op's sizes do. */
#define TIME_FACTOR 10

#define BAGS(type, width)                                                                          \
    {                                                                                              \
        .dtype = (type), .rows = 2000000, .dim = (width), .tables = 1, .batch = 256, .bag = 20     \
    }
#define NORM(last)                                                                                 \
    {                                                                                              \
        .dtype = QRT_UINT8, .extents = {4, {1, 64, 56, 56}}, .channels_last = (last)               \
    }
#define LINEAR(count)                                                                              \
    {                                                                                              \
        .dtype = QRT_UINT8, .extents = {2, {(count), 1024}}, .outputs = 1024                       \
    }

static const struct workload {
    const char *tunable, *op;
    bool grows;
    case_shape shapes[4]; /* Ends with one that has no dtype. */
} workloads[] = {
    {"bag_group_size", "embedding_bag", true, {BAGS(QRT_UINT4, 128)}},
    {"bag_rows_in_flight_8_bits",
     "embedding_bag",
     true,
     {BAGS(QRT_UINT8, 128), BAGS(QRT_UINT8, 32)}},
    {"bag_rows_in_flight_4_bits",
     "embedding_bag",
     true,
     {BAGS(QRT_UINT4, 128), BAGS(QRT_UINT4, 32)}},
    {"bag_rows_in_flight_2_bits",
     "embedding_bag",
     true,
     {BAGS(QRT_UINT2, 256), BAGS(QRT_UINT2, 64)}},
    {"channel_map_items_per_unit", "batch_norm", true, {NORM(false), NORM(true)}},
    {"statistics_items_per_unit",
     "value_range",
     true,
     {{.dtype = QRT_FLOAT32, .extents = {2, {256, 1024}}}}},
    {"bmm_tile_rows", "bmm", true, {{.dtype = QRT_FLOAT32, .extents = {4, {2, 256, 256, 256}}}}},
    {"int8_tensor_cores", "linear", true, {LINEAR(128)}},
    {"int8_tile_rows", "linear", true, {LINEAR(128)}},
    {"int8_few_rows", "linear", false, {LINEAR(8), LINEAR(16), LINEAR(32)}},
};

static const struct workload *workload_of(const char *tunable)
{
    for (size_t i = 0; i < COUNT_OF(workloads); i++)
        if (strcmp(workloads[i].tunable, tunable) == 0)
            return &workloads[i];
    cli_fail("there is no case to tune %s with", tunable);
}

static void grow(ladder *l, const char *device)
{
    double seconds = 0;
    do {
        runner *alone = cli_calloc(1, sizeof *alone);
        *alone = (runner){.b = &l->b, .device = device, .memory = device};
        race(alone, 1, 0);
        seconds = alone->seconds;
        release_runners(alone, 1);
    } while (seconds > 0 && seconds < LONG_ENOUGH_SECONDS && ladder_climb(l, 1));
}

/* Multiplies each choice's entry by its time. Each needs an op of its own, since an op keeps the
 * kernel that it first ran with. */
static void race_choices(const ladder *grown, const char *device, const qrt_tunable *tunable,
                         double *products)
{
    const benchmark *b = &grown->b;
    const size_t count = tunable->choice_count;
    ladder *cases = cli_calloc(count, sizeof *cases);
    runner *runners = cli_calloc(count, sizeof *runners);
    case_shape shape = grown->shape;
    shape.table = b->c.feature_count ? b->c.features[0].table : NULL;
    for (size_t i = 0; i < count; i++) {
        ladder_start_at(&cases[i], b->command, b->context, b->generator, &shape);
        runners[i] = (runner){.b = &cases[i].b,
                              .device = device,
                              .memory = device,
                              .tunable = tunable->name,
                              .value = tunable->choices[i]};
    }
    race(runners, count, TIME_FACTOR * b->command->seconds);
    for (size_t i = 0; i < count; i++) {
        products[i] *= runners[i].seconds;
        ladder_release(&cases[i]);
    }
    release_runners(runners, count);
    free(cases);
}

static json_t *tune_one(const command *c, qrt_context *context, const char *device,
                        const qrt_tunable *tunable, const struct workload *work)
{
    double *seconds = cli_calloc(tunable->choice_count, sizeof *seconds);
    int cases = 0;
    for (size_t i = 0; i < tunable->choice_count; i++)
        seconds[i] = 1;
    for (const case_shape *shape = work->shapes; shape->dtype; shape++, cases++) {
        ladder l;
        ladder_start_at(&l, c, context, case_generator_find(work->op), shape);
        cli_check(qrt_tunable_set(context, device, tunable->name, tunable->choices[0]));
        if (work->grows)
            grow(&l, device);
        race_choices(&l, device, tunable, seconds);
        ladder_release(&l);
    }
    json_t *choices = json_array();
    size_t best = 0;
    for (size_t i = 0; i < tunable->choice_count; i++) {
        seconds[i] = pow(seconds[i], 1.0 / cases);
        const double to_beat = best ? seconds[best] : (1 - MIN_GAIN) * seconds[0];
        best = seconds[i] > 0 && seconds[i] < to_beat ? i : best;
        json_array_append_new(choices, json_made(json_pack("{si so}", "value", tunable->choices[i],
                                                           "seconds", json_measured(seconds[i]))));
    }
    free(seconds);
    cli_check(qrt_tunable_set(context, device, tunable->name, tunable->choices[best]));
    return json_made(json_pack("{ss si so}", "name", tunable->name, "value", tunable->choices[best],
                               "choices", choices));
}

json_t *tune_kernels(const command *c, qrt_context *context, const char *device)
{
    json_t *tuned = json_made(json_array());
    qrt_tunable tunable;
    for (size_t i = 0; qrt_tunable_get(context, device, i, &tunable); i++) {
        const struct workload *work = workload_of(tunable.name);
        if (c->op && strcmp(c->op, work->op) != 0)
            continue;
        cli_note("%s: tuning %s", device, tunable.name);
        json_array_append_new(tuned, tune_one(c, context, device, &tunable, work));
    }
    return tuned;
}
