/* After a warm-up at its largest batch, a session on the CPU allocates nothing. */
#include "../unit/support_graphs.h"
#include "injection.h"

#include <string.h>

#define LARGEST 40
#define PLENTY 1000000

static uint64_t seed = 1;

static qrt_value layer(const char *op, qrt_value x, int rank, const int64_t *shape)
{
    return NODE("relu",
                VALUES(NODE(op, VALUES(x, add_constant(small_integers(&seed, rank, shape))))));
}

/* Enough that small batches take another kernel. The scalar ones would only take long. */
static int64_t channels(void)
{
#ifdef QRT_HAVE_AVX2
    if (__builtin_cpu_supports("avx2"))
        return 256;
#endif
    return 2;
}

/* Pixels and two bags meet in a dot interaction. */
static qrt_model *mixed_model(qrt_stream *s)
{
    assert_succeeds(qrt_graph_add_size(start_graph(), "n", 5));
    qrt_value x = add_input("images", QRT_FLOAT32, "batch, 3, 8, 8");
    const qrt_value indices = add_input("indices", QRT_INT64, "n");
    const qrt_value offsets = add_input("offsets", QRT_INT64, "batch");
    x = layer("conv2d", layer("conv2d", x, SHAPE(channels(), 3, 3, 3)),
              SHAPE(128, channels(), 3, 3));
    x = NODE("max_pool2d", VALUES(x), .attributes = "{\"kernel\": 2}");
    x = layer("linear", NODE("reshape", VALUES(x), .attributes = "{\"shape\": [-1, 512]}"),
              SHAPE(8, 512));
    qrt_value bags[2];
    for (int i = 0; i < 2; i++) {
        const qrt_table *table = table_of(s, normal_values(1, 9, 8), 9, 8, QRT_UINT4);
        bags[i] =
            NODE("embedding_bag", VALUES(indices, offsets, 0, add_table(i ? "b" : "a", table)),
                 .attributes = "{\"mode\": \"sum\"}");
    }
    x = NODE("stack", VALUES(x, bags[0], bags[1]), .attributes = "{\"axis\": 1}");
    x = NODE("bmm", VALUES(x, NODE("permute", VALUES(x), .attributes = "{\"order\": [0, 2, 1]}")));
    x = NODE("reshape", VALUES(x), .attributes = "{\"shape\": [-1, 9]}");
    x = NODE("index_select", VALUES(x, add_constant(INT64S(1, 2, 5))),
             .attributes = "{\"axis\": 1}");
    return finish_graph(
        NODE("softmax", VALUES(layer("linear", x, SHAPE(4, 3))), .attributes = "{\"axis\": 1}"));
}

static const int64_t zeros[3 * LARGEST];

static void serve(qrt_session *session, const float *images, int64_t batch, int64_t lookups)
{
    assert_succeeds(qrt_session_bind_data(session, "images", images, (int64_t[]){batch, 3, 8, 8}));
    assert_succeeds(qrt_session_bind_data(session, "indices", zeros, &lookups));
    assert_succeeds(qrt_session_bind_data(session, "offsets", zeros, &batch));
    assert_succeeds(qrt_session_run(session));
}

static void a_steady_run_allocates_nothing(void **state)
{
    qrt_stream *s = stream_of(state);
    qrt_model *models[2] = {mixed_model(s)};
    qrt_tensor *images = small_integers(&seed, SHAPE(LARGEST, 3, 8, 8));
    qrt_tensor *batch[] = {images, tensor_over(QRT_INT64, (void *)zeros, SHAPE(LARGEST)),
                           tensor_over(QRT_INT64, (void *)zeros, SHAPE(LARGEST))};
    assert_succeeds(qrt_quantize_model(models[0], s, NULL, batch, 1, &models[1]));
    assert_non_null(strstr(ops_of(models[1]), "quantize"));
    const float *pixels = qrt_tensor_describe(images)->data;
    for (size_t i = 0; i < LENGTH(models); i++) {
        qrt_session *session = session_of(models[i], s);
        faults.countdown = PLENTY;
        serve(session, pixels, LARGEST, LENGTH(zeros));
        assert_succeeds(qrt_session_warm_up(session));
        serve(session, pixels, LARGEST, LENGTH(zeros));
        assert_true(faults.countdown < PLENTY);
        faults.countdown = PLENTY;
        for (int64_t size = LARGEST; size >= 0; size--)
            serve(session, pixels, size, size % 4 * size);
        assert_int_equal(faults.countdown, PLENTY);
    }
    faults.countdown = 0;
    qrt_model_release(models[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {DEVICE_TEST(a_steady_run_allocates_nothing, "cpu")};
    return cmocka_run_group_tests(tests, NULL, release_graph);
}
