/* The command lines of qconform and qbench. Nothing here depends on how fast anything runs. */
#include "support.h"

#include "cases/tables.h"

#include <jansson.h>
#include <qrt/file.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char output[1 << 18];

/* Returns the exit status, and leaves the standard output in `output`. */
static int run(const char *program, const char *arguments)
{
    char line[4096];
    (void)snprintf(line, sizeof line, "'%s' %s", program, arguments);
    FILE *pipe = popen(line, "r"); /* NOLINT(cert-env33-c): the test's own text */
    assert_non_null(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    const int status = pclose(pipe);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void wrong_commands_are_refused(void **state)
{
    (void)state;
    static const struct {
        const char *program, *arguments;
        int status;
        const char *message;
    } commands[] = {
        {QCONFORM, "embeding", 2, "it must be embedding_bag, embedding, "},
        {QCONFORM, "--cases 0", 2, "--cases is '0'"},
        {QCONFORM, "--device gpu9", 2, "gpu9"},
        {QCONFORM, "batch_norm --dtype uint4", 1, "the registry has no row"},
        {QBENCH, "--device gpu9", 2, "gpu9"},
        {QBENCH, "--svg plot.svg", 2, "--svg needs --sweep"},
        {QBENCH, "--sweep --calibrate", 2, "cannot go with --sweep"},
        {QBENCH, "--sweep --svg none/plot.svg", 1, "cannot write none/plot.svg"},
        {QBENCH, "--trace none/trace.json", 1, "none/trace.json"},
        {QBENCH, "--calibrate", 1, "QRT_CACHE_DIR is \"off\""},
        {QBENCH, "batch_norm --dim 8", 2, "--dim does not apply to batch_norm"},
        {QBENCH, "batch_norm --dtype uint4", 2, "batch_norm does not take uint4"},
        {QBENCH, "batch_norm --shape 8", 2, "batch_norm needs 2 to 5"},
        {QBENCH, "batch_norm --shape 8xx3", 2, "a size in --shape is ''"},
        {QBENCH, "--shape 8x3 --bag 2", 2, "no op takes all"},
        {QBENCH, "embedding_bag --batch 2000000000 --bag 2", 2, "indices that one call allows"},
        {QBENCH, "embedding_bag --table none.qrt --bits 4", 2, "--bits cannot go with --table"},
        {QBENCH, "embedding_bag --table none.qrt", 1, "none.qrt"},
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        char arguments[256];
        (void)snprintf(arguments, sizeof arguments, "%s 2>&1", commands[i].arguments);
        const int status = run(commands[i].program, arguments);
        assert_contains(output, commands[i].message);
        assert_int_equal(status, commands[i].status);
    }
}

static void a_replay_command_runs_the_same_case(void **state)
{
    (void)state;
    assert_int_equal(run(QCONFORM,
                         "embedding_bag --dtype uint2 --device cpu --isa scalar --threads 3 "
                         "--seed 9 --cases 4 --small --verbose"),
                     0);
    const char *last = output;
    for (const char *at = output; (at = strstr(at + 1, "  case: "));)
        last = at;
    const char *replay = strstr(last, "replay: " QCONFORM);
    assert_non_null(replay);
    replay += strlen("replay: " QCONFORM);
    char arguments[256], description[4096];
    (void)snprintf(arguments, sizeof arguments, "%.*s --verbose", (int)strcspn(replay, "\n"),
                   replay);
    (void)snprintf(description, sizeof description, "%.*s", (int)(replay - last), last);
    assert_int_equal(run(QCONFORM, arguments), 0);
    assert_contains(output, description);
    assert_contains(output, "ok: 1 runs");
}

/* Returns the list of cases. */
static json_t *bench(const char *arguments)
{
    char line[512];
    (void)snprintf(line, sizeof line, "%s --json --repeats 2", arguments);
    assert_int_equal(run(QBENCH, line), 0);
    json_t *document = json_loads(output, 0, NULL);
    json_t *cases = json_incref(json_object_get(document, "cases"));
    json_decref(document);
    assert_true(json_array_size(cases) > 0);
    return cases;
}

static double number(const json_t *object, const char *key)
{
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static const json_t *results_of(const json_t *cases)
{
    return json_object_get(json_array_get(cases, 0), "results");
}

static void qbench_runs_every_op(void **state)
{
    (void)state;
    const case_generator *generator = NULL;
    for (size_t i = 0; (generator = case_generator_get(i)); i++) {
        const char *shape =
            generator->shapes->extents.rank == 3 ? "--shape 2x4x3" : "--shape 2x4x3x5";
        char arguments[256];
        (void)snprintf(arguments, sizeof arguments, "%s --device cpu %s %s %s", generator->op,
                       strstr(generator->options, "groups ") ? "--groups 2" : "",
                       strstr(generator->options, "rows ") ? "--rows 50" : "",
                       strstr(generator->options, "shape ") ? shape : "");
        json_t *cases = bench(arguments);
        assert_true(json_is_true(json_object_get(json_array_get(results_of(cases), 0), "correct")));
        json_decref(cases);
    }
}

static void qbench_counts_a_saved_tables_bytes(void **state)
{
    (void)state;
    char path[] = "qbench-table-XXXXXX", arguments[256];
    assert_int_equal(close(mkstemp(path)), 0);
    qrt_table *table = plain_table(&(case_rng){1}, QRT_UINT4, 100, 24);
    assert_int_equal(qrt_table_save(table, path, NULL), QRT_OK);
    qrt_table_release(table);
    (void)snprintf(
        arguments, sizeof arguments,
        "embedding_bag --table %s --batch 7 --bag 3 --ragged --distribution zipf --device all",
        path);
    json_t *cases = bench(arguments);
    assert_int_equal(unlink(path), 0);

    assert_int_equal(json_array_size(cases), 1);
    const int rows = 7 * 3, row_bytes = 24 / 2 + 2 * 2;
    assert_int_equal(number(json_array_get(cases, 0), "items"), rows);
    assert_int_equal(number(json_array_get(cases, 0), "bytes"),
                     rows * (row_bytes + 8) + 8 * 8 + 7 * 24 * 4);
    const json_t *results = results_of(cases);
    assert_true(json_array_size(results) >= 3);
    assert_true(number(json_array_get(results, 0), "speedup") == 1);
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *r = json_array_get(results, i);
        assert_int_equal(number(r, "repeats"), 2);
        assert_true(number(r, "p99_seconds") >= number(r, "median_seconds"));
        assert_true(number(r, "touch_seconds") > 0);
        assert_true(number(r, "copy_bytes_per_second") > 0);
        assert_true(number(r, "read_bytes_per_second") > 0);
    }
    json_decref(cases);
}

static void qbench_knows_the_mlperf_bags(void **state)
{
    (void)state;
    json_t *cases = bench("--workload mlperf --rows 64 --batch 3 --device cpu");
    assert_int_equal(number(json_array_get(cases, 0), "items"), 3 * 214);
    json_decref(cases);
}

static void resident_tensors_need_no_transfer(void **state)
{
    (void)state;
    need_opencl();
    json_t *moved = bench("quantize --dtype uint8 --shape 999 --device opencl:0 --no-limits");
    json_t *kept =
        bench("quantize --dtype uint8 --shape 999 --device opencl:0 --no-limits --resident");
    assert_true(number(json_array_get(results_of(moved), 0), "transfer_seconds") > 0);
    assert_true(number(json_array_get(results_of(kept), 0), "transfer_seconds") == 0);
    assert_true(number(json_array_get(results_of(kept), 0), "launches") >= 1);
    json_decref(moved);
    json_decref(kept);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_commands_are_refused),
        cmocka_unit_test(a_replay_command_runs_the_same_case),
        cmocka_unit_test(qbench_runs_every_op),
        cmocka_unit_test(qbench_counts_a_saved_tables_bytes),
        cmocka_unit_test(qbench_knows_the_mlperf_bags),
        cmocka_unit_test(resident_tensors_need_no_transfer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
