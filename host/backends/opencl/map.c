/* Launches the kernels of map.cl. */
#include "backends/maps.h"
#include "backends/opencl/opencl.h"
#include "ops/rearrange.h"

#define PIECE_BYTES 16

/* Innermost first. */
typedef struct loop_nest {
    cl_long4 loops[QRT_MAX_RANK + 1];
} loop_nest;

/* Each loop holds its length, and the strides in bytes of `first` and the operands after it. */
static loop_nest nest_of(const qrt_map_step *step, int first)
{
    loop_nest nest = {0};
    for (int i = 0; i < step->plan.rank; i++) {
        const qrt_loop *loop = &step->plan.loops[step->plan.rank - 1 - i];
        nest.loops[i].s[0] = loop->length;
        for (int operand = first; operand < QRT_MIN(first + 3, QRT_LOOP_OPERANDS); operand++)
            nest.loops[i].s[1 + operand - first] =
                loop->strides[operand] * step->element_bytes[operand];
    }
    return nest;
}

static bool goes_by_elements(const qrt_map_args *m)
{
    return !m->moves_bits &&
           (m->function >= QRT_FN_REMAINDER || m->type == QRT_I32 || qrt_elem_bits(m->type) == 64);
}

static const char *kernel_for(const qrt_map_args *m)
{
    if (goes_by_elements(m))
        return "map_elements";
    if (qrt_elem_bits(m->type) > 8)
        return "map_words";
    return m->inputs == 2 || m->moves_bits ? "map_bytes" : "map_by_table";
}

static qrt_status run_step(qrt_queue *queue, const qrt_launch *launch, const qrt_map_step *step)
{
    enum { SHARED_ARGS = 14 }; /* Arguments common to all kernels. Only map_elements takes more. */
    qrt_map_args m;
    qrt_set_map_args(&step->map, launch->op, &m);
    const qrt_tensor *const *tensors = step->tensors;
    const loop_nest nest = nest_of(step, QRT_TO), condition_nest = nest_of(step, QRT_CONDITION);
    const int64_t columns = nest.loops[0].s[0];
    const size_t lanes =
        goes_by_elements(&m) ? 1 : PIECE_BYTES / (size_t)step->element_bytes[QRT_TO];
    const size_t pieces_per_row = qrt_ceil_div((size_t)columns, lanes);
    const size_t pieces = (size_t)(step->count / columns) * pieces_per_row;
    cl_mem records = NULL;
    if (launch->op->record_count)
        QRT_TRY(qrt_cl_records(queue, &records));

    const cl_long4 origins = {{0, tensors[QRT_TO]->offset + step->to_offset,
                               tensors[QRT_FROM]->offset, tensors[QRT_OTHER]->offset}};
    const cl_float4 constants = {{m.factors[0], m.factors[1], m.scalar, m.ceiling}};
    const int32_t shift = m.type == QRT_I8 ? 128 : 0;
    const cl_int4 points = {{m.zero_points[0] + shift, m.zero_points[1] + shift,
                             m.out_zero_point + shift, (cl_int)((cl_uint)shift * 0x01010101u)}};
    const qrt_cl_arg args[] = {
        QRT_CL_ARG(cl_mem, tensors[QRT_TO]->buffer->memory),
        QRT_CL_ARG(cl_mem, tensors[QRT_FROM]->buffer->memory),
        QRT_CL_ARG(cl_mem, tensors[QRT_OTHER]->buffer->memory),
        QRT_CL_STRUCT(origins),
        QRT_CL_ARG(cl_ulong, pieces),
        QRT_CL_ARG(cl_ulong, pieces_per_row),
        QRT_CL_ARG(cl_uint, step->count == columns ? 1 : step->plan.rank),
        QRT_CL_STRUCT(nest),
        QRT_CL_ARG(cl_uint, m.function),
        QRT_CL_ARG(cl_uint, m.inputs == 2),
        QRT_CL_ARG(cl_uint, m.swapped),
        QRT_CL_ARG(cl_uint, m.relu),
        QRT_CL_STRUCT(constants),
        QRT_CL_STRUCT(points),
        QRT_CL_ARG(cl_uint, m.type),
        QRT_CL_TENSOR(tensors[QRT_CONDITION], 1),
        QRT_CL_STRUCT(condition_nest),
        QRT_CL_ARG(cl_mem, records),
        QRT_CL_ARG(cl_ulong, launch->first_record),
    };
    const qrt_cl_variant variant =
        qrt_cl_typed_variant(qrt_cl_source_map, kernel_for(&m), m.type == QRT_F64);
    return qrt_cl_launch(queue, &variant, args,
                         goes_by_elements(&m) ? QRT_COUNTOF(args) : SHARED_ARGS, pieces);
}

/* The kernels move eight bytes as a pair of int32. */
static void halve_elements(qrt_map_step *step)
{
    for (int i = 0; i < QRT_LOOP_OPERANDS; i++)
        step->element_bytes[i] /= 2;
    step->map.dtype = QRT_INT32;
    step->count *= 2;
    qrt_loops_halve_elements(&step->plan);
}

static qrt_status run_maps(qrt_queue *queue, const qrt_launch *launch)
{
    int64_t position = 0;
    for (size_t i = 0; i < qrt_map_step_count(launch->op); i++) {
        qrt_map_step step;
        qrt_plan_map_step(launch->op, launch->inputs, launch->output, i, &position, &step);
        if (step.map.moves_bits && qrt_dtype_bytes(step.map.dtype) == 8)
            halve_elements(&step);
        if (step.count)
            QRT_TRY(run_step(queue, launch, &step));
    }
    return QRT_OK;
}

static qrt_status run_index_select(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor *x = launch->inputs[0], *indices = launch->inputs[1], *y = launch->output;
    qrt_buffer scratch = {.device = queue->device};
    qrt_tensor gathered = {.info = x->info, .buffer = &scratch};
    if (x->info.count && !qrt_form_is_row_major(&x->info)) {
        cl_mem memory;
        QRT_TRY(qrt_form_row_major(&gathered.info));
        QRT_TRY(qrt_cl_scratch(queue, qrt_form_bytes(&gathered.info), &memory));
        scratch.memory = memory;
        QRT_TRY(qrt_cl_copy(queue, x, &gathered));
        x = &gathered;
    }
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
    const qrt_cl_variant variant = {NULL, qrt_cl_source_map, "select_runs", ""};
    return qrt_cl_launch(queue, &variant, args, QRT_COUNTOF(args), pieces);
}

const qrt_kernel_entry qrt_cl_maps_entry = {.run = run_maps};

const qrt_kernel_entry qrt_cl_index_select_entry = {.run = run_index_select};

const qrt_kernel_entry qrt_cl_cat_entry = {.run = run_maps};
