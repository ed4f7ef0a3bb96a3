/* linear, dynamic_linear and conv2d on the host. */
#include "cpu_kernels/dense.h"
#include "backends/host/host.h"
#include "ops/dense.h"

#include <string.h>

typedef struct packing {
    struct packing *next;
    const qrt_dense_method *method;
    void *data;
    size_t bytes;
} packing;

/* In the weights' cache it owns a list of packings. In an op's it borrows one, or none. */
typedef struct cached_packing {
    qrt_cached base;
    packing *first;
} cached_packing;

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
                            .groups = (size_t)weights->groups,
                            .inputs = (size_t)weights->inputs,
                            .outputs = (size_t)(weights->outputs / weights->groups),
                            .height = axis_of(op, 0),
                            .width = axis_of(op, 1),
                            .alpha = op->alpha,
                            .beta = op->beta,
                            .gamma = op->gamma,
                            .in_zero_point = op->in_qparams.zero_point,
                            .residual_zero_point = op->residual_qparams.zero_point,
                            .out_zero_point = op->base.out_qparams.zero_point,
                            .relu = op->relu};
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
}

/* Joins int8 groups too narrow for the kernels, and returns how many make one. The joined weights
 * are zero between channels of different groups. Floats stay apart, as zero times NaN is NaN. */
static size_t join_groups(qrt_dense_args *args)
{
    size_t joined = QRT_MAX(QRT_LEAST_GROUP_OUTPUTS / args->outputs, 1);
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

static void destroy_borrower(qrt_cached *cached)
{
    free(cached);
}

static void destroy_owner(qrt_cached *cached)
{
    for (packing *each = ((cached_packing *)cached)->first, *next; each; each = next) {
        next = each->next;
        qrt_data_free(each->data, each->bytes);
        free(each);
    }
    free(cached);
}

static qrt_status pack(const qrt_dense_method *method, qrt_dense_args args, size_t joined,
                       packing **out)
{
    int8_t *spread = NULL;
    if (joined > 1)
        args.weights = spread = spread_weights(&args, joined);
    const size_t bytes = method->packed_bytes(&args);
    void *data = args.weights ? qrt_data_alloc(bytes) : NULL;
    *out = data ? qrt_malloc(1, sizeof **out) : NULL;
    if (*out) {
        **out = (packing){.method = method, .data = data, .bytes = bytes};
        method->pack(&args, memset(data, 0, bytes));
    } else {
        qrt_data_free(data, bytes);
    }
    free(spread);
    return *out ? QRT_OK : QRT_ERR_MEMORY;
}

static qrt_status find_or_pack(qrt_host_device *device, const qrt_dense_op *op, packing **out)
{
    cached_packing *owner = (cached_packing *)qrt_cache_find(&op->weights->packed, &device->base);
    if (!owner) {
        owner = qrt_calloc(1, sizeof *owner);
        if (!owner)
            return QRT_ERR_MEMORY;
        owner->base.destroy = destroy_owner;
        qrt_cache_add(&op->weights->packed, &device->base, &owner->base);
    }
    qrt_dense_args args = args_of(op);
    const size_t joined = join_groups(&args);
    const qrt_dense_method *method = device->kernels.dense_method(&args);
    packing **link = &owner->first;
    while (*link && (*link)->method != method)
        link = &(*link)->next;
    if (!*link)
        QRT_TRY(pack(method, args, joined, link));
    *out = *link;
    return QRT_OK;
}

qrt_status qrt_host_prepare_dense(qrt_queue *queue, const qrt_op *op, qrt_cached **out)
{
    packing *chosen = NULL;
    if (qrt_host_of(queue)->kernels.dense_method)
        QRT_TRY(find_or_pack(qrt_host_of(queue), (const qrt_dense_op *)op, &chosen));
    cached_packing *borrower = qrt_malloc(1, sizeof *borrower);
    if (!borrower)
        return QRT_ERR_MEMORY;
    *borrower = (cached_packing){{.destroy = destroy_borrower}, chosen};
    *out = &borrower->base;
    return QRT_OK;
}

typedef struct dense_job {
    const qrt_dense_method *method;
    const qrt_dense_args *args;
    qrt_dense_plan plan;
    size_t parts;
    char *scratch;
    atomic_size_t next_part;
} dense_job;

/* One task for each thread keeps the scratch in that thread's cache. */
static void take_parts(void *arg, size_t index)
{
    dense_job *job = arg;
    char *scratch = job->scratch + index * job->plan.scratch_bytes;
    for (size_t part = index; part < job->parts; part = job->next_part++)
        job->method->run(job->args, &job->plan, part, scratch);
}

qrt_status qrt_host_run_dense(qrt_queue *queue, const qrt_launch *launch)
{
    qrt_dense_args args = args_of((const qrt_dense_op *)launch->op);
    bind_operands(&args, launch);
    const packing *packed = ((const cached_packing *)launch->prepared)->first;
    if (!packed) {
        qrt_host_run_range(queue, &launch->work, qrt_dense_scalar, &args, args.pixels, 1);
        return QRT_OK;
    }
    args.weights = packed->data;
    join_groups(&args);
    const size_t threads = qrt_host_task_count(queue, &launch->work, qrt_host_threads(queue));
    dense_job job = {.method = packed->method, .args = &args};
    job.plan = job.method->plan(&args, threads);
    job.parts = job.plan.row_parts * job.plan.column_parts;
    const size_t tasks = QRT_MIN(threads, job.parts);
    void *scratch = qrt_host_scratch(queue, tasks * job.plan.scratch_bytes + QRT_CACHE_LINE);
    if (!scratch)
        return QRT_ERR_MEMORY;
    job.scratch = qrt_align_to_line(scratch);
    atomic_init(&job.next_part, tasks);
    qrt_host_run_tasks(queue, take_parts, &job, tasks);
    return QRT_OK;
}
