/* The choice of an instruction set, and the check of its int8 kernels. */
#include "support.h"

#include "backends/cpu/machine.h"
#include "backends/cpu_launch/launch.h"
#include "cpu_kernels/microkernels.h"

static qrt_microkernels sound;

static void multiply_wrongly(const qrt_gemm_job *job)
{
    sound.multiply[QRT_WORD_BYTES](job);
    ((int32_t *)job->sums)[0]++;
}

static void convolve_wrongly(const qrt_tap_line *line, int32_t zero_point)
{
    sound.depthwise.convolve(line, zero_point + 1);
}

static bool agrees(qrt_kernels kernels, const qrt_microkernels *microkernels)
{
    bool agree;
    kernels.microkernels = microkernels;
    assert_succeeds(qrt_check_int8_kernels(&kernels, &agree));
    return agree;
}

static void the_check_finds_a_wrong_kernel(void **state)
{
    (void)state;
    qrt_kernels kernels = qrt_scalar_kernels;
    const char *isa = NULL;
    assert_succeeds(qrt_choose_kernels(&isa, &kernels));
    if (!kernels.microkernels) {
        skip();
        return;
    }
    sound = *kernels.microkernels;
    assert_true(agrees(kernels, &sound));
    qrt_microkernels broken = sound;
    broken.depthwise.convolve = convolve_wrongly;
    assert_false(agrees(kernels, &broken));
    broken = sound;
    broken.multiply[QRT_WORD_BYTES] = multiply_wrongly;
    if (sound.multiply[QRT_WORD_BYTES])
        assert_false(agrees(kernels, &broken));
}

static void an_unknown_isa_is_refused(void **state)
{
    (void)state;
    qrt_context *context;
    assert_refused(qrt_context_create(QRT_PARAMS(qrt_context_params, .isa = "sse2"), &context),
                   QRT_ERR_ARGUMENT, "the ISA is \"sse2\"; it must be scalar, avx2,");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_check_finds_a_wrong_kernel),
        cmocka_unit_test(an_unknown_isa_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
