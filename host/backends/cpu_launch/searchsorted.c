/* Shares the values of a search in sorted sequences among tasks. */
#include "cpu_kernels/searchsorted.h"

#include "backends/cpu_launch/launch.h"
#include "ops/searchsorted.h"

#include <string.h>

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_sorted_operands operands = qrt_sorted_operands_of(launch->op, launch->inputs);
    const qrt_tensor_info *sorted = &operands.sorted->info, *y = &launch->output->info;
    const qrt_searchsorted_args args = {sorted->data,
                                        operands.values->info.data,
                                        y->data,
                                        (qrt_elem)sorted->dtype,
                                        operands.length,
                                        operands.count,
                                        ((const qrt_searchsorted_op *)launch->op)->right};
    if (operands.length)
        qrt_host_run_range(queue, &launch->work, QRT_KERNEL(queue, searchsorted), &args,
                           (size_t)y->count, QRT_CACHE_LINE);
    else
        memset(y->data, 0, qrt_form_bytes(y));
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_searchsorted_entry = {.run = run};
