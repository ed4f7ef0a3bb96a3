/* The app's own OpenCL context, queue and buffers. */
#include "support_groups.h"

#ifdef QRT_HAVE_OPENCL

#include <CL/cl.h>

typedef struct app {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
} app;

/* On the device of the test's stream, in a context of its own. */
static app start_app(qrt_stream *s)
{
    void *our_context, *our_queue;
    app a;
    assert_succeeds(qrt_opencl_handles(s, "opencl:0", &our_context, &our_queue));
    assert_int_equal(
        clGetCommandQueueInfo(our_queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &a.device, NULL),
        0);
    assert_non_null(a.context = clCreateContext(NULL, 1, &a.device, NULL, NULL, NULL));
    assert_non_null(a.queue = clCreateCommandQueue(a.context, a.device, 0, NULL));
    return a;
}

static void stop_app(const app *a)
{
    clReleaseCommandQueue(a->queue);
    clReleaseContext(a->context);
}

static qrt_stream *stream_in(const app *a)
{
    qrt_context *context;
    qrt_stream *s;
    assert_succeeds(
        qrt_context_create(QRT_PARAMS(qrt_context_params, .opencl_context = a->context), &context));
    assert_int_equal(qrt_device_count(context), 3);
    assert_succeeds(qrt_stream_create(context, "opencl:0", &s));
    qrt_context_release(context);
    return s;
}

static qrt_tensor *view(qrt_stream *s, cl_mem memory, qrt_dtype dtype, int rank,
                        const int64_t *shape)
{
    qrt_tensor *tensor;
    assert_succeeds(qrt_opencl_wrap(
        s, "opencl:0", QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = rank, .shape = shape),
        memory, 0, &tensor));
    return keep(tensor);
}

/* The app's write waits at a gate, so the op is right only if it keeps its place in the queue. */
static void an_op_runs_between_the_apps_own_commands(void **state)
{
    const app a = start_app(stream_of(state));
    qrt_stream *s = stream_in(&a);
    assert_succeeds(qrt_opencl_set_queue(s, "opencl:0", a.queue));
    void *context, *queue;
    assert_succeeds(qrt_opencl_handles(s, "opencl:0", &context, &queue));
    assert_true(context == a.context && queue == a.queue);

    int32_t indices[] = {5, 0, 9};
    float rows[LENGTH(indices)][GROUP_DIM];
    cl_mem in = clCreateBuffer(a.context, CL_MEM_READ_ONLY, sizeof indices, NULL, NULL);
    cl_mem out = clCreateBuffer(a.context, CL_MEM_WRITE_ONLY, sizeof rows, NULL, NULL);
    cl_event gate = clCreateUserEvent(a.context, NULL);
    assert_int_equal(
        clEnqueueWriteBuffer(a.queue, in, CL_FALSE, 0, sizeof indices, indices, 1, &gate, NULL), 0);
    qrt_op *op;
    assert_succeeds(qrt_embedding_create(keep_table(random_table(1, 10, GROUP_DIM)), NULL, &op));
    qrt_tensor *input = view(s, in, QRT_INT32, SHAPE(3));
    qrt_tensor *output = view(s, out, QRT_FLOAT32, SHAPE(3, GROUP_DIM));
    assert_succeeds(qrt_op_enqueue(s, keep_op(op), &input, 1, &output));
    clSetUserEventStatus(gate, CL_COMPLETE);
    assert_int_equal(
        clEnqueueReadBuffer(a.queue, out, CL_TRUE, 0, sizeof rows, rows, 0, NULL, NULL), 0);
    assert_succeeds(qrt_stream_wait(s));

    const qrt_tensor *wanted =
        by_the_oracle(op, (qrt_tensor *[]){tensor_over(QRT_INT32, indices, SHAPE(3))}, 1);
    assert_memory_equal(rows, qrt_tensor_describe(wanted)->data, sizeof rows);
    clReleaseEvent(gate);
    clReleaseMemObject(in);
    clReleaseMemObject(out);
    stop_app(&a); /* The stream has references of its own. */
    assert_same_elements(s, output, wanted);
    qrt_stream_release(s);
}

static void a_queue_that_cannot_serve_is_refused(void **state)
{
    const app a = start_app(stream_of(state));
    assert_refused(qrt_opencl_set_queue(stream_of(state), "opencl:0", a.queue), QRT_ERR_ARGUMENT,
                   "belongs to another context");
    qrt_stream *s = stream_in(&a);
    assert_refused(qrt_opencl_set_queue(s, "cpu", a.queue), QRT_ERR_ARGUMENT, "must be opencl:N");
    cl_command_queue unordered =
        clCreateCommandQueue(a.context, a.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (unordered) {
        assert_refused(qrt_opencl_set_queue(s, "opencl:0", unordered), QRT_ERR_ARGUMENT,
                       "must be in order");
        clReleaseCommandQueue(unordered);
    }
    qrt_stream_release(s);
    stop_app(&a);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DEVICE_TEST(an_op_runs_between_the_apps_own_commands, "opencl:0"),
        DEVICE_TEST(a_queue_that_cannot_serve_is_refused, "opencl:0"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

static void the_apps_context_is_refused(void **state)
{
    qrt_context *context;
    assert_refused(
        qrt_context_create(QRT_PARAMS(qrt_context_params, .opencl_context = state), &context),
        QRT_ERR_DEVICE, "built without OpenCL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_apps_context_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#endif
