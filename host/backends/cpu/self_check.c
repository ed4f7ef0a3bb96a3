/* Runs small layers on an instruction set's int8 kernels, and compares them with the oracle. Few
 * machines can test those kernels, and emulators and hypervisors have got their instructions wrong.
 */
#include "backends/cpu/machine.h"
#include "core/float_mode.h"
#include "core/memory.h"
#include "cpu_kernels/microkernels.h"

#include <string.h>

#define MAX_OUTPUTS 17
#define MAX_PIXELS 7
#define MAX_DEPTH 144
/* What the kernels may read past the arrays that have a value for each output. */
#define SLACK 64

typedef struct trial {
    uint8_t x[MAX_PIXELS * MAX_DEPTH];
    int8_t weights[MAX_OUTPUTS * MAX_DEPTH];
    int32_t totals[MAX_OUTPUTS + SLACK];
    float ones[MAX_OUTPUTS + SLACK], zeros[MAX_OUTPUTS + SLACK];
    float wanted[MAX_PIXELS * MAX_OUTPUTS], got[MAX_PIXELS * MAX_OUTPUTS];
} trial;

/* Each layer exercises a different kernel. Their images are one line of pixels. */
static const struct {
    size_t groups, inputs, outputs, pixels;
    int64_t kernel;
} layers[] = {{1, 13, MAX_OUTPUTS, MAX_PIXELS, 1}, {3, 1, 1, 3, 3}, {1, 16, 16, 2, 3}};

/* Half of the values are at the ends of their range, where a saturating product goes wrong. */
static uint8_t draw_byte(uint32_t *state, uint8_t end)
{
    *state = *state * 1664525 + 1013904223;
    return *state >> 31 ? end : (uint8_t)(*state >> 23);
}

static qrt_dense_args set_up(trial *t, size_t index, const qrt_kernels *kernels)
{
    const int64_t kernel = layers[index].kernel, width = (int64_t)layers[index].pixels;
    const size_t channels = layers[index].groups * layers[index].inputs;
    const size_t outputs = layers[index].groups * layers[index].outputs;
    const size_t depth = (size_t)(kernel * kernel) * layers[index].inputs;
    uint32_t state = 1;
    memset(t, 0, sizeof *t);
    for (size_t i = 0; i < layers[index].pixels * channels; i++)
        t->x[i] = draw_byte(&state, UINT8_MAX);
    for (size_t i = 0; i < outputs * depth; i++) {
        t->weights[i] = (int8_t)draw_byte(&state, 0x80);
        t->totals[i / depth] += t->weights[i];
        t->ones[i / depth] = 1;
    }
    return (qrt_dense_args){.x = t->x,
                            .x_end = t->x + layers[index].pixels * channels,
                            .weights = t->weights,
                            .in_type = QRT_U8,
                            .weight_type = QRT_I8,
                            .out_type = QRT_F32,
                            .greatest_sum = 128 * (int64_t)depth,
                            .total = 128 * (int64_t)(outputs * depth),
                            .weight_totals = t->totals,
                            .groups = layers[index].groups,
                            .inputs = layers[index].inputs,
                            .outputs = layers[index].outputs,
                            .height = {1, 1, kernel, 1, kernel / 2, 1},
                            .width = {width, width, kernel, 1, kernel / 2, 1},
                            .pixels = layers[index].pixels,
                            .in_stride = channels,
                            .out_stride = outputs,
                            .alpha = t->ones,
                            .beta = t->zeros,
                            .in_zero_point = 3,
                            .microkernels = kernels->microkernels};
}

static qrt_status run_method(qrt_dense_args args)
{
    const qrt_dense_method *method = args.method;
    const qrt_dense_plan plan = method->plan(&args, 1);
    const size_t packed_bytes = qrt_round_up(method->packed_bytes(&args), QRT_CACHE_LINE);
    void *memory = qrt_calloc(1, QRT_CACHE_LINE + packed_bytes + plan.scratch_bytes);
    if (!memory)
        return QRT_ERR_MEMORY;
    char *packed = qrt_align_to_line(memory);
    method->pack(&args, packed);
    args.weights = packed;
    for (size_t part = 0; part < plan.row_parts * plan.column_parts; part++)
        method->run(&args, &plan, part, packed + packed_bytes);
    free(memory);
    return QRT_OK;
}

qrt_status qrt_check_int8_kernels(const qrt_kernels *kernels, bool *agree)
{
    QRT_DEFAULT_FLOAT_MODE;
    trial t;
    *agree = true;
    for (size_t i = 0; i < QRT_COUNTOF(layers); i++) {
        qrt_dense_args args = set_up(&t, i, kernels);
        args.y = t.wanted;
        qrt_dense_scalar(&args, 0, args.pixels);
        args.y = t.got;
        args.method = kernels->choose_dense(&args).method;
        QRT_TRY(run_method(args));
        for (size_t k = 0; k < QRT_COUNTOF(t.got); k++)
            *agree &= t.got[k] == t.wanted[k];
    }
    return QRT_OK;
}
