/* The harness must catch each kind of wrong kernel, and name a case that shows it again. */
#include "support.h"
#include "wrong.h"

#include <stdlib.h>
#include <string.h>

typedef struct sabotage {
    const char *name;
    fault fault;
    const char *device, *op;
    qrt_dtype dtype;
    int64_t cases;
    const char *complaint;
} sabotage;

static const sabotage sabotages[] = {
    {"wrong bit", FLIPS_A_BIT, "cpu", "batch_norm", QRT_UINT8, 5, "FAILED: 1 of "},
    {"element left out", LEAVES_AN_ELEMENT_OUT, "cpu", "batch_norm", QRT_UINT8, 60,
     "FAILED: 1 of "},
    {"write past the end", WRITES_PAST_THE_END, "cpu", "batch_norm", QRT_UINT8, 60,
     "a guard byte was overwritten"},
    {"write before the start", WRITES_BEFORE_THE_START, "cpu", "batch_norm", QRT_UINT8, 60,
     "a guard byte was overwritten, -1 from"},
    {"input changed", CHANGES_ITS_INPUT, "cpu", "batch_norm", QRT_UINT8, 60, "input 0 was changed"},
    {"bad data ignored", IGNORES_BAD_DATA, "cpu", "embedding_bag", QRT_UINT4, 60,
     "the result is QRT_OK"},
    {"skipped indices lost", LOSES_SKIPPED_INDICES, "cpu", "embedding_bag", QRT_UINT4, 60,
     "skipped 0 indices"},
    {"OpenCL without fma", OPENCL_ROUNDS_TWICE, "opencl:0", "embedding_bag", QRT_UINT8, 6,
     "elements differ"},
    {"CLBlast past its bound", CLBLAST_LOSES_BITS, "opencl:0", "linear", QRT_FLOAT32, 10,
     "elements differ"},
    {"OpenCL write past the end", OPENCL_WRITES_PAST_THE_END, "opencl:0", "batch_norm", QRT_UINT8,
     200, "a guard byte was overwritten"},
};

typedef struct report {
    int64_t failures;
    char text[1 << 14];
} report;

static report run_with(fault f, const conform_plan *plan, const char *device)
{
    report r = {0};
    FILE *text = fmemopen(r.text, sizeof r.text - 1, "w");
    assert_non_null(text);
    active_fault = f;
    target_list targets = targets_open(device, NULL, 1);
    r.failures = conform_run(plan, &targets, text).failures;
    targets_close(&targets);
    assert_int_equal(fclose(text), 0);
    return r;
}

static void is_caught(void **state)
{
    const sabotage *s = *state;
    if (strcmp(s->device, "cpu") != 0)
        need_opencl();
    conform_plan plan = {.program = "qconform",
                         .op = s->op,
                         .dtype = s->dtype,
                         .seed = 3,
                         .cases = s->cases,
                         .small = s->fault != CLBLAST_LOSES_BITS};
    const report found = run_with(s->fault, &plan, s->device);
    assert_true(found.failures > 0);
    assert_contains(found.text, s->complaint);

    char replay[256];
    (void)snprintf(replay, sizeof replay,
                   "replay: qconform %s --dtype %s --device %s --threads 1 --seed 3 --case ", s->op,
                   qrt_dtype_name(s->dtype), s->device);
    assert_contains(found.text, replay);
    plan.first_case = strtoll(strstr(found.text, replay) + strlen(replay), NULL, 10);
    plan.cases = 1;
    const report again = run_with(s->fault, &plan, s->device);
    assert_int_equal(again.failures, 1);
    const size_t first_failure = (size_t)(strstr(found.text, replay) - found.text);
    assert_memory_equal(again.text, found.text, first_failure);
    assert_int_equal(run_with(NO_FAULT, &plan, s->device).failures, 0);
}

static void an_op_without_a_generator_fails(void **state)
{
    (void)state;
    const report r = run_with(REGISTERS_A_NEW_OP, &(conform_plan){.cases = 1}, "cpu");
    assert_int_equal(r.failures, 1);
    assert_contains(r.text, "new_op has no case generator");
}

int main(void)
{
    struct CMUnitTest tests[1 + COUNT_OF(sabotages)] = {
        cmocka_unit_test(an_op_without_a_generator_fails)};
    for (size_t i = 0; i < COUNT_OF(sabotages); i++)
        tests[1 + i] = (struct CMUnitTest){.name = sabotages[i].name,
                                           .test_func = is_caught,
                                           .initial_state = (void *)&sabotages[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
