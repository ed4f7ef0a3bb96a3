/* Reductions on the vector kernels. They read the input in the order of its memory wherever the
 * formula allows that, and gather it only as a last resort. */
#include "backends/cpu_launch/launch.h"
#include "backends/totals.h"
#include "cpu_kernels/lines.h"

/* Two groups of blocks. */
#define MIN_SHARED_LENGTH ((size_t)2 * QRT_GROUP_LINES * QRT_TOTAL_BLOCK)
/* A line in shorter pieces, or one of fewer lines, is quicker to gather. */
#define MIN_PIECE 16
#define MIN_PIECED_LINES 4

/* The steps are gone through twice: first only to add up the scratch that they need. */
typedef struct reducer {
    qrt_queue *queue;
    qrt_total total;
    bool ignores_order, runs;
    char *scratch;
    size_t used;
} reducer;

static void *take_scratch(reducer *r, size_t bytes)
{
    const size_t at = r->used;
    r->used += qrt_round_up(bytes, QRT_CACHE_LINE);
    return r->runs ? r->scratch + at : NULL;
}

static void copy(const reducer *r, const qrt_form *from, const qrt_form *to)
{
    if (r->runs)
        qrt_host_copy(r->queue, &(qrt_tensor){.info = *from}, &(qrt_tensor){.info = *to});
}

static qrt_work work_of(const qrt_lines_args *args, size_t outer)
{
    const double lines = (double)(outer * args->inner), values = lines * (double)args->length;
    return (qrt_work){.bytes = (values + lines) * (double)qrt_elem_bits(args->type) / 8,
                      .values = values};
}

/* True if there are too few lines to occupy the threads, but they can share each one's blocks. */
static bool shares_blocks(const reducer *r, const qrt_lines_args *args)
{
    if (args->length < MIN_SHARED_LENGTH || args->piece)
        return false;
    const qrt_work each = work_of(args, 1);
    return qrt_line_groups(args) < qrt_host_task_count(r->queue, &each, qrt_host_threads(r->queue));
}

/* Each whole block is reduced as a line of its own, and then what is left. */
static void reduce_by_blocks(const reducer *r, const qrt_lines_args *args, char *totals)
{
    const qrt_kernels *kernels = &qrt_host_of(r->queue)->kernels;
    const qrt_work each = work_of(args, 1);
    const size_t size = qrt_elem_bits(args->type) / 8;
    qrt_lines_args blocks = *args;
    blocks.is_partial = true;
    blocks.y = totals;
    blocks.outer = args->length / QRT_TOTAL_BLOCK;
    blocks.length = QRT_TOTAL_BLOCK;
    blocks.outer_stride = QRT_TOTAL_BLOCK * args->step;
    qrt_lines_args rest = blocks, joined = *args;
    rest.y = totals + blocks.outer * args->inner * size;
    rest.outer = 1;
    rest.length = args->length % QRT_TOTAL_BLOCK;
    joined.x = totals;
    if (r->ignores_order) {
        joined.outer = 1;
        joined.length = qrt_ceil_div(args->length, QRT_TOTAL_BLOCK);
        joined.step = (ptrdiff_t)args->inner;
    }
    for (size_t i = 0; i < args->outer; i++) {
        blocks.x = (const char *)args->x + (ptrdiff_t)(i * size) * args->outer_stride;
        qrt_host_run_range(r->queue, &each, kernels->reduce, &blocks, qrt_line_groups(&blocks), 1);
        if (rest.length) {
            rest.x =
                (const char *)blocks.x + (ptrdiff_t)(blocks.outer * size) * blocks.outer_stride;
            kernels->reduce(&rest, 0, qrt_line_groups(&rest));
        }
        joined.y = (char *)args->y + i * args->inner * size;
        if (r->ignores_order)
            kernels->reduce(&joined, 0, qrt_line_groups(&joined));
        else
            kernels->join_blocks(&joined);
    }
}

static void run_lines(reducer *r, const qrt_lines_args *args)
{
    const qrt_work work = work_of(args, args->outer);
    if (shares_blocks(r, args)) {
        const size_t blocks = qrt_ceil_div(args->length, QRT_TOTAL_BLOCK);
        char *totals = take_scratch(r, blocks * args->inner * qrt_elem_bits(args->type) / 8);
        if (r->runs)
            reduce_by_blocks(r, args, totals);
    } else if (r->runs) {
        qrt_host_run_range(r->queue, &work, qrt_host_of(r->queue)->kernels.reduce, args,
                           qrt_line_groups(args), 1);
    }
}

/* A set of axes, slowest first, as the runs that they make in memory. */
typedef struct runs {
    int count;
    struct {
        int64_t length, stride;
        unsigned axes;
    } at[QRT_MAX_RANK];
} runs;

/* The axes are taken in the order of their memory, or else in their own. */
static void find_runs(const qrt_form *x, unsigned axes, bool by_memory, runs *out)
{
    int order[QRT_MAX_RANK];
    const int count = by_memory ? qrt_form_axis_order(x, order) : x->rank;
    out->count = 0;
    out->at[0].length = out->at[0].stride = 1;
    for (int i = 0; i < count; i++) {
        const int axis = by_memory ? order[i] : i, last = out->count - 1;
        if (!(axes >> axis & 1) || x->shape[axis] == 1)
            continue;
        const bool follows = last >= 0 && out->at[last].stride == x->strides[axis] * x->shape[axis];
        out->count += !follows;
        out->at[out->count - 1].length = x->shape[axis] * (follows ? out->at[last].length : 1);
        out->at[out->count - 1].axes = 1u << axis | (follows ? out->at[last].axes : 0);
        out->at[out->count - 1].stride = x->strides[axis];
    }
}

/* Describes x to the kernels, or returns false if they cannot read it where it lies. */
static bool view(const runs *along, const runs *across, qrt_lines_args *args)
{
    const bool has_inner = across->count && across->at[across->count - 1].stride == 1;
    const int last = QRT_MAX(along->count - 1, 0);
    const bool has_outer = across->count > has_inner;
    args->inner = has_inner ? (size_t)across->at[across->count - 1].length : 1;
    args->outer = has_outer ? (size_t)across->at[0].length : 1;
    args->outer_stride = has_outer ? across->at[0].stride : 0;
    args->length = (size_t)along->at[last].length;
    args->step = along->at[last].stride;
    if (across->count - has_inner > 1 || (!has_inner && args->step != 1))
        return false;
    if (!along->count) /* Lines of one value are quick only side by side. */
        return has_inner || !has_outer;
    if (along->count != 2)
        return along->count < 2;
    args->piece = args->length;
    args->piece_stride = along->at[0].stride;
    args->length *= (size_t)along->at[0].length;
    return args->type == QRT_F32 && !qrt_ignores_order(args->total, args->type) && !has_inner &&
           args->piece >= MIN_PIECE && args->outer >= MIN_PIECED_LINES;
}

/* Places the axes without gaps, as slower ones than those that `form->count` already covers. */
static void lay_out(const qrt_form *x, unsigned axes, bool by_memory, qrt_form *form)
{
    int order[QRT_MAX_RANK];
    for (int i = (by_memory ? qrt_form_axis_order(x, order) : x->rank) - 1; i >= 0; i--) {
        const int axis = by_memory ? order[i] : i;
        if (axes >> axis & 1) {
            form->strides[axis] = form->count;
            form->count *= x->shape[axis];
        }
    }
}

/* The form in which the kernels write their results. The chosen axes have a length of 1. */
static qrt_form totals_form(const qrt_form *x, unsigned chosen)
{
    qrt_form totals = {.dtype = x->dtype, .rank = x->rank, .count = 1};
    for (int i = 0; i < x->rank; i++)
        totals.shape[i] = chosen >> i & 1 ? 1 : x->shape[i];
    lay_out(x, ~chosen, true, &totals);
    return totals;
}

/* Copies x so that its lines are rows or columns, whichever keeps its fastest axis in place. */
static qrt_form gather(reducer *r, const qrt_form *x, unsigned chosen)
{
    qrt_form gathered = *x;
    gathered.count = 1;
    runs along, across;
    find_runs(x, chosen, true, &along);
    find_runs(x, ~chosen, true, &across);
    const int last = QRT_MAX(across.count - 1, 0);
    const bool is_fastest =
        !along.count || llabs(across.at[last].stride) <= llabs(along.at[along.count - 1].stride);
    const unsigned inner =
        is_fastest && across.at[last].length >= QRT_GROUP_LINES ? across.at[last].axes : 0;
    lay_out(x, inner, true, &gathered);
    lay_out(x, chosen, r->ignores_order, &gathered);
    lay_out(x, ~(chosen | inner), true, &gathered);
    gathered.data = take_scratch(r, qrt_form_bytes(x));
    copy(r, x, &gathered);
    return gathered;
}

static void reduce(reducer *r, qrt_form x, unsigned chosen, const qrt_form *y)
{
    for (unsigned now = chosen;;) {
        runs along, across;
        find_runs(&x, now, r->ignores_order, &along);
        find_runs(&x, ~now, true, &across);
        qrt_lines_args args = {.x = x.data, .type = (qrt_elem)x.dtype, .total = r->total};
        if (view(&along, &across, &args)) {
            qrt_form totals = totals_form(&x, now);
            const bool is_final = now == chosen && qrt_form_same_strides(&totals, y);
            args.y = totals.data = is_final ? y->data : take_scratch(r, qrt_form_bytes(&totals));
            run_lines(r, &args);
            if (now == chosen) {
                if (!is_final)
                    copy(r, &totals, y);
                return;
            }
            x = totals;
            now = chosen;
        } else if (r->ignores_order && now == chosen && along.count > 1) {
            /* One run at a time. The longest leaves the least to do. */
            int longest = 0;
            for (int i = 1; i < along.count; i++)
                longest = along.at[i].length > along.at[longest].length ? i : longest;
            now = along.at[longest].axes;
        } else {
            x = gather(r, &x, now = chosen);
        }
    }
}

qrt_status qrt_host_reduce(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_form *x = &launch->inputs[0]->info;
    const qrt_total total = qrt_total_of((const qrt_lines_op *)launch->op);
    const unsigned chosen = qrt_line_axes(launch->op, x->rank);
    qrt_form y = totals_form(x, chosen);
    QRT_TRY(qrt_form_row_major(&y));
    y.data = launch->output->info.data;
    reducer r = {queue, total, .ignores_order = qrt_ignores_order(total, (qrt_elem)x->dtype)};
    reduce(&r, *x, chosen, &y);
    r.scratch = qrt_host_scratch(queue, r.used);
    if (r.used && !r.scratch)
        return QRT_ERR_MEMORY;
    r.used = 0;
    r.runs = true;
    reduce(&r, *x, chosen, &y);
    return QRT_OK;
}
