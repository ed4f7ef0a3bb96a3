/* Large float layers, with the parameters that make CLBlast's products wrong before 1.6.3. */
#include "interpose.h"
#include "support_groups.h"

#include "backends/opencl/opencl.h"
#include "runtime/stream/stream.h"

#include <clblast_c.h>
#include <stdlib.h>

static struct {
    bool drops_a_product; /* Of the sum, whatever its parameters. */
    int overrides, products;
} clblast;

INTERPOSED CLBlastStatusCode CLBlastOverrideParameters(cl_device_id device, const char *kernel_name,
                                                       CLBlastPrecision precision,
                                                       size_t num_parameters,
                                                       const char **parameters_names,
                                                       const size_t *parameters_values)
{
    clblast.overrides++;
    return REAL(CLBlastOverrideParameters)(device, kernel_name, precision, num_parameters,
                                           parameters_names, parameters_values);
}

INTERPOSED CLBlastStatusCode CLBlastSgemmWithTempBuffer(
    CLBlastLayout layout, CLBlastTranspose a_transpose, CLBlastTranspose b_transpose, size_t m,
    size_t n, size_t k, float alpha, cl_mem a_buffer, size_t a_offset, size_t a_ld, cl_mem b_buffer,
    size_t b_offset, size_t b_ld, float beta, cl_mem c_buffer, size_t c_offset, size_t c_ld,
    cl_command_queue *queue, cl_event *event, cl_mem temp_buffer)
{
    clblast.products++;
    return REAL(CLBlastSgemmWithTempBuffer)(layout, a_transpose, b_transpose, m, n,
                                            k - clblast.drops_a_product, alpha, a_buffer, a_offset,
                                            a_ld, b_buffer, b_offset, b_ld, beta, c_buffer,
                                            c_offset, c_ld, queue, event, temp_buffer);
}

/* Also makes products of 100^3 and more count as large, to keep the test short. */
static qrt_cl_device *give_unsound_parameters(qrt_stream *s)
{
    qrt_cl_device *device = (qrt_cl_device *)s->device;
    const char *names[] = {"GEMMK", "KREG",  "MWG", "NWG", "KWG", "KWI", "MDIMC", "NDIMC",
                           "MDIMA", "NDIMB", "VWM", "VWN", "SA",  "SB",  "STRM",  "STRN"};
    const size_t values[] = {1, 4, 64, 16, 1, 1, 8, 4, 8, 4, 1, 1, 0, 0, 0, 0};
    assert_int_equal(CLBlastOverrideParameters(device->id, "Xgemm", CLBlastPrecisionSingle,
                                               LENGTH(names), names, values),
                     0);
    assert_int_equal(CLBlastOverrideParameters(device->id, "GemmRoutine", CLBlastPrecisionSingle, 1,
                                               (const char *[]){"XGEMM_MIN_INDIRECT_SIZE"},
                                               (size_t[]){100}),
                     0);
    device->clblast_is_prepared = false;
    device->clblast_verdict = QRT_CL_UNTRIED;
    clblast.overrides = clblast.products = 0;
    return device;
}

/* Small integers make every order of summation exact. */
static qrt_tensor *integers(uint64_t seed, int rank, const int64_t *shape)
{
    qrt_tensor *tensor = tensor_over(QRT_FLOAT32, NULL, rank, shape);
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    for (int64_t i = 0; i < info->count; i++)
        ((float *)info->data)[i] = (float)(int)(uniform(&seed) * 16 - 8);
    return tensor;
}

static qrt_status run_large_layer(qrt_stream *s)
{
    qrt_weights *weights;
    qrt_op *op;
    assert_succeeds(qrt_weights_create(integers(1, SHAPE(200, 110)), NULL, &weights));
    assert_succeeds(qrt_linear_create(weights, NULL, &op));
    qrt_weights_release(weights);
    qrt_tensor *x = integers(2, SHAPE(140, 110)), *got = NULL;
    QRT_TRY(qrt_op_run(s, keep_op(op), &x, 1, &got));
    assert_same_elements(s, keep(got), by_the_oracle(op, &x, 1));
    return QRT_OK;
}

/* One stream serves all three, since CLBlast compiles again for a new context. */
static void no_parameters_give_a_wrong_product(void **state)
{
    qrt_stream *s = stream_of(state);
    give_unsound_parameters(s);
    assert_succeeds(run_large_layer(s));
    assert_succeeds(run_large_layer(s));
    assert_int_equal(clblast.products, 3); /* The trial ran once. */

    /* As with a new header and an old library: only the trial is left to notice. */
    give_unsound_parameters(s)->clblast_is_prepared = true;
    assert_succeeds(run_large_layer(s));
    assert_int_equal(clblast.products, 2 + clblast.overrides);
    if (CLBLAST_VERSION_MAJOR == 1 && CLBLAST_VERSION_MINOR < 6)
        assert_int_equal(clblast.overrides, 1);

    give_unsound_parameters(s);
    clblast.drops_a_product = true;
    for (int i = 0; i < 2; i++)
        assert_refused(run_large_layer(s), QRT_ERR_UNSUPPORTED,
                       "CLBlast gives wrong float products");
    assert_int_equal(clblast.products, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {DEVICE_TEST(no_parameters_give_a_wrong_product, "opencl:0")};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
