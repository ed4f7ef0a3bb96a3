#include "backends/cpu_launch/fused.h"

#include "backends/maps.h"
#include "ops/lines.h"
#include "ops/rearrange.h"

extern const qrt_kernel_entry qrt_host_lines_entry, qrt_host_maps_entry;

/* Gives how many of the pixels from `first` to `end` are consecutive rows, from `*row` on. */
static size_t run_of_rows(const qrt_fused_job *job, size_t first, size_t end, size_t *row)
{
    *row = job->row_map ? (size_t)job->row_map[first] : first;
    if (!job->row_map)
        return end - first;
    size_t count = 1;
    while (first + count < end && (size_t)job->row_map[first + count] == *row + count)
        count++;
    return count;
}

static void normalize(const qrt_dense_hooks *hooks, size_t first, size_t end)
{
    const qrt_fused_job *job = (const qrt_fused_job *)hooks;
    for (qrt_lines_args part = job->norm; first < end; first += part.outer) {
        size_t row;
        part.outer = run_of_rows(job, first, end, &row);
        part.x = (const float *)job->norm.x + row * part.length;
        part.y = (float *)job->norm.y + row * part.length;
        job->kernels->layer_norm(&part, 0, qrt_line_groups(&part));
    }
}

void qrt_fuse_norm(qrt_queue *queue, const qrt_fused_ops *ops, const qrt_dense_args *layer,
                   qrt_fused_job *job)
{
    qrt_tensor *const *inputs = ops->norm.inputs;
    job->hooks.make_rows = normalize;
    job->kernels = &qrt_host_of(queue)->kernels;
    job->row_map = layer->row_map;
    job->norm = (qrt_lines_args){.x = inputs[0]->info.data,
                                 .y = ops->norm.output->info.data,
                                 .type = QRT_F32,
                                 .length = layer->inputs,
                                 .inner = 1,
                                 .outer_stride = (ptrdiff_t)layer->inputs,
                                 .step = 1,
                                 .weight = inputs[1] ? inputs[1]->info.data : NULL,
                                 .bias = inputs[2] ? inputs[2]->info.data : NULL,
                                 .eps = ((const qrt_lines_op *)ops->norm.op)->eps};
}

static qrt_plane plane_from(qrt_plane whole, size_t row, size_t column, size_t element_bytes)
{
    whole.data += (row * (size_t)whole.row + column * (size_t)whole.column) * element_bytes;
    return whole;
}

static void apply_maps(const qrt_dense_hooks *hooks, size_t first, size_t end, size_t column,
                       size_t columns)
{
    const qrt_fused_job *job = (const qrt_fused_job *)hooks;
    const size_t size = job->element_bytes;
    for (size_t row, rows; first < end; first += rows) {
        rows = run_of_rows(job, first, end, &row);
        for (const qrt_fused_map *m = job->maps; m < job->maps + job->map_count; m++)
            job->kernels->map(&m->args, &(qrt_planes){rows, columns,
                                                      plane_from(m->whole.y, row, column, size),
                                                      plane_from(m->whole.a, row, column, size),
                                                      plane_from(m->whole.b, row, column, size),
                                                      m->whole.condition});
    }
}

void qrt_fuse_maps(qrt_queue *queue, const qrt_fused_ops *ops, const qrt_dense_args *layer,
                   qrt_fused_job *job)
{
    job->hooks.finish_block = apply_maps;
    job->kernels = &qrt_host_of(queue)->kernels;
    job->row_map = layer->row_map;
    job->map_count = ops->map_count;
    job->element_bytes = qrt_dtype_bytes((qrt_dtype)layer->out_type);
    for (size_t i = 0; i < ops->map_count; i++) {
        const qrt_launch *map = &ops->maps[i];
        qrt_fused_map *m = &job->maps[i];
        qrt_set_map_args(&((const qrt_elementwise_op *)map->op)->map, map->op, &m->args);
        job->kernels->prepare_map(&m->args);
        const ptrdiff_t pitch = (ptrdiff_t)(layer->groups * layer->outputs);
        m->whole.y = (qrt_plane){map->output->info.data, pitch, 1};
        m->whole.a = (qrt_plane){map->inputs[0]->info.data, pitch, 1};
        m->whole.b = m->whole.condition = (qrt_plane){.data = m->whole.a.data};
        if (map->inputs[1])
            m->whole.b = (qrt_plane){map->inputs[1]->info.data, pitch, 1};
    }
}

qrt_status qrt_run_norm_apart(qrt_queue *queue, const qrt_fused_ops *ops)
{
    return ops && ops->norm.op ? qrt_host_lines_entry.run(queue, &ops->norm) : QRT_OK;
}

qrt_status qrt_run_maps_apart(qrt_queue *queue, const qrt_fused_ops *ops)
{
    for (size_t i = 0; ops && i < ops->map_count; i++)
        QRT_TRY(qrt_host_maps_entry.run(queue, &ops->maps[i]));
    return QRT_OK;
}
