/* Wrong kernels for "cpu": each calls the right one, and then errs. */
#include "wrong.h"

#include "backends/cpu/machine.h"

#include <qrt/qrt.h>

__typeof__(qrt_choose_kernels) __real_qrt_choose_kernels, __wrap_qrt_choose_kernels;
__typeof__(qrt_tensor_wrap) __real_qrt_tensor_wrap, __wrap_qrt_tensor_wrap;
__typeof__(qrt_registry_get) __real_qrt_registry_get, __wrap_qrt_registry_get;

fault active_fault;

static qrt_kernels right;

/* Only an output that has guard bytes is overrun, so that the test itself stays sound. */
static const void *guarded_output;

qrt_status __wrap_qrt_tensor_wrap(const qrt_tensor_params *params, void *data, qrt_tensor **out)
{
    if (!params->read_only)
        guarded_output = data;
    return __real_qrt_tensor_wrap(params, data, out);
}

/* For 8-bit codes. */
static void wrong_batch_norm(const void *channel_args, size_t begin, size_t end)
{
    const qrt_channel_args *args = channel_args;
    uint8_t *x = (uint8_t *)args->x, *y = args->y;
    /* A new output could hold the right byte from an earlier run. */
    const bool stops_short = active_fault == LEAVES_AN_ELEMENT_OUT && y == guarded_output;
    right.batch_norm(args, begin, end - stops_short);
    if (active_fault == FLIPS_A_BIT)
        y[end - 1] ^= 1;
    if (active_fault == CHANGES_ITS_INPUT && x != y)
        x[begin] ^= 1;
    if (active_fault == WRITES_PAST_THE_END && y == guarded_output && x != y)
        y[end] ^= 1;
    if (active_fault == WRITES_BEFORE_THE_START && y == guarded_output && !begin)
        y[-1] ^= 1;
    guarded_output = NULL;
}

static qrt_bag_outcome wrong_bags(const qrt_bag_args *args)
{
    qrt_bag_outcome outcome = right.bags(args);
    if (active_fault == IGNORES_BAD_DATA)
        outcome.bad_data = false;
    if (active_fault == LOSES_SKIPPED_INDICES)
        outcome.skipped = 0;
    return outcome;
}

qrt_status __wrap_qrt_choose_kernels(const char **isa, qrt_kernels *kernels)
{
    const qrt_status status = __real_qrt_choose_kernels(isa, kernels);
    right = *kernels;
    kernels->batch_norm = wrong_batch_norm;
    kernels->bags = wrong_bags;
    return status;
}

bool __wrap_qrt_registry_get(size_t index, qrt_registry_row *row)
{
    if (active_fault != REGISTERS_A_NEW_OP)
        return __real_qrt_registry_get(index, row);
    *row = (qrt_registry_row){"new_op", "cpu", QRT_UINT8, false};
    return index == 0;
}
