#include "graph/batching/joining.h"

#include "graph/model.h"
#include "ops/embedding.h"

#include <string.h>

typedef struct given_inputs {
    const qrt_graph *graph;
    qrt_tensor *const *tensors;
    size_t *next; /* Sizes are solved input by input, so this saves a search for each. */
} given_inputs;

static const qrt_form *given_shape(const void *source, qrt_value input)
{
    const given_inputs *given = source;
    const qrt_graph_info *info = &given->graph->info;
    while (info->inputs[*given->next].value != input)
        *given->next = (*given->next + 1) % info->input_count;
    return &given->tensors[*given->next]->info;
}

static bool is_as_declared(const qrt_node *input, const qrt_form *given, const int64_t *sizes)
{
    int64_t wanted[QRT_MAX_RANK];
    return given->rank == input->sizes.count && qrt_sizes_are_known(&input->sizes, sizes) &&
           qrt_sizes_evaluate(&input->sizes, sizes, wanted) == QRT_OK &&
           !memcmp(wanted, given->shape, (size_t)given->rank * sizeof *wanted);
}

static bool meets_conditions(const qrt_graph *graph, const int64_t *sizes)
{
    for (size_t value = 1; value <= graph->info.node_count; value++) {
        const qrt_node *node = graph->nodes[value];
        int64_t margin;
        if (node->sizes.varies && node->sizes.count == 1 && qrt_node_is(node, "require") &&
            (qrt_sizes_evaluate(&node->sizes, sizes, &margin) != QRT_OK || margin < 0))
            return false;
    }
    return true;
}

/* A request's bounds may lie at any alignment. */
static int64_t bound_at(const qrt_form *bounds, int64_t i)
{
    int64_t wide;
    int32_t narrow;
    if (bounds->dtype == QRT_INT64)
        return memcpy(&wide, (const char *)bounds->data + 8 * i, 8), wide;
    return memcpy(&narrow, (const char *)bounds->data + 4 * i, 4), narrow;
}

/* True if every item lies in exactly one bag. */
static bool bags_cover(qrt_bounds kind, const qrt_form *bounds, int64_t items)
{
    if (!qrt_dtype_in(bounds->dtype, QRT_INDEX_DTYPES) || !bounds->count)
        return false;
    int64_t end = 0;
    for (int64_t i = 0; i < bounds->count; i++) {
        const int64_t bound = bound_at(bounds, i);
        if (kind == QRT_BOUNDS_LENGTHS ? bound < 0 || bound > items - end
                                       : bound < end || bound > (i ? items : 0))
            return false;
        end = kind == QRT_BOUNDS_LENGTHS ? end + bound : bound;
    }
    return kind == QRT_BOUNDS_OFFSETS || end == items;
}

static bool is_joinable(const qrt_graph *graph, const qrt_proof *proof, const qrt_member *member)
{
    const qrt_graph_info *info = &graph->info;
    for (size_t i = 0; i < info->input_count; i++) {
        const qrt_tensor *input = member->inputs[i];
        if (!input || input->buffer->device || !qrt_form_is_row_major(&input->info) ||
            qrt_qparams_present(&input->info.qparams))
            return false;
    }
    qrt_solve_sizes(graph, given_shape, &(given_inputs){graph, member->inputs, &(size_t){0}},
                    member->sizes);
    for (size_t size = 0; size < info->size_count; size++)
        if (proof->size_roles[size] == QRT_BATCH_SIZE &&
            member->sizes[size] != member->sizes[proof->batch])
            return false;
    for (size_t i = 0; i < info->input_count; i++)
        if (!is_as_declared(graph->nodes[info->inputs[i].value], &member->inputs[i]->info,
                            member->sizes))
            return false;
    for (size_t i = 0; i < info->input_count; i++) {
        const size_t bounds = proof->inputs[i].cut_by;
        if (bounds != QRT_NOT_CUT &&
            !bags_cover(proof->inputs[bounds].bounds_kind, &member->inputs[bounds]->info,
                        member->inputs[i]->info.count))
            return false;
    }
    return meets_conditions(graph, member->sizes);
}

void qrt_examine_request(const qrt_graph *graph, const qrt_proof *proof, qrt_member *member)
{
    member->samples = is_joinable(graph, proof, member) ? member->sizes[proof->batch] : 0;
    member->samples = QRT_MAX(member->samples, 0);
}

/* Some steps still compute the padding, so neither length may be more than twice the other. */
static bool are_near(int64_t a, int64_t b)
{
    return QRT_MAX(a, b) - QRT_MIN(a, b) <= QRT_MIN(a, b);
}

bool qrt_is_padded(const qrt_joint *joint)
{
    const size_t size = joint->proof->sequence;
    for (size_t i = 1; joint->proof->pads && i < joint->count; i++)
        if (joint->members[i].sizes[size] != joint->members[0].sizes[size])
            return true;
    return false;
}

bool qrt_can_join(const qrt_graph *graph, const qrt_proof *proof, const qrt_member *a,
                  const qrt_member *b)
{
    for (size_t size = 0; size < graph->info.size_count; size++)
        if (proof->size_roles[size] == QRT_KEPT_SIZE && a->sizes[size] != b->sizes[size] &&
            !(proof->pads && size == proof->sequence && are_near(a->sizes[size], b->sizes[size])))
            return false;
    for (size_t i = 0; i < graph->info.input_count; i++)
        if (a->inputs[i]->info.dtype != b->inputs[i]->info.dtype)
            return false;
    return true;
}

/* How many indices the bags of input `bounds` have. A proof holds only if some input has them. */
static int64_t item_count(const qrt_joint *joint, const qrt_member *member, size_t bounds)
{
    for (size_t i = 0; i < joint->graph->info.input_count; i++)
        if (joint->proof->inputs[i].cut_by == bounds)
            return member->inputs[i]->info.count;
    return 0;
}

static int64_t bags_per_key(const qrt_port_layout *layout, const qrt_form *bounds)
{
    return (bounds->count - (layout->bounds_kind == QRT_BOUNDS_OFFSETS_WITH_END)) / layout->blocks;
}

/* The number of one key's indices in one request. */
static int64_t items_of_key(const qrt_joint *joint, const qrt_member *member, size_t input,
                            int64_t key)
{
    const qrt_port_layout *layout = &joint->proof->inputs[input];
    const qrt_form *bounds = &member->inputs[input]->info;
    const int64_t bags = bags_per_key(layout, bounds), first = key * bags;
    if (layout->bounds_kind != QRT_BOUNDS_LENGTHS)
        return (first + bags < bounds->count ? bound_at(bounds, first + bags)
                                             : item_count(joint, member, input)) -
               bound_at(bounds, first);
    int64_t sum = 0;
    for (int64_t bag = first; bag < first + bags; bag++)
        sum += bound_at(bounds, bag);
    return sum;
}

/* Samples, or indices. */
static int64_t units_of(const qrt_joint *joint, const qrt_member *member,
                        const qrt_port_layout *layout)
{
    return layout->cut_by == QRT_NOT_CUT ? member->samples
                                         : item_count(joint, member, layout->cut_by);
}

static int64_t all_units(const qrt_joint *joint, const qrt_port_layout *layout)
{
    int64_t units = 0;
    for (size_t i = 0; i < joint->count; i++)
        units += units_of(joint, &joint->members[i], layout);
    return units;
}

/* Walks the joined tensor from its start, and copies each run to or from the next bytes of its
 * member. `own` starts at the members' first bytes. */
static void interleave(const qrt_joint *joint, const qrt_port_layout *layout, const qrt_form *whole,
                       char **own, bool joins)
{
    if (!whole->count)
        return;
    int64_t rounds = layout->blocks;
    for (int axis = 0; axis < layout->axis; axis++)
        rounds *= whole->shape[axis];
    const bool is_cut = layout->cut_by != QRT_NOT_CUT;
    const int64_t keys = is_cut ? joint->proof->inputs[layout->cut_by].blocks : 1;
    const size_t unit_bytes =
        qrt_form_bytes(whole) / (size_t)QRT_MAX(rounds * all_units(joint, layout), 1);
    char *at = whole->data;
    for (int64_t round = 0; round < rounds * keys; round++)
        for (size_t i = 0; i < joint->count; i++) {
            const qrt_member *member = &joint->members[i];
            const int64_t units = is_cut ? items_of_key(joint, member, layout->cut_by, round % keys)
                                         : member->samples;
            const size_t bytes = (size_t)units * unit_bytes;
            if (!bytes)
                continue;
            memcpy(joins ? at : own[i], joins ? own[i] : at, bytes);
            at += bytes;
            own[i] += bytes;
        }
}

static void put_offset(const qrt_form *offsets, int64_t i, int64_t offset)
{
    if (offsets->dtype == QRT_INT64)
        ((int64_t *)offsets->data)[i] = offset;
    else
        ((int32_t *)offsets->data)[i] = (int32_t)offset;
}

/* An offset that overflows int32 does no harm: the run fails for its number of indices. */
static void join_offsets(const qrt_joint *joint, size_t input, const qrt_form *whole)
{
    const qrt_port_layout *layout = &joint->proof->inputs[input];
    int64_t written = 0, start = 0;
    for (int64_t key = 0; key < layout->blocks; key++)
        for (const qrt_member *m = joint->members; m < joint->members + joint->count; m++) {
            const qrt_form *own = &m->inputs[input]->info;
            const int64_t bags = bags_per_key(layout, own), first = key * bags;
            for (int64_t bag = first; bag < first + bags; bag++)
                put_offset(whole, written++, start + bound_at(own, bag) - bound_at(own, first));
            start += items_of_key(joint, m, input, key);
        }
    if (written < whole->count)
        put_offset(whole, written, start);
}

static void join_padded(const qrt_joint *joint, size_t input, const qrt_form *whole)
{
    if (!whole->count)
        return;
    const size_t row_bytes = qrt_form_bytes(whole) / (size_t)whole->shape[0];
    char *to = memset(whole->data, 0, qrt_form_bytes(whole));
    for (size_t i = 0; i < joint->count; i++) {
        const qrt_form *own = &joint->members[i].inputs[input]->info;
        const size_t own_bytes = qrt_form_bytes(own) / (size_t)own->shape[0];
        for (size_t row = 0; row < (size_t)own->shape[0]; row++, to += row_bytes)
            memcpy(to, (const char *)own->data + row * own_bytes, own_bytes);
    }
}

qrt_status qrt_join_input(const qrt_joint *joint, size_t input, qrt_tensor **out)
{
    const qrt_port_layout *layout = &joint->proof->inputs[input];
    const bool is_offsets = layout->is_bounds && layout->bounds_kind != QRT_BOUNDS_LENGTHS;
    const bool has_end = is_offsets && layout->bounds_kind == QRT_BOUNDS_OFFSETS_WITH_END;
    const qrt_form *first = &joint->members[0].inputs[input]->info;
    qrt_form form;
    qrt_form_init(&form, first->dtype, first->rank, first->shape);
    for (size_t i = 1; i < joint->count; i++)
        if (__builtin_add_overflow(form.shape[layout->axis],
                                   joint->members[i].inputs[input]->info.shape[layout->axis] -
                                       has_end,
                                   &form.shape[layout->axis]))
            return qrt_fail(QRT_ERR_ARGUMENT, "the joined requests are too long");
    const bool is_padded = joint->proof->pads && layout->is_padded;
    for (size_t i = 1; is_padded && i < joint->count; i++)
        form.shape[1] = QRT_MAX(form.shape[1], joint->members[i].inputs[input]->info.shape[1]);
    QRT_TRY(qrt_form_row_major(&form));
    QRT_TRY(qrt_tensor_alloc(NULL, &form, out));
    if (is_padded) {
        join_padded(joint, input, &(*out)->info);
        return QRT_OK;
    }
    if (is_offsets) {
        join_offsets(joint, input, &(*out)->info);
        return QRT_OK;
    }
    char **own = (char **)qrt_malloc(joint->count, sizeof *own);
    if (!own)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < joint->count; i++)
        own[i] = joint->members[i].inputs[input]->info.data;
    interleave(joint, layout, &(*out)->info, own, true);
    free((void *)own);
    return QRT_OK;
}

qrt_status qrt_split_output(const qrt_joint *joint, size_t output, const qrt_tensor *whole,
                            qrt_tensor **parts, size_t stride)
{
    const qrt_port_layout *layout = &joint->proof->outputs[output];
    const int64_t per_unit = whole->info.shape[layout->axis] / QRT_MAX(all_units(joint, layout), 1);
    for (size_t i = 0; i < joint->count; i++) {
        qrt_form form;
        qrt_form_init(&form, whole->info.dtype, whole->info.rank, whole->info.shape);
        form.shape[layout->axis] = per_unit * units_of(joint, &joint->members[i], layout);
        QRT_TRY(qrt_form_row_major(&form));
        QRT_TRY(qrt_tensor_alloc(NULL, &form, &parts[i * stride]));
        qrt_tensor_set_qparams(parts[i * stride], &whole->info.qparams, NULL);
    }
    char **own = (char **)qrt_malloc(joint->count, sizeof *own);
    if (!own)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < joint->count; i++)
        own[i] = parts[i * stride]->info.data;
    interleave(joint, layout, &whole->info, own, false);
    free((void *)own);
    return QRT_OK;
}
