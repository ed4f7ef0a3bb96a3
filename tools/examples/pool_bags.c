/* Pools bags from a table file on several devices, and checks that the bytes are equal.
 * Usage: pool_bags TABLE_FILE [DEVICE...]    The default devices are cpu and opencl:0. */
#include <qrt/qrt.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BAGS = 256, BAG_LENGTH = 20, INDICES = BAGS * BAG_LENGTH };

static void check(qrt_status status)
{
    if (status != QRT_OK) {
        (void)fprintf(stderr, "pool_bags: %s\n", qrt_last_error());
        exit(1);
    }
}

/* Gives the mean of each bag, as float32 [BAGS, dim] on the host. */
static qrt_tensor *pool(const qrt_table *table, const char *device)
{
    int64_t ids[INDICES], starts[BAGS];
    for (int64_t i = 0; i < INDICES; i++)
        ids[i] = qrt_table_describe(table)->index_count * (i * 7919 % INDICES) / INDICES;
    for (int64_t i = 0; i < BAGS; i++)
        starts[i] = i * BAG_LENGTH;

    qrt_stream *stream = NULL;
    qrt_tensor *indices = NULL, *offsets = NULL, *on_device = NULL, *on_host = NULL;
    check(qrt_stream_create(NULL, device, &stream));
    check(qrt_tensor_wrap_vector(QRT_INT64, ids, INDICES, &indices));
    check(qrt_tensor_wrap_vector(QRT_INT64, starts, BAGS, &offsets));
    check(qrt_embedding_bag(stream, table, QRT_PARAMS(qrt_bag_params, .pooling = QRT_POOL_MEAN),
                            indices, offsets, NULL, &on_device));
    check(qrt_tensor_to(stream, on_device, "cpu", &on_host));
    qrt_tensor_release(on_device);
    qrt_tensor_release(offsets);
    qrt_tensor_release(indices);
    qrt_stream_release(stream);
    return on_host;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        (void)fputs("usage: pool_bags TABLE_FILE [DEVICE...]\n", stderr);
        return 2;
    }
    qrt_table *table = NULL;
    check(qrt_table_load(argv[1], NULL, &table));

    char **devices = argc > 2 ? argv + 2 : (char *[]){"cpu", "opencl:0", NULL};
    qrt_tensor *first = pool(table, devices[0]);
    const qrt_tensor_info *expected = qrt_tensor_describe(first);
    const size_t bytes = (size_t)expected->count * sizeof(float);
    printf("%s: pooled %d bags into %zu bytes\n", devices[0], BAGS, bytes);

    bool equal = true;
    for (int i = 1; equal && devices[i]; i++) {
        qrt_tensor *other = pool(table, devices[i]);
        equal = memcmp(qrt_tensor_describe(other)->data, expected->data, bytes) == 0;
        printf("%s: the bytes %s\n", devices[i], equal ? "are equal" : "DIFFER");
        qrt_tensor_release(other);
    }
    qrt_tensor_release(first);
    qrt_table_release(table);
    return !equal;
}
