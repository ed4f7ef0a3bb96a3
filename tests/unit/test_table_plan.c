/* The planner, on described tables and GPUs. */
#include "runtime/spread/bin_packing.h"
#include "support.h"

#include <math.h>
#include <string.h>

#define GB UINT64_C(1000000000)
enum { TABLES = 26, DIM = 128 };

/* MLPerf's DLRMv2. */
static const int64_t rows[TABLES] = {
    40000000, 39060,    17295,    7424,     20265,  3,     7122, 1543, 63,
    40000000, 3067956,  405282,   10,       2209,   11938, 155,  4,    976,
    14,       40000000, 40000000, 40000000, 590152, 12973, 108,  36};
static const int lookups[TABLES] = {3, 2, 1, 2, 6, 1, 1,  1,   1,  7,  3, 8, 1,
                                    6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1};

static qrt_table_plan *plan_mlperf(qrt_dtype dtype, size_t gpu_count, qrt_described_gpu gpu)
{
    qrt_described_table tables[TABLES];
    qrt_described_gpu gpus[8] = {0};
    for (size_t i = 0; i < TABLES; i++)
        tables[i] = (qrt_described_table){rows[i], DIM, dtype, .lookups = lookups[i]};
    for (size_t i = 0; i < gpu_count; i++)
        gpus[i] = gpu;
    qrt_table_plan *plan;
    assert_succeeds(qrt_table_plan_create(tables, TABLES, gpus, gpu_count, &plan));
    return plan;
}

static void mlperf_leaves_the_least_traffic_to_the_cpu(void **state)
{
    (void)state;
    /* The five large tables have 3, 7, 12, 27 and 100 of the 214 lookups. */
    static const struct {
        qrt_dtype dtype;
        uint64_t row_bytes, gpus, gigabytes;
        int cpu_lookups;
    } cases[] = {
        {QRT_UINT4, 72, 1, 24, 0},
        {QRT_UINT4, 72, 2, 24, 0},
        {QRT_UINT4, 72, 8, 24, 0},
        {QRT_UINT4, 72, 1, 80, 0},
        {QRT_UINT4, 72, 2, 80, 0},
        {QRT_UINT4, 72, 8, 80, 0},
        {QRT_UINT8, 144, 1, 24, 3 + 7},
        {QRT_UINT8, 144, 2, 24, 0},
        {QRT_UINT8, 144, 8, 24, 0},
        {QRT_UINT8, 144, 1, 80, 0},
        {QRT_UINT8, 144, 2, 80, 0},
        {QRT_UINT8, 144, 8, 80, 0},
        /* A large table takes 20.48 GB, and 85% of 24 GB is 20.4. */
        {QRT_FLOAT32, 512, 1, 24, 149},
        {QRT_FLOAT32, 512, 2, 24, 149},
        {QRT_FLOAT32, 512, 8, 24, 149},
        {QRT_FLOAT32, 512, 1, 80, 3 + 7},
        {QRT_FLOAT32, 512, 2, 80, 0},
        {QRT_FLOAT32, 512, 8, 80, 0},
    };
    for (size_t c = 0; c < LENGTH(cases); c++) {
        const uint64_t memory = cases[c].gigabytes * GB, gpus = cases[c].gpus;
        qrt_table_plan *plan =
            plan_mlperf(cases[c].dtype, gpus, (qrt_described_gpu){.memory_bytes = memory});
        uint64_t bytes[8] = {0}, counts[8] = {0};
        int on_cpu = 0;
        for (size_t i = 0; i < TABLES; i++) {
            const int gpu = qrt_table_plan_gpu(plan, i);
            assert_in_range(gpu + 1, 0, gpus);
            if (gpu < 0) {
                on_cpu += lookups[i];
                continue;
            }
            bytes[gpu] += (uint64_t)rows[i] * cases[c].row_bytes;
            counts[gpu]++;
        }
        if (on_cpu != cases[c].cpu_lookups)
            fail_msg("case %zu leaves %d lookups:\n%s", c, on_cpu, qrt_table_plan_text(plan));
        for (size_t gpu = 0; gpu < gpus; gpu++) {
            assert_true(bytes[gpu] <= memory / 100 * 85);
            assert_in_range(counts[gpu], 1, TABLES / gpus + 2);
        }
        qrt_table_plan_release(plan);
    }
}

static void a_budget_replaces_the_default_and_the_plan_prints(void **state)
{
    (void)state;
    qrt_table_plan *plan = plan_mlperf(
        QRT_FLOAT32, 1, (qrt_described_gpu){.memory_bytes = 24 * GB, .budget_bytes = 23 * GB});
    assert_string_equal(qrt_table_plan_text(plan),
                        "device          size     budget  traffic  tables\n"
                        "opencl:0     22.6 GB    23.0 GB    77.1%  1-8, 10-18, 20, 22-25\n"
                        "cpu          81.9 GB               22.9%  0, 9, 19, 21\n");
    qrt_table_plan_release(plan);
    plan = plan_mlperf(QRT_UINT8, 0, (qrt_described_gpu){0});
    assert_non_null(strstr(qrt_table_plan_text(plan), "100.0%  0-25\n"));
    qrt_table_plan_release(plan);
}

static void a_faster_gpu_gets_more_of_the_load(void **state)
{
    (void)state;
    qrt_described_table tables[40];
    for (size_t i = 0; i < LENGTH(tables); i++)
        tables[i] = (qrt_described_table){1000, 64, .lookups = 10};
    const qrt_described_gpu gpus[] = {{GB, .speed = 1}, {GB, .speed = 3}};
    qrt_table_plan *plan;
    assert_succeeds(qrt_table_plan_create(tables, LENGTH(tables), gpus, 2, &plan));
    int on_faster = 0;
    for (size_t i = 0; i < LENGTH(tables); i++)
        on_faster += qrt_table_plan_gpu(plan, i);
    assert_int_equal(on_faster, 30);
    qrt_table_plan_release(plan);
}

enum { ITEMS = 7, BINS = 2 };

/* Over every way to give each item one of the bins, or none. */
static double greatest_worth(const qrt_pack_item *items, const qrt_pack_bin *bins)
{
    double best = 0;
    for (int way = 0; way < (int)pow(BINS + 1, ITEMS); way++) {
        uint64_t taken[BINS + 1] = {0};
        double worth = 0;
        for (int i = 0, digits = way; i < ITEMS; i++, digits /= BINS + 1) {
            taken[digits % (BINS + 1)] += items[i].bytes;
            worth += digits % (BINS + 1) < BINS ? items[i].worth : 0;
        }
        if (taken[0] <= bins[0].room && taken[1] <= bins[1].room)
            best = fmax(best, worth);
    }
    return best;
}

static void packings_fit_waste_no_gap_and_come_near_the_best(void **state)
{
    (void)state;
    enum { TRIALS = 200 };
    uint64_t seed = 1;
    double all_shares = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        qrt_pack_item items[ITEMS];
        qrt_pack_bin bins[BINS];
        for (size_t b = 0; b < BINS; b++)
            bins[b] = (qrt_pack_bin){50 + (uint64_t)(100 * uniform(&seed)), 1};
        for (size_t i = 0; i < ITEMS; i++)
            items[i] = (qrt_pack_item){1 + (uint64_t)(100 * uniform(&seed)), exp(normal(&seed)),
                                       uniform(&seed), QRT_NO_BIN};
        const double best = greatest_worth(items, bins);
        assert_succeeds(qrt_pack(items, ITEMS, bins, BINS));
        double worth = 0;
        for (size_t i = 0; i < ITEMS; i++)
            if (items[i].bin != QRT_NO_BIN) {
                assert_true(items[i].bytes <= bins[items[i].bin].room);
                bins[items[i].bin].room -= items[i].bytes;
                worth += items[i].worth;
            }
        for (size_t i = 0; i < ITEMS; i++)
            assert_true(items[i].bin != QRT_NO_BIN ||
                        items[i].bytes > QRT_MAX(bins[0].room, bins[1].room));
        assert_true(worth >= 0.75 * best);
        all_shares += worth / best;
    }
    assert_true(all_shares >= 0.99 * TRIALS);
}

static void bad_descriptions_are_refused(void **state)
{
    (void)state;
    static const struct {
        qrt_described_table table;
        double speed;
        size_t gpus;
        qrt_status status;
        const char *words;
    } cases[] = {
        {{-1, 8, .lookups = 1}, 1, 1, QRT_ERR_ARGUMENT, "table 0: "},
        {{1, 8, QRT_INT32, .lookups = 1}, 1, 1, QRT_ERR_TYPE, "int32"},
        {{1, 8, .lookups = NAN}, 1, 1, QRT_ERR_ARGUMENT, "nan lookups"},
        {{1, 8, .lookups = 1}, -2, 1, QRT_ERR_ARGUMENT, "GPU 0 has speed -2"},
        {{1, 8, .lookups = 1}, 1, 65, QRT_ERR_ARGUMENT, "65 GPUs; the limit is 64"},
    };
    qrt_table_plan *plan;
    for (size_t c = 0; c < LENGTH(cases); c++) {
        const qrt_described_gpu gpu = {GB, .speed = cases[c].speed};
        assert_refused(qrt_table_plan_create(&cases[c].table, 1, &gpu, cases[c].gpus, &plan),
                       cases[c].status, cases[c].words);
        assert_null(plan);
    }
    assert_refused(qrt_table_plan_create(&cases[0].table, 0, NULL, 0, &plan), QRT_ERR_ARGUMENT,
                   "0 tables");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mlperf_leaves_the_least_traffic_to_the_cpu),
        cmocka_unit_test(a_budget_replaces_the_default_and_the_plan_prints),
        cmocka_unit_test(a_faster_gpu_gets_more_of_the_load),
        cmocka_unit_test(packings_fit_waste_no_gap_and_come_near_the_best),
        cmocka_unit_test(bad_descriptions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
