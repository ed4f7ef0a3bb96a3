/* qconform's cases, as one test for each op in the registry. */
#include "support.h"

#include "common/cli.h"

#include <stdlib.h>
#include <string.h>

#define MAX_OPS 128
#define CASES 30

static bool on_opencl;

/* Instrumented and emulated runs ask for fewer. */
static int64_t case_count(void)
{
    const char *asked = getenv("QRT_TEST_CASES");
    return asked ? cli_parse_int("QRT_TEST_CASES", asked, 1, INT32_MAX) : CASES;
}

static void op_conforms(void **state)
{
    if (on_opencl)
        need_opencl();
    target_list all = targets_open("all", NULL, 0), chosen = all;
    size_t hosts = 0;
    while (hosts < all.count && strcmp(all.targets[hosts].backend, "opencl") != 0)
        hosts++;
    chosen.targets += on_opencl ? hosts : 0;
    chosen.count = on_opencl ? all.count - hosts : hosts;

    const conform_plan plan = {.program = QCONFORM, .op = *state, .seed = 1, .cases = case_count()};
    const conform_totals totals = conform_run(&plan, &chosen, stdout);
    targets_close(&all);
    assert_int_equal(totals.failures, 0);
    assert_true(totals.runs >= plan.cases);
}

int main(int argc, char **argv)
{
    on_opencl = argc > 1 && strcmp(argv[1], "opencl") == 0;
    struct CMUnitTest tests[MAX_OPS];
    size_t count = 0;
    qrt_registry_row row;
    for (size_t i = 0; qrt_registry_get(i, &row); i++) {
        bool wanted = on_opencl == (strcmp(row.backend, "opencl") == 0);
        for (size_t j = 0; j < count; j++)
            wanted = wanted && strcmp(tests[j].name, row.op) != 0;
        if (wanted && count == MAX_OPS)
            return 1;
        if (wanted)
            tests[count++] = (struct CMUnitTest){
                .name = row.op, .test_func = op_conforms, .initial_state = (void *)row.op};
    }
    return !count || _cmocka_run_group_tests("conformance", tests, count, NULL, NULL);
}
