/* Launches the kernels of map.cl. */
#include "backends/opencl/opencl.h"
#include "ops/rearrange.h"

#define PIECE_BYTES 16

static qrt_cl_variant variant_of(const char *kernel)
{
    return (qrt_cl_variant){qrt_cl_source_functions, qrt_cl_source_map, kernel, ""};
}

static qrt_status run_pass(qrt_queue *queue, const qrt_launch *launch, const qrt_pass *pass)
{
    const qrt_map *map = &pass->map;
    const qrt_loops *plan = &pass->plan;
    const int64_t size = pass->element_bytes;
    struct {
        cl_long4 loops[QRT_MAX_RANK + 1];
    } nest = {0};
    for (int i = 0; i < plan->rank; i++) {
        const qrt_loop *loop = &plan->loops[plan->rank - 1 - i];
        nest.loops[i] =
            (cl_long4){{loop->length, loop->strides[QRT_TO] * size, loop->strides[QRT_FROM] * size,
                        loop->strides[QRT_OTHER] * size}};
    }
    const int64_t columns = nest.loops[0].s[0];
    const size_t pieces_per_row = qrt_ceil_div((size_t)(columns * size), PIECE_BYTES);
    const size_t pieces = (size_t)(pass->count / columns) * pieces_per_row;

    const cl_long4 origins = {{0, launch->output->offset + pass->to_offset, pass->from[0]->offset,
                               pass->from[1]->offset}};
    const cl_float4 constants = {{map->factors[0], map->factors[1], map->scalar, 0}};
    const int32_t shift = map->dtype == QRT_INT8 ? 128 : 0;
    const cl_int4 points = {
        {map->in_qparams[0].zero_point + shift, map->in_qparams[1].zero_point + shift,
         launch->op->out_qparams.zero_point + shift, (cl_int)((cl_uint)shift * 0x01010101u)}};
    const qrt_cl_arg args[] = {
        QRT_CL_ARG(cl_mem, launch->output->buffer->memory),
        QRT_CL_ARG(cl_mem, pass->from[0]->buffer->memory),
        QRT_CL_ARG(cl_mem, pass->from[1]->buffer->memory),
        QRT_CL_STRUCT(origins),
        QRT_CL_ARG(cl_ulong, pieces),
        QRT_CL_ARG(cl_ulong, pieces_per_row),
        QRT_CL_ARG(cl_uint, pass->count == columns ? 1 : plan->rank),
        QRT_CL_STRUCT(nest),
        QRT_CL_ARG(cl_uint, map->function),
        QRT_CL_ARG(cl_uint, map->binary),
        QRT_CL_ARG(cl_uint, map->relu),
        QRT_CL_STRUCT(constants),
        QRT_CL_STRUCT(points),
    };
    const char *for_bytes = map->binary || map->moves_bits ? "map_bytes" : "map_by_table";
    const qrt_cl_variant variant = variant_of(size == 1 ? for_bytes : "map_words");
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), pieces);
}

qrt_status qrt_cl_run_passes(qrt_queue *queue, const qrt_launch *launch)
{
    int64_t position = 0;
    for (size_t i = 0; i < qrt_pass_count(launch->op); i++) {
        qrt_pass pass;
        qrt_plan_pass(launch->op, launch->inputs, &launch->output->info, i, &position, &pass);
        if (pass.count)
            QRT_TRY(run_pass(queue, launch, &pass));
    }
    return QRT_OK;
}

qrt_status qrt_cl_run_index_select(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor *x = launch->inputs[0], *indices = launch->inputs[1], *y = launch->output;
    const qrt_selection selection = qrt_selection_of(launch->op, &x->info);
    const size_t multiples = selection.run_bytes | (size_t)x->offset | (size_t)y->offset;
    const size_t size = multiples % PIECE_BYTES == 0 ? PIECE_BYTES : multiples % 4 == 0 ? 4 : 1;
    const size_t pieces = qrt_form_bytes(&y->info) / size;
    cl_mem records;
    QRT_TRY(qrt_cl_records(queue, &records));
    const qrt_cl_arg args[] = {
        QRT_CL_TENSOR(x, 1),
        QRT_CL_TENSOR(indices, 4),
        QRT_CL_ARG(cl_uint, indices->info.dtype == QRT_INT64),
        QRT_CL_TENSOR(y, 1),
        QRT_CL_ARG(cl_ulong, pieces),
        QRT_CL_ARG(cl_ulong, selection.run_bytes / size),
        QRT_CL_ARG(cl_uint, size),
        QRT_CL_ARG(cl_ulong, selection.length),
        QRT_CL_ARG(cl_ulong, indices->info.count),
        QRT_CL_ARG(cl_mem, records),
        QRT_CL_ARG(cl_ulong, launch->first_record),
    };
    const qrt_cl_variant variant = variant_of("select_runs");
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), pieces);
}
