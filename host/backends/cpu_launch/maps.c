/* The one loop of the elementwise ops, cat, stack and copies: it cuts their steps into planes. */
#include "backends/maps.h"
#include "backends/cpu_launch/launch.h"
#include "core/strided_copy.h"
#include "ops/rearrange.h"

/* Inputs with short rows share cache lines of the output, so they take turns on a part of it. */
#define SHORT_ROW_BYTES 256
#define PART_BYTES (128 << 10)
/* Parts start on cache lines, and on the tiles of a transposition. */
#define COLUMN_GRAIN 64
#define ROW_GRAIN 32
/* Planes up to this size go in stacks: a kernel call takes the same row of each. */
#define SMALL_PLANE_BYTES 256
#define STACK_PLANES 128
/* A copy of fewer elements is not worth planning. */
#define LEAST_PLANNED_COPY 256

typedef struct host_pass {
    qrt_map_step pass;
    qrt_map_args args;
} host_pass;

typedef struct pass_job {
    const qrt_kernels *kernels;
    const host_pass *passes;
    size_t pass_count, parts;
} pass_job;

/* `at` is where a plane starts. The kernel's rows lie along `down`, from its row `top`. */
static inline void run_block(const pass_job *job, const host_pass *each, const int64_t *at,
                             const qrt_loop *down, size_t top, size_t rows, size_t column,
                             size_t columns)
{
    const qrt_map_step *pass = &each->pass;
    const qrt_loop *across = &pass->plan.loops[pass->plan.rank - 1];
    qrt_planes planes;
    qrt_plane *const operands[] = {&planes.y, &planes.a, &planes.b, &planes.condition};
    planes.rows = rows;
    planes.columns = columns;
    for (int i = 0; i < QRT_LOOP_OPERANDS; i++) {
        const int64_t first =
            at[i] + (int64_t)top * across[-1].strides[i] + (int64_t)column * across->strides[i];
        *operands[i] =
            (qrt_plane){(char *)pass->tensors[i]->info.data + first * pass->element_bytes[i],
                        down->strides[i], across->strides[i]};
    }
    planes.y.data += pass->to_offset;
    job->kernels->map(&each->args, &planes);
}

static void run_rows(const pass_job *job, const host_pass *each, size_t row, size_t end_row,
                     size_t column, size_t columns)
{
    const qrt_map_step *pass = &each->pass;
    const qrt_loop *down = &pass->plan.loops[pass->plan.rank - 2];
    const size_t height = (size_t)down->length;
    size_t plane = row ? row / height : 0;
    for (size_t top = row - plane * height; row < end_row; top = 0) {
        int64_t at[QRT_LOOP_OPERANDS];
        qrt_loops_locate(&pass->plan, (int64_t)plane++, at);
        const size_t rows = QRT_MIN(height - top, end_row - row);
        run_block(job, each, at, down, top, rows, column, columns);
        row += rows;
    }
}

static bool has_small_planes(const qrt_map_step *pass)
{
    const qrt_loop *down = &pass->plan.loops[pass->plan.rank - 2];
    return pass->plan.rank > 2 && down[-1].length / 4 >= down->length &&
           down->length * down[1].length * pass->element_bytes[QRT_TO] <= SMALL_PLANE_BYTES;
}

static void run_stacks(const pass_job *job, const host_pass *each, size_t plane, size_t end)
{
    const qrt_loops *plan = &each->pass.plan;
    const qrt_loop *stacked = &plan->loops[plan->rank - 3];
    while (plane < end) {
        const size_t left = (size_t)stacked->length - plane % (size_t)stacked->length;
        const size_t count = QRT_MIN(QRT_MIN(left, end - plane), STACK_PLANES);
        int64_t at[QRT_LOOP_OPERANDS];
        qrt_loops_locate(plan, (int64_t)plane, at);
        for (size_t row = 0; row < (size_t)stacked[1].length; row++)
            run_block(job, each, at, stacked, row, count, 0, (size_t)stacked[2].length);
        plane += count;
    }
}

static size_t part_start(size_t total, size_t part, size_t parts, size_t grain)
{
    return QRT_MIN(qrt_round_up(qrt_ceil_div(total, parts) * part, grain), total);
}

static void run_part(const pass_job *job, const host_pass *each, size_t part)
{
    const qrt_loops *plan = &each->pass.plan;
    const size_t columns = (size_t)plan->loops[plan->rank - 1].length, parts = job->parts;
    size_t rows = 1;
    for (int i = 0; i < plan->rank - 1; i++)
        rows *= (size_t)plan->loops[i].length;
    if (has_small_planes(&each->pass)) {
        const size_t planes = rows / (size_t)plan->loops[plan->rank - 2].length;
        run_stacks(job, each, part_start(planes, part, parts, 1),
                   part_start(planes, part + 1, parts, 1));
    } else if (parts == 1) {
        run_rows(job, each, 0, rows, 0, columns);
    } else if (rows >= 4 * parts || columns < COLUMN_GRAIN * parts) {
        const size_t grain = rows >= ROW_GRAIN * parts ? ROW_GRAIN : 1;
        run_rows(job, each, part_start(rows, part, parts, grain),
                 part_start(rows, part + 1, parts, grain), 0, columns);
    } else {
        const size_t left = part_start(columns, part, parts, COLUMN_GRAIN);
        const size_t right = part_start(columns, part + 1, parts, COLUMN_GRAIN);
        if (left < right)
            run_rows(job, each, 0, rows, left, right - left);
    }
}

static void run_parts(const void *arg, size_t begin, size_t end)
{
    const pass_job *job = arg;
    for (size_t part = begin; part < end; part++)
        for (size_t i = 0; i < job->pass_count; i++)
            run_part(job, &job->passes[i], part);
}

static qrt_status run_maps(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_tensor_info *output = &launch->output->info;
    const qrt_op_class *type = launch->op->type;
    if (type->diagnose && type->diagnose(launch->op, launch->inputs) != QRT_OK) {
        queue->records[launch->first_record] = 1;
        return QRT_OK;
    }
    const size_t count = qrt_map_step_count(launch->op);
    host_pass *passes = qrt_host_scratch(queue, count * sizeof *passes);
    if (!passes)
        return QRT_ERR_MEMORY;
    pass_job job = {&qrt_host_of(queue)->kernels, passes, 0,
                    qrt_host_task_count(queue, &launch->work, (size_t)output->count)};
    bool short_rows = false;
    int64_t position = 0;
    for (size_t i = 0; i < count; i++) {
        host_pass *each = &passes[job.pass_count];
        qrt_map_step *pass = &each->pass;
        qrt_plan_map_step(launch->op, launch->inputs, launch->output, i, &position, pass);
        if (!pass->count)
            continue;
        job.pass_count++;
        qrt_loops_face_transposition(&pass->plan);
        short_rows |= pass->plan.loops[pass->plan.rank - 1].length * pass->element_bytes[QRT_TO] <
                      SHORT_ROW_BYTES;
        qrt_set_map_args(&pass->map, launch->op, &each->args);
        if (job.kernels->prepare_map)
            job.kernels->prepare_map(&each->args);
    }
    if (count > 1 && short_rows)
        job.parts *= qrt_ceil_div(qrt_form_bytes(output), PART_BYTES * job.parts);
    qrt_host_run_range(queue, &launch->work, run_parts, &job, job.parts, 1);
    return QRT_OK;
}

void qrt_host_copy(qrt_queue *queue, const qrt_tensor *from, const qrt_tensor *to)
{
    const qrt_kernels *kernels = &qrt_host_of(queue)->kernels;
    const int64_t count = to->info.count;
    if (!kernels->prepare_map || count < LEAST_PLANNED_COPY) {
        qrt_strided_copy(&from->info, &to->info);
        return;
    }
    const int64_t size = (int64_t)qrt_dtype_bytes(to->info.dtype);
    host_pass copy = {
        .pass = {.element_bytes = {size, size, size, size}, .tensors = {to, from, from, from}},
        .args = {.type = (qrt_elem)to->info.dtype, .inputs = 1, .moves_bits = true}};
    qrt_plan_loops(&to->info, &from->info, NULL, &copy.pass.plan);
    qrt_loops_face_transposition(&copy.pass.plan);
    kernels->prepare_map(&copy.args);
    const qrt_work work = {.bytes = 2 * (double)(count * size)};
    const pass_job job = {kernels, &copy, 1, qrt_host_task_count(queue, &work, (size_t)count)};
    qrt_host_run_range(queue, &work, run_parts, &job, job.parts, 1);
}

static qrt_status run_cat(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_range_kernel join = qrt_host_of(queue)->kernels.join;
    const qrt_tensor_info *output = &launch->output->info;
    size_t rows;
    if (!join || !qrt_cat_is_plain(launch->op, launch->inputs, output, &rows) ||
        rows < qrt_host_task_count(queue, &launch->work, SIZE_MAX))
        return run_maps(queue, launch);
    qrt_joined_input *inputs = qrt_host_scratch(queue, launch->op->list_length * sizeof *inputs);
    if (!inputs)
        return QRT_ERR_MEMORY;
    qrt_join_args args = {inputs, 0, qrt_form_bytes(output) / rows, output->data};
    for (size_t i = 0; i < launch->op->list_length; i++) {
        const qrt_tensor_info *x = &launch->inputs[i]->info;
        if (x->count)
            inputs[args.count++] = (qrt_joined_input){x->data, qrt_form_bytes(x) / rows};
    }
    qrt_host_run_range(queue, &launch->work, join, &args, rows, 1);
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_maps_entry = {.run = run_maps};

const qrt_kernel_entry qrt_host_cat_entry = {.run = run_cat};
