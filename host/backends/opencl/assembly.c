/* NVIDIA's instructions for 8-bit products. A device uses one only after its kernel has been built
 * there, and has given the same bits as its portable twin. */
#include "backends/opencl/layers.h"
#include "backends/opencl/tiles.h"

#include <stdio.h>
#include <string.h>

/* Four tiles, with ragged edges and a ragged last turn. Every sum is exact as a float. */
enum { ROWS = 150, WORDS = 52, OUTPUTS = 72 };

typedef struct trial {
    uint32_t x[ROWS][WORDS], weights[WORDS + 1][OUTPUTS];
    float constants[2][OUTPUTS];
    uint32_t wanted[ROWS][OUTPUTS], got[ROWS][OUTPUTS];
} trial;

size_t qrt_cl_tiled_variant(qrt_cl_product_kind kind, qrt_cl_tiles tiles, qrt_cl_variant *out)
{
    *out = (qrt_cl_variant){NULL, qrt_cl_source_layer_tiles,
                            kind == QRT_CL_MMA ? "gemm_int8_mma" : "gemm_int8", ""};
    snprintf(out->options, sizeof out->options, "%s", qrt_cl_product_option(kind));
    return qrt_cl_apply_tiles(tiles, out);
}

static void draw(trial *t)
{
    uint64_t state = 1;
    for (size_t word = 0; word < WORDS; word++) {
        for (size_t row = 0; row < ROWS; row++)
            t->x[row][word] = qrt_cl_random_word(&state);
        for (size_t output = 0; output < OUTPUTS; output++)
            t->weights[word][output] = qrt_cl_random_word(&state);
    }
    for (size_t output = 0; output < OUTPUTS; output++)
        t->constants[0][output] = 1;
}

enum { X, WEIGHTS, CONSTANTS, Y, BUFFER_COUNT };

static qrt_status launch(qrt_queue *queue, qrt_cl_product_kind kind, const cl_mem *buffers)
{
    const qrt_cl_source source = {.pitch = sizeof(uint32_t[WORDS]),
                                  .height = {1, 1, 1, 1, 0, 1},
                                  .width = {ROWS, ROWS, 1, 1, 0, 1},
                                  .groups = 1,
                                  .inputs = sizeof(uint32_t[WORDS])};
    const qrt_cl_result result = {.pitch = OUTPUTS,
                                  .pixels = ROWS,
                                  .channels = OUTPUTS,
                                  .outputs = OUTPUTS,
                                  .type = QRT_FLOAT32};
    const qrt_cl_arg args[] = {QRT_CL_LAYER_ARGS(buffers[X], source, buffers[WEIGHTS], WORDS,
                                                 buffers[CONSTANTS], buffers[X], buffers[Y],
                                                 result)};
    qrt_cl_variant variant;
    const size_t items =
        qrt_cl_tiled_variant(kind, qrt_cl_largest_tiles(1, ROWS, OUTPUTS), &variant);
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), items);
}

/* `y` starts as zeros, on the device too. */
static qrt_status multiply(qrt_queue *queue, qrt_cl_product_kind kind, const trial *t, void *y)
{
    const void *const contents[BUFFER_COUNT] = {t->x, t->weights, t->constants, y};
    const size_t bytes[BUFFER_COUNT] = {sizeof t->x, sizeof t->weights, sizeof t->constants,
                                        sizeof t->got};
    cl_mem buffers[BUFFER_COUNT] = {0};
    qrt_status status = QRT_OK;
    for (size_t i = 0; i < BUFFER_COUNT && status == QRT_OK; i++)
        status = qrt_cl_alloc(qrt_cl_device_of(queue), bytes[i], contents[i], &buffers[i]);
    if (status == QRT_OK)
        status = launch(queue, kind, buffers);
    if (status == QRT_OK)
        status = qrt_cl_read((qrt_cl_queue *)queue, buffers[Y], bytes[Y], y);
    for (size_t i = 0; i < BUFFER_COUNT; i++)
        qrt_cl_free(buffers[i]);
    return status;
}

static qrt_status run_trials(qrt_queue *queue, trial *t)
{
    qrt_cl_device *device = qrt_cl_device_of(queue);
    draw(t);
    QRT_TRY(multiply(queue, QRT_CL_PORTABLE, t, t->wanted));
    for (qrt_cl_product_kind kind = QRT_CL_DP4A; kind <= QRT_CL_MMA; kind++) {
        memset(t->got, 0, sizeof t->got);
        const qrt_status status = multiply(queue, kind, t, t->got);
        if (status == QRT_ERR_MEMORY) /* Running out of memory says nothing about the kernel. */
            return status;
        queue->lacks_kernel = false; /* The op still has the portable kernel. */
        device->has_product[kind] =
            status == QRT_OK && memcmp(t->got, t->wanted, sizeof t->got) == 0;
    }
    device->has_untried_assembly = false;
    return QRT_OK;
}

qrt_status qrt_cl_try_assembly(qrt_queue *queue)
{
    if (!qrt_cl_device_of(queue)->has_untried_assembly)
        return QRT_OK;
    trial *t = qrt_calloc(1, sizeof *t);
    const qrt_status status = t ? run_trials(queue, t) : QRT_ERR_MEMORY;
    free(t);
    return status;
}
