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
#define MIN_PLANNED_COPY 256

typedef struct host_step {
    qrt_map_step step;
    qrt_map_args args;
} host_step;

typedef struct step_job {
    const qrt_kernels *kernels;
    const host_step *steps;
    size_t step_count, parts;
    const qrt_needed_rows *needed;
} step_job;

/* `at` is where a plane starts. The kernel's rows lie along `down`, from its row `top`. */
static inline void run_block(const step_job *job, const host_step *each, const int64_t *at,
                             const qrt_loop *down, size_t top, size_t rows, size_t column,
                             size_t columns)
{
    const qrt_map_step *step = &each->step;
    const qrt_loop *across = &step->plan.loops[step->plan.rank - 1];
    qrt_planes planes;
    qrt_plane *const operands[] = {&planes.y, &planes.a, &planes.b, &planes.condition};
    planes.rows = rows;
    planes.columns = columns;
    for (int i = 0; i < QRT_LOOP_OPERANDS; i++) {
        const int64_t first =
            at[i] + (int64_t)top * across[-1].strides[i] + (int64_t)column * across->strides[i];
        *operands[i] =
            (qrt_plane){(char *)step->tensors[i]->info.data + first * step->element_bytes[i],
                        down->strides[i], across->strides[i]};
    }
    planes.y.data += step->to_offset;
    job->kernels->map(&each->args, &planes);
}

static void run_rows(const step_job *job, const host_step *each, size_t row, size_t end_row,
                     size_t column, size_t columns)
{
    const qrt_map_step *step = &each->step;
    const qrt_loop *down = &step->plan.loops[step->plan.rank - 2];
    const size_t height = (size_t)down->length;
    size_t plane = row ? row / height : 0;
    for (size_t top = row - plane * height; row < end_row; top = 0) {
        int64_t at[QRT_LOOP_OPERANDS];
        qrt_loops_locate(&step->plan, (int64_t)plane++, at);
        const size_t rows = QRT_MIN(height - top, end_row - row);
        run_block(job, each, at, down, top, rows, column, columns);
        row += rows;
    }
}

static bool has_small_planes(const qrt_map_step *step)
{
    const qrt_loop *down = &step->plan.loops[step->plan.rank - 2];
    return step->plan.rank > 2 && down[-1].length / 4 >= down->length &&
           down->length * down[1].length * step->element_bytes[QRT_TO] <= SMALL_PLANE_BYTES;
}

static void run_stacks(const step_job *job, const host_step *each, size_t plane, size_t end)
{
    const qrt_loops *plan = &each->step.plan;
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

static void run_part(const step_job *job, const host_step *each, size_t part)
{
    const qrt_loops *plan = &each->step.plan;
    const size_t columns = (size_t)plan->loops[plan->rank - 1].length, parts = job->parts;
    size_t rows = 1;
    for (int i = 0; i < plan->rank - 1; i++)
        rows *= (size_t)plan->loops[i].length;
    if (has_small_planes(&each->step)) {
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
    const step_job *job = arg;
    for (size_t part = begin; part < end; part++)
        for (size_t i = 0; i < job->step_count; i++)
            run_part(job, &job->steps[i], part);
}

/* Whether the loops write the output from its first element to its last. */
static bool is_in_output_order(const qrt_loops *plan)
{
    int64_t stride = 1;
    for (int i = plan->rank - 1; i >= 0; stride *= plan->loops[i--].length)
        if (plan->loops[i].length > 1 && plan->loops[i].strides[QRT_TO] != stride)
            return false;
    return true;
}

/* A sample's needed tokens are a run of elements, which may start and end within the loops' rows.
 */
static void run_samples(const void *arg, size_t begin, size_t end)
{
    const step_job *job = arg;
    const qrt_needed_rows *needed = job->needed;
    const qrt_map_step *step = &job->steps->step;
    const size_t columns = (size_t)step->plan.loops[step->plan.rank - 1].length;
    const size_t token = (size_t)step->count / (needed->samples * needed->length);
    for (size_t sample = begin; sample < end; sample++) {
        const size_t stop = (sample * needed->length + needed->ranges[sample].end) * token;
        for (size_t at = (sample * needed->length + needed->ranges[sample].first) * token;
             at < stop;) {
            const size_t row = at / columns, column = at % columns;
            const size_t width = QRT_MIN(columns - column, stop - at);
            const size_t rows = width == columns ? (stop - at) / columns : 1;
            run_rows(job, job->steps, row, row + rows, column, width);
            at += rows * width;
        }
    }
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
    host_step *steps = qrt_host_scratch(queue, count * sizeof *steps);
    if (!steps)
        return QRT_ERR_MEMORY;
    step_job job = {&qrt_host_of(queue)->kernels, steps, 0,
                    qrt_host_task_count(queue, &launch->work, (size_t)output->count),
                    launch->needed};
    bool short_rows = false;
    int64_t position = 0;
    for (size_t i = 0; i < count; i++) {
        host_step *each = &steps[job.step_count];
        qrt_map_step *step = &each->step;
        qrt_plan_map_step(launch->op, launch->inputs, launch->output, i, &position, step);
        if (!step->count)
            continue;
        job.step_count++;
        qrt_loops_face_transposition(&step->plan);
        short_rows |= step->plan.loops[step->plan.rank - 1].length * step->element_bytes[QRT_TO] <
                      SHORT_ROW_BYTES;
        qrt_set_map_args(&step->map, launch->op, &each->args);
        if (job.kernels->prepare_map)
            job.kernels->prepare_map(&each->args);
    }
    if (job.needed && count == 1 && job.step_count && qrt_form_is_row_major(output) &&
        is_in_output_order(&steps->step.plan)) {
        qrt_host_run_range(queue, &launch->work, run_samples, &job, job.needed->samples, 1);
        return QRT_OK;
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
    if (!kernels->prepare_map || count < MIN_PLANNED_COPY) {
        qrt_strided_copy(&from->info, &to->info);
        return;
    }
    const int64_t size = (int64_t)qrt_dtype_bytes(to->info.dtype);
    host_step copy = {
        .step = {.element_bytes = {size, size, size, size}, .tensors = {to, from, from, from}},
        .args = {.type = (qrt_elem)to->info.dtype, .inputs = 1, .moves_bits = true}};
    qrt_plan_loops(&to->info, &from->info, NULL, &copy.step.plan);
    qrt_loops_face_transposition(&copy.step.plan);
    kernels->prepare_map(&copy.args);
    const qrt_work work = {.bytes = 2 * (double)(count * size)};
    const step_job job = {kernels, &copy, 1, qrt_host_task_count(queue, &work, (size_t)count),
                          NULL};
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
