/* linear, dynamic_linear and conv2d on the host. */
#include "ops/dense.h"
#include "backends/cpu_launch/fused.h"
#include "cpu_kernels/microkernels.h"
#include "ops/layouts.h"

#include <string.h>

typedef struct packing {
    struct packing *next;
    const qrt_dense_method *method;
    qrt_piece weights;
} packing;

/* What the weights keep on a device: a packing for each method that a run has chosen. The list is
 * read without a lock, and grows at its head under the device's `prepare_lock`. */
typedef struct packings {
    qrt_cached base;
    _Atomic(packing *) first;
} packings;

static qrt_dense_axis axis_of(const qrt_dense_op *op, int i)
{
    return (qrt_dense_axis){.kernel = op->weights->info.kernel[i],
                            .stride = op->stride[i],
                            .padding = op->padding[i],
                            .dilation = op->dilation[i]};
}

/* All that does not depend on the operands. */
static qrt_dense_args args_of(const qrt_dense_op *op)
{
    const qrt_weights_info *weights = &op->weights->info;
    return (qrt_dense_args){.weights = weights->values,
                            .in_type = (qrt_elem)op->in_dtype,
                            .weight_type = (qrt_elem)weights->dtype,
                            .out_type = (qrt_elem)op->out_dtype,
                            .greatest_sum = op->weights->greatest_sum,
                            .total = op->weights->total,
                            .weight_totals = op->weights->totals,
                            .groups = (size_t)weights->groups,
                            .inputs = (size_t)weights->inputs,
                            .outputs = (size_t)(weights->outputs / weights->groups),
                            .height = axis_of(op, 0),
                            .width = axis_of(op, 1),
                            .alpha = op->alpha,
                            .beta = op->beta,
                            .input_scale = op->input_scale.items,
                            .input_shift = op->input_shift.items,
                            .gamma = op->gamma,
                            .in_zero_point = op->in_qparams.zero_point,
                            .residual_zero_point = op->residual_qparams.zero_point,
                            .out_zero_point = op->base.out_qparams.zero_point,
                            .relu = op->relu,
                            .sums_in_lanes = op->sums_in_lanes,
                            .bounded = op->bounded};
}

static void bind_operands(qrt_dense_args *args, const qrt_launch *launch)
{
    const qrt_tensor_info *x = &launch->inputs[0]->info, *y = &launch->output->info;
    const qrt_dense_extents extents = qrt_dense_extents_of((const qrt_dense_op *)launch->op, x, y);
    args->x = x->data;
    int64_t begin, end;
    qrt_form_extent(x, &begin, &end);
    args->x_end = (const char *)x->data + end;
    args->residual = launch->inputs[1] ? launch->inputs[1]->info.data : NULL;
    args->y = y->data;
    args->height.in = extents.in[0];
    args->width.in = extents.in[1];
    args->height.out = extents.out[0];
    args->width.out = extents.out[1];
    args->pixels = (size_t)extents.pixels;
    args->in_stride = (size_t)extents.in_stride;
    args->out_stride = (size_t)extents.out_stride;
    if (launch->op->type == &qrt_conv2d_class && !qrt_op_reads(launch->op, 0, x, y))
        args->plane_stride = (size_t)(extents.in[0] * extents.in[1]);
}

/* Joins int8 groups too narrow for the kernels, and returns how many make one. The joined weights
 * are zero between channels of different groups. Floats stay apart, as zero times NaN is NaN. */
static size_t join_groups(qrt_dense_args *args)
{
    size_t joined = QRT_MAX(QRT_MIN_GROUP_OUTPUTS / args->outputs, 1);
    if (args->weight_type == QRT_F32 || args->inputs * args->outputs == 1)
        joined = 1;
    while (args->groups % joined)
        joined--;
    args->groups /= joined;
    args->inputs *= joined;
    args->outputs *= joined;
    return joined;
}

/* The weights of joined groups, for the caller to free. NULL means QRT_ERR_MEMORY. */
static int8_t *spread_weights(const qrt_dense_args *args, size_t joined)
{
    const size_t taps = (size_t)(args->height.kernel * args->width.kernel);
    const size_t runs = args->groups * args->outputs * taps, run = args->inputs / joined;
    int8_t *spread = qrt_calloc(runs, args->inputs);
    for (size_t i = 0; spread && i < runs; i++) {
        const size_t member = i / taps / (args->outputs / joined) % joined;
        memcpy(spread + i * args->inputs + member * run, (const int8_t *)args->weights + i * run,
               run);
    }
    return spread;
}

static void destroy_packings(qrt_cached *cached)
{
    for (packing *each = ((packings *)cached)->first, *next; each; each = next) {
        next = each->next;
        qrt_piece_free(each->weights);
        free(each);
    }
    free(cached);
}

/* NULL means QRT_ERR_MEMORY. */
static packing *pack(qrt_host_device *device, qrt_dense_args args, size_t joined)
{
    const qrt_dense_method *method = args.method;
    int8_t *spread = NULL;
    if (joined > 1 && !(args.weights = spread = spread_weights(&args, joined)))
        return NULL;
    qrt_piece piece;
    const qrt_status status =
        qrt_piece_alloc(&device->open_slab, method->packed_bytes(&args), &piece);
    packing *packed = status == QRT_OK ? qrt_malloc(1, sizeof *packed) : NULL;
    if (packed) {
        *packed = (packing){.method = method, .weights = piece};
        method->pack(&args, piece.data);
    } else {
        qrt_piece_free(piece);
    }
    free(spread);
    return packed;
}

static const packing *find_packing(const qrt_weights *weights, const qrt_device *device,
                                   const qrt_dense_method *method)
{
    packings *list = (packings *)qrt_cache_find(&weights->packed, device);
    const packing *each = list ? list->first : NULL;
    while (each && each->method != method)
        each = each->next;
    return each;
}

static qrt_status add_packing(const qrt_weights *weights, qrt_device *device,
                              const qrt_dense_args *args, size_t joined)
{
    if (find_packing(weights, device, args->method)) /* Another thread came first. */
        return QRT_OK;
    packings *list = (packings *)qrt_cache_find(&weights->packed, device);
    if (!list) {
        list = qrt_calloc(1, sizeof *list);
        if (!list)
            return QRT_ERR_MEMORY;
        list->base.destroy = destroy_packings;
        qrt_cache_add(&weights->packed, device, &list->base);
    }
    packing *packed = pack((qrt_host_device *)device, *args, joined);
    if (!packed)
        return QRT_ERR_MEMORY;
    packed->next = list->first;
    list->first = packed;
    return QRT_OK;
}

/* Points `args` to the method's weights, which are packed on first use. */
static qrt_status bind_method(const qrt_weights *weights, qrt_device *device,
                              const qrt_dense_method *method, size_t joined, qrt_dense_args *args)
{
    args->method = method;
    args->weights = weights->info.values;
    if (!find_packing(weights, device, method)) {
        qrt_device_begin_preparing(device);
        const qrt_status status = add_packing(weights, device, args, joined);
        qrt_device_end_preparing(device);
        QRT_TRY(status);
    }
    args->weights = find_packing(weights, device, method)->weights.data;
    return QRT_OK;
}

typedef struct dense_job {
    qrt_dense_args args;
    qrt_dense_plan plan;
    size_t parts, tasks;
    qrt_task_scratch scratch;
    void *shared_codes; /* NULL unless the threads quantize all rows before they multiply. */
} dense_job;

/* A task's own run of parts, at the start of its scratch. Neighbouring parts share cache lines, and
 * the next layer finds much of its input in the core that made it. */
typedef struct share {
    _Alignas(QRT_CACHE_LINE) atomic_size_t next;
    size_t end;
} share;

/* One task for each thread keeps the scratch in that thread's cache. It helps the others after its
 * own share. */
static void take_parts(void *arg, size_t index)
{
    const dense_job *job = arg;
    share *own = qrt_scratch_of_task(job->scratch, index);
    for (size_t i = 0; i < job->tasks; i++) {
        share *s = qrt_scratch_of_task(job->scratch, (index + i) % job->tasks);
        for (size_t part; s->next < s->end && (part = s->next++) < s->end;)
            job->args.method->run(&job->args, &job->plan, part, own + 1);
    }
}

static qrt_work quantizing_work(const qrt_dense_args *args)
{
    const double values = (double)(args->pixels * args->inputs);
    return (qrt_work){.bytes = values * (sizeof(float) + 1), .values = values};
}

/* Each part of a dynamic layer quantizes its own rows, in its cache. Parts that share rows would
 * repeat that, so they share the codes instead, if those fit the scratch of one task and are
 * enough to repay the wait. */
static bool shares_codes(const qrt_queue *queue, const dense_job *job)
{
    const qrt_work work = quantizing_work(&job->args);
    return job->plan.column_parts > 1 &&
           qrt_coded_rows_bytes(&job->args, job->args.pixels) <= job->plan.scratch_bytes &&
           qrt_host_task_count(queue, &work, job->args.pixels) > 1;
}

static void quantize_all_rows(qrt_queue *queue, dense_job *job)
{
    const qrt_work work = quantizing_work(&job->args);
    const qrt_coded_rows rows = {&job->args, 0, job->args.pixels, job->shared_codes};
    qrt_host_run_range(queue, &work, job->args.microkernels->quantize_rows, &rows, rows.count, 1);
    job->args = qrt_dense_over_codes(&rows);
}

/* Does every step that can fail, so that running cannot. */
static qrt_status prepare_job(qrt_queue *queue, const qrt_launch *launch,
                              const qrt_dense_method *method, size_t joined, dense_job *job)
{
    const qrt_weights *weights = ((const qrt_dense_op *)launch->op)->weights;
    QRT_TRY(bind_method(weights, queue->device, method, joined, &job->args));
    const size_t threads = qrt_host_task_count(queue, &launch->work, qrt_host_threads(queue));
    job->plan = method->plan(&job->args, threads);
    job->parts = job->plan.row_parts * job->plan.column_parts;
    job->tasks = QRT_MIN(threads, job->parts);
    /* The room for shared codes is always there, so that a smaller batch needs no more. */
    const bool may_share = job->tasks > 1 && qrt_dense_quantizes_rows(&job->args);
    QRT_TRY(qrt_host_task_scratch(queue, job->tasks + may_share,
                                  sizeof(share) + job->plan.scratch_bytes, &job->scratch));
    job->shared_codes = may_share && shares_codes(queue, job)
                            ? qrt_scratch_of_task(job->scratch, job->tasks)
                            : NULL;
    return QRT_OK;
}

static qrt_status plan_job(qrt_queue *queue, const qrt_launch *launch, dense_job *job)
{
    const qrt_kernels *kernels = &qrt_host_of(queue)->kernels;
    bind_operands(&job->args, launch);
    if (!kernels->choose_dense)
        return QRT_OK;
    if (launch->needed && qrt_dense_quantizes_rows(&job->args) &&
        job->args.pixels == launch->needed->samples * launch->needed->length) {
        job->args.row_map = launch->needed->rows;
        job->args.pixels = launch->needed->count;
        job->args.width.in = job->args.width.out = (int64_t)job->args.pixels;
        if (!job->args.pixels)
            return QRT_OK;
    }
    job->args.microkernels = kernels->microkernels;
    const size_t joined = join_groups(&job->args);
    const qrt_dense_choice choice = kernels->choose_dense(&job->args);
    /* Prepare the alternative method too, so that no later run of this shape allocates, whatever
     * its values. */
    if (choice.rival)
        QRT_TRY(prepare_job(queue, launch, choice.rival, joined, job));
    return prepare_job(queue, launch, choice.method, joined, job);
}

static void run_job(qrt_queue *queue, const qrt_launch *launch, dense_job *job)
{
    if (!job->args.pixels)
        return;
    if (!job->args.method) {
        qrt_host_run_range(queue, &launch->work, qrt_dense_scalar, &job->args, job->args.pixels, 1);
        return;
    }
    dense_job over_codes;
    if (job->shared_codes) {
        over_codes = *job;
        job = &over_codes;
        quantize_all_rows(queue, job);
    }
    for (size_t i = 0; i < job->tasks; i++) {
        share *s = qrt_scratch_of_task(job->scratch, i);
        atomic_init(&s->next, i * job->parts / job->tasks);
        s->end = (i + 1) * job->parts / job->tasks;
    }
    qrt_host_run_tasks(queue, take_parts, job, job->tasks);
}

qrt_status qrt_host_repeat_dense(qrt_queue *queue, const qrt_launch *launch, size_t count,
                                 qrt_status (*after)(void *arg, size_t number), void *arg)
{
    dense_job job = {.args = args_of((const qrt_dense_op *)launch->op)};
    QRT_TRY(plan_job(queue, launch, &job));
    for (size_t i = 0; i < count; i++) {
        run_job(queue, launch, &job);
        if (after)
            QRT_TRY(after(arg, i));
    }
    return QRT_OK;
}

/* Each row must be made once, so not by parts that each quantize it for their own columns. */
static bool can_make_rows(const qrt_launch *launch, const dense_job *job)
{
    return job->plan.calls_hooks && (job->plan.column_parts == 1 || job->shared_codes) &&
           (!job->args.row_map || launch->fused->norm.needed == launch->needed);
}

static qrt_status run_fused(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_fused_ops *ops = launch->fused;
    qrt_fused_job fused = {0};
    dense_job job = {.args = args_of((const qrt_dense_op *)launch->op)};
    QRT_TRY(plan_job(queue, launch, &job));
    if (ops->norm.op && can_make_rows(launch, &job))
        qrt_fuse_norm(queue, ops, &job.args, &fused);
    else
        QRT_TRY(qrt_run_norm_apart(queue, ops));
    if (ops->map_count && job.plan.calls_hooks)
        qrt_fuse_maps(queue, ops, &job.args, &fused);
    job.args.hooks = job.plan.calls_hooks ? &fused.hooks : NULL;
    run_job(queue, launch, &job);
    return fused.hooks.finish_block ? QRT_OK : qrt_run_maps_apart(queue, ops);
}

static qrt_status run_alone(qrt_queue *queue, const qrt_launch *launch)
{
    return qrt_host_repeat_dense(queue, launch, 1, NULL, NULL);
}

static qrt_status run_dense(qrt_queue *queue, const qrt_launch *launch)
{
    if (!launch->needed || launch->op->type != &qrt_linear_class)
        return (launch->fused ? run_fused : run_alone)(queue, launch);
    QRT_TRY(qrt_host_run_needed_rows(queue, launch, run_alone));
    return qrt_run_maps_apart(queue, launch->fused);
}

static bool reads_planes(const qrt_device *device, const qrt_op *op, const qrt_form *input)
{
    const qrt_dense_args args = args_of((const qrt_dense_op *)op);
    return ((const qrt_host_device *)device)->kernels.choose_dense &&
           op->type == &qrt_conv2d_class && qrt_form_is_row_major(input) &&
           qrt_dense_reads_planes(&args, input->shape[2] * input->shape[3]);
}

const qrt_kernel_entry qrt_host_dense_entry = {.run = run_dense, .also_reads = reads_planes};
