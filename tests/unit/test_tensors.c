/* Tensors: their limits, their lifetime, and copies between any layouts and devices. */
#include "support.h"

#include <string.h>

static void count_release(void *user)
{
    ++*(int *)user;
}

static void wrapped_memory_is_released_with_its_last_view(void **state)
{
    (void)state;
    int releases = 0;
    float data[4];
    qrt_tensor_params p = {
        sizeof p, QRT_FLOAT32, 1, (int64_t[]){4}, .release = count_release, .user = &releases};
    qrt_tensor *whole, *part;
    assert_succeeds(qrt_tensor_wrap(&p, data, &whole));
    assert_succeeds(qrt_tensor_slice(whole, 0, 1, 3, &part));
    assert_ptr_equal(qrt_tensor_describe(part)->data, data + 1);
    qrt_tensor_release(whole);
    assert_int_equal(releases, 0);
    qrt_tensor_release(part);
    assert_int_equal(releases, 1);
    p.qparams = &(qrt_qparams){.scale = 1};
    assert_refused(qrt_tensor_wrap(&p, data, &whole), QRT_ERR_TYPE, "float32");
    assert_int_equal(releases, 1);
}

static void a_slice_of_no_channels_is_still_quantized(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_tensor *codes = NULL, *none, *values = NULL;
    assert_succeeds(qrt_quantize(s, FLOATS(1, 2), QRT_INT8,
                                 &(qrt_qparams){.channels = 2, .scales = (float[]){1, 2}}, &codes));
    assert_succeeds(qrt_tensor_slice(keep(codes), 0, 1, 1, &none));
    assert_succeeds(qrt_dequantize(s, keep(none), &values));
    assert_int_equal(qrt_tensor_describe(keep(values))->count, 0);
}

static void sizes_that_overflow_are_refused(void **state)
{
    (void)state;
    qrt_tensor *tensor;
    const int64_t huge = (int64_t)1 << 40;
    qrt_tensor_params p = {
        .size = sizeof p, .dtype = QRT_INT64, .rank = 2, .shape = (int64_t[]){huge, huge}};
    assert_refused(qrt_tensor_create(&p, &tensor), QRT_ERR_ARGUMENT, "at most 2^56");
    p.shape = (int64_t[]){huge, 1 << 14};
    assert_refused(qrt_tensor_create(&p, &tensor), QRT_ERR_MEMORY, "out of memory");
    p.shape = (int64_t[]){-1, 0};
    assert_refused(qrt_tensor_create(&p, &tensor), QRT_ERR_ARGUMENT, "the shape is [-1, 0]");
    p.shape = (int64_t[]){3, 3};
    assert_refused(qrt_tensor_wrap(&p, NULL, &tensor), QRT_ERR_ARGUMENT, "is NULL");
    p.strides = (int64_t[]){INT64_MIN, 1};
    assert_refused(qrt_tensor_wrap(&p, &p, &tensor), QRT_ERR_ARGUMENT, "reach past");
    p.rank = 9;
    assert_refused(qrt_tensor_create(&p, &tensor), QRT_ERR_ARGUMENT, "the rank is 9");
}

static void params_may_come_from_an_older_or_a_newer_header(void **state)
{
    (void)state;
    struct {
        qrt_context_params known;
        int64_t newer;
    } p = {{.size = offsetof(qrt_context_params, executor), .threads = 3, .isa = "not read"}, 0};
    qrt_context *context;
    assert_succeeds(qrt_context_create(&p.known, &context));
    assert_int_equal(qrt_context_threads(context), 3);
    qrt_context_release(context);
    p.known = (qrt_context_params){.size = sizeof p};
    assert_succeeds(qrt_context_create(&p.known, &context));
    qrt_context_release(context);
    p.newer = 1;
    assert_refused(qrt_context_create(&p.known, &context), QRT_ERR_UNSUPPORTED, "does not know");
    p.known.size = 0;
    assert_refused(qrt_context_create(&p.known, &context), QRT_ERR_ARGUMENT, "params.size is 0");
}

/* A [4, 5, 6] view with gaps and a random order of axes, on the host or on `device`. */
static qrt_tensor *scattered(qrt_stream *s, qrt_dtype dtype, const char *device, uint64_t *seed)
{
    const int orders[][3] = {{0, 1, 2}, {0, 2, 1}, {2, 0, 1}, {2, 1, 0}};
    const int *order = orders[(int)(uniform(seed) * 4)];
    const int64_t gap = uniform(seed) < 0.5;
    int64_t stored[3];
    for (int axis = 0; axis < 3; axis++)
        stored[order[axis]] = 4 + axis + gap;
    qrt_tensor *tensor = tensor_over(dtype, NULL, 3, stored);
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    for (int64_t i = 0; i < info->count * qrt_dtype_bits(dtype) / 8; i++)
        ((uint8_t *)info->data)[i] = (uint8_t)(uniform(seed) * 256);
    assert_succeeds(qrt_tensor_to(s, tensor, uniform(seed) < 0.5 ? "cpu" : device, &tensor));
    assert_succeeds(qrt_tensor_permute(keep(tensor), order, &tensor));
    for (int axis = 0; axis < 3; axis++)
        assert_succeeds(qrt_tensor_slice(keep(tensor), axis, gap, 4 + axis + gap, &tensor));
    return keep(tensor);
}

static void copies_keep_every_element_in_its_place(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_dtype dtypes[] = {QRT_INT8, QRT_FLOAT16, QRT_INT32, QRT_INT64};
    for (uint64_t trial = 0; trial < 100; trial++) {
        uint64_t seed = trial;
        const qrt_dtype dtype = dtypes[trial % LENGTH(dtypes)];
        const qrt_tensor *from = scattered(s, dtype, "opencl:0", &seed);
        qrt_tensor *to = scattered(s, dtype, "opencl:0", &seed);
        assert_succeeds(qrt_tensor_copy(s, from, to));
        assert_memory_equal(elements(s, from), elements(s, to),
                            4 * 5 * 6 * (size_t)qrt_dtype_bits(dtype) / 8);
    }
}

/* A view of new random bytes, which end with its last element. It may be unaligned. */
static qrt_tensor *laid_out(qrt_dtype dtype, const int64_t shape[3], uint64_t *seed)
{
    const int first = (int)(uniform(seed) * 3), turn = uniform(seed) < 0.5 ? 1 : 2;
    const int64_t size = qrt_dtype_bits(dtype) / 8, shift = uniform(seed) < 0.2;
    int64_t strides[3], last = 0;
    int64_t stride = uniform(seed) < 0.7 ? 1 : 2 + (int64_t)(uniform(seed) * 4);
    for (int i = 0, axis = first; i < 3; i++, axis = (axis + turn) % 3) {
        strides[axis] = stride;
        last += (shape[axis] - 1) * stride;
        stride = stride * shape[axis] + (uniform(seed) < 0.2);
    }
    const int64_t count = shift + (last + 1) * size;
    uint8_t *bytes = qrt_tensor_describe(tensor_over(QRT_UINT8, NULL, SHAPE(count)))->data;
    for (int64_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)(uniform(seed) * 256);
    qrt_tensor *view;
    assert_succeeds(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = 3,
                                               .shape = shape, .strides = strides),
                                    bytes + shift, &view));
    return keep(view);
}

static const char *element_at(const qrt_tensor *tensor, int64_t position)
{
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    int64_t offset = 0;
    for (int axis = 0; axis < info->rank; position /= info->shape[axis++])
        offset += position % info->shape[axis] * info->strides[axis];
    return (const char *)info->data + offset * (qrt_dtype_bits(info->dtype) / 8);
}

static void copies_weave_and_unweave_narrow_axes(void **state)
{
    qrt_stream *s = stream_of(state);
    const qrt_dtype dtypes[] = {QRT_INT8, QRT_FLOAT16, QRT_INT32, QRT_INT64};
    for (uint64_t trial = 0; trial < 1200; trial++) {
        uint64_t seed = trial;
        const qrt_dtype dtype = dtypes[trial % LENGTH(dtypes)];
        const int64_t shape[] = {1 + (int64_t)(uniform(&seed) * 5),
                                 1 + (int64_t)(uniform(&seed) * (trial % 5 ? 4 : 24)),
                                 60 + (int64_t)(uniform(&seed) * (trial % 101 ? 200 : 9000))};
        const qrt_tensor *from = laid_out(dtype, shape, &seed);
        qrt_tensor *to = laid_out(dtype, shape, &seed);
        assert_succeeds(qrt_tensor_copy(s, from, to));
        for (int64_t i = 0; i < shape[0] * shape[1] * shape[2]; i++)
            if (memcmp(element_at(from, i), element_at(to, i), (size_t)qrt_dtype_bits(dtype) / 8) !=
                0)
                fail_msg("trial %d: element %d differs", (int)trial, (int)i);
        release_kept();
    }
}

static void copies_transpose_reverse_and_overlap(void **state)
{
    qrt_stream *s = stream_of(state);
    int32_t data[] = {0, 1, 2, 3, 4, 5}, read[6];
    qrt_tensor *matrix = tensor_over(QRT_INT32, data, SHAPE(2, 3)), *view;
    assert_succeeds(qrt_tensor_permute(matrix, (int[]){1, 0}, &view));
    assert_succeeds(qrt_tensor_read(s, keep(view), read, sizeof read));
    assert_memory_equal(read, ((int32_t[]){0, 3, 1, 4, 2, 5}), sizeof read);
    assert_refused(qrt_tensor_read(s, view, read, 4), QRT_ERR_ARGUMENT,
                   "has 4 bytes; int32[3, 2] takes 24");
    assert_succeeds(
        qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = QRT_INT32, .rank = 2,
                                   .shape = (int64_t[]){2, 3}, .strides = (int64_t[]){-3, -1}),
                        data + 5, &view));
    assert_succeeds(qrt_tensor_copy(s, keep(view), matrix));
    assert_memory_equal(data, ((int32_t[]){5, 4, 3, 2, 1, 0}), sizeof data);
}

static void an_apps_buffer_is_wrapped_within_its_bounds(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_tensor *owner, *view;
    void *memory;
    size_t offset;
    assert_succeeds(qrt_tensor_to(s, INT32S(1, 2, 3), "opencl:0", &owner));
    assert_succeeds(qrt_opencl_memory(keep(owner), &memory, &offset));
    const qrt_tensor_params *two =
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_INT32, .rank = 1, .shape = (int64_t[]){2});
    assert_succeeds(qrt_opencl_wrap(s, "opencl:0", two, memory, offset + 4, &view));
    assert_memory_equal(elements(s, keep(view)), ((int32_t[]){2, 3}), 8);
    assert_refused(qrt_opencl_wrap(s, "opencl:0", two, memory, offset + 8, &view), QRT_ERR_ARGUMENT,
                   "the buffer has 12");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(a_slice_of_no_channels_is_still_quantized, "cpu"),
        cmocka_unit_test(wrapped_memory_is_released_with_its_last_view),
        cmocka_unit_test(sizes_that_overflow_are_refused),
        cmocka_unit_test(params_may_come_from_an_older_or_a_newer_header),
        DEVICE_TEST(copies_transpose_reverse_and_overlap, "cpu"),
        DEVICE_TEST(copies_weave_and_unweave_narrow_axes, "cpu"),
        DEVICE_TEST(copies_keep_every_element_in_its_place, "opencl:0"),
        DEVICE_TEST(an_apps_buffer_is_wrapped_within_its_bounds, "opencl:0"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
