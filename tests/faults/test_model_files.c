/* Each allocation of loading and saving a model fails in turn. */
#include "../unit/support_saved_model.h"
#include "injection.h"

static void memory_runs_out_cleanly(void **state)
{
    (void)state;
    qrt_model *model = sample_model();
    assert_succeeds(qrt_model_save(model, "model"));
    const long live = faults.live;
    for (int saving = 0; saving <= 1; saving++) {
        long nth = 0;
        for (bool struck = true; struck;) {
            qrt_model *loaded = NULL;
            faults.countdown = ++nth;
            const qrt_status status =
                saving ? qrt_model_save(model, "model") : qrt_model_load("model", &loaded);
            struck = faults.countdown == 0;
            faults.countdown = 0;
            if (status != QRT_OK)
                assert_refused(status, QRT_ERR_MEMORY, "out of memory");
            else if (saving)
                assert_succeeds(qrt_model_load("model", &loaded));
            if (loaded)
                assert_models_equal(model, loaded);
            qrt_model_release(loaded);
            assert_int_equal(faults.live, live);
        }
        assert_true(nth > 100);
    }
    assert_int_equal(count_files(), 1);
    qrt_model_release(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {FILE_TEST(memory_runs_out_cleanly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
