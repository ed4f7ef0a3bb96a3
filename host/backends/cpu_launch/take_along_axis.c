/* Shares the elements of take_along_axis among tasks. */
#include "cpu_kernels/take_along_axis.h"

#include "backends/cpu_launch/launch.h"
#include "ops/take_along_axis.h"

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    const int32_t axis = ((const qrt_take_op *)launch->op)->axis;
    const qrt_tensor_info *x = &launch->inputs[0]->info, *indices = &launch->inputs[1]->info;
    const qrt_along_axis view = qrt_view_along(x, axis);
    atomic_bool met_bad_index = !view.length;
    const qrt_take_args args = {.x = x->data,
                                .indices = indices->data,
                                .y = launch->output->info.data,
                                .element_bytes = qrt_dtype_bytes(x->dtype),
                                .wide_indices = indices->dtype == QRT_INT64,
                                .length = view.length,
                                .count = qrt_view_along(indices, axis).length,
                                .inner = view.inner,
                                .met_bad_index = &met_bad_index};
    if (view.length)
        qrt_host_run_range(queue, &launch->work, QRT_KERNEL(queue, take_along_axis), &args,
                           (size_t)indices->count, QRT_CACHE_LINE);
    if (met_bad_index)
        queue->records[launch->first_record] = 1;
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_take_along_axis_entry = {.run = run};
