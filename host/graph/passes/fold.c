#include "graph/kind.h"
#include "graph/node.h"
#include "graph/passes/passes.h"
#include "io/errors.h"
#include "runtime/stream/stream.h"

#include <string.h>
#include <xxhash.h>

/* A folded constant may be this much larger than those it is made of. */
#define MAX_GROWTH_BYTES 65536
/* Small constants are compared too, since a tracer makes one for each use of a number. */
#define MAX_COMPARED_BYTES 4096

typedef struct reducer {
    qrt_stream *stream; /* Made for the first constant that needs it. */
    json_t *seen;       /* Values of the new graph, by the bytes of a digest. */
} reducer;

static bool has_same_type(const qrt_node *a, const qrt_node *b)
{
    return a->info.form->dtype == b->info.form->dtype &&
           qrt_qparams_equal(&a->info.form->qparams, &b->info.form->qparams);
}

static bool keeps_order(const qrt_node *permute)
{
    const qrt_axis_list *order = permute->plan;
    for (int i = 0; i < order->count; i++)
        if (order->items[i] != i)
            return false;
    return true;
}

/* The earlier value that a node of the new graph equals, or else its own. */
static qrt_value equal_value(const qrt_graph *graph, qrt_value value)
{
    const qrt_node *node = graph->nodes[value], *x = qrt_node_input(graph, node, 0);
    if (qrt_node_is(node, "quantize") && qrt_node_is(x, "dequantize") &&
        qrt_dtype_bytes(node->info.form->dtype) == 1 &&
        has_same_type(node, qrt_node_input(graph, x, 0)))
        return x->info.inputs[0];
    const bool only_moves =
        qrt_node_is(node, "cast") || (qrt_node_is(node, "cat") && node->info.input_count == 1) ||
        (qrt_node_is(node, "copy") && !json_is_true(qrt_attribute_of(node, "relu"))) ||
        (qrt_node_is(node, "permute") && keeps_order(node));
    return only_moves && has_same_type(node, x) ? node->info.inputs[0] : value;
}

static bool is_foldable(const qrt_graph *graph, const qrt_node *node)
{
    size_t bytes = MAX_GROWTH_BYTES;
    for (size_t i = 0; i < node->info.input_count; i++) {
        const qrt_node *input = qrt_node_input(graph, node, i);
        if (input && !input->info.constant)
            return false;
        bytes += input ? qrt_form_bytes(input->info.form) : 0;
    }
    return !node->sizes.varies && qrt_form_bytes(node->info.form) <= bytes;
}

static qrt_status compute(reducer *r, const qrt_node *node, qrt_tensor *const *operands,
                          qrt_tensor **out)
{
    if (node->op) {
        if (!r->stream)
            QRT_TRY(qrt_stream_create_serial(&r->stream));
        return qrt_op_run(r->stream, node->op, operands, node->operand_count, out);
    }
    qrt_result result;
    QRT_TRY(qrt_node_infer(node, NULL, operands, &result));
    if (!node->info.is_view) {
        QRT_TRY(qrt_tensor_alloc(NULL, &result.form, out));
        return node->kind->fill(node, result.sizes, operands, *out);
    }
    const int64_t skipped = result.offset * (int64_t)qrt_dtype_bytes(result.form.dtype);
    QRT_TRY(qrt_tensor_over(qrt_buffer_retain(operands[0]->buffer), operands[0]->offset + skipped,
                            &result.form, out));
    qrt_tensor_set_qparams(*out, &result.form.qparams, NULL);
    return QRT_OK;
}

static qrt_status fold(reducer *r, qrt_graph *graph, qrt_value *value)
{
    const qrt_node *node = graph->nodes[*value];
    qrt_tensor **operands = qrt_calloc(node->operand_count + QRT_MAX_INPUTS, sizeof(qrt_tensor *));
    if (!operands)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < node->operand_count; i++)
        if (node->operands[i])
            operands[i] = (qrt_tensor *)graph->nodes[node->operands[i]]->info.constant;
    qrt_tensor *result = NULL;
    qrt_status status = qrt_in_node(&node->info, compute(r, node, operands, &result));
    if (status == QRT_OK)
        status = qrt_graph_add_constant(graph, node->info.name, result, value);
    qrt_tensor_release(result);
    free(operands);
    return status;
}

static XXH128_hash_t mix(XXH128_hash_t so_far, const void *data, size_t bytes)
{
    const XXH128_hash_t both[] = {so_far, XXH3_128bits(data, bytes)};
    return XXH3_128bits(both, sizeof both);
}

static XXH128_hash_t digest_of(const qrt_node_info *node)
{
    const qrt_form *form = node->form;
    XXH128_hash_t digest = XXH3_128bits(node->op, strlen(node->op));
    digest = mix(digest, node->attributes, strlen(node->attributes));
    digest = mix(digest, node->inputs, node->input_count * sizeof *node->inputs);
    digest = mix(digest, &form->dtype, sizeof form->dtype);
    digest = mix(digest, &form->qparams.scale, sizeof form->qparams.scale);
    digest = mix(digest, &form->qparams.zero_point, sizeof form->qparams.zero_point);
    digest = mix(digest, form->shape, (size_t)form->rank * sizeof *form->shape);
    return node->constant ? mix(digest, form->data, qrt_form_bytes(form)) : digest;
}

static qrt_status drop_duplicate(reducer *r, const qrt_graph *graph, qrt_value *value)
{
    const qrt_node *node = graph->nodes[*value];
    const qrt_form *form = node->info.form;
    if (!node->kind && (!node->info.constant || qrt_form_bytes(form) > MAX_COMPARED_BYTES ||
                        form->qparams.channels))
        return QRT_OK;
    const XXH128_hash_t digest = digest_of(&node->info);
    const json_t *earlier = json_object_getn(r->seen, (const char *)&digest, sizeof digest);
    if (earlier)
        *value = (qrt_value)json_integer_value(earlier);
    else if (json_object_setn_new_nocheck(r->seen, (const char *)&digest, sizeof digest,
                                          json_integer(*value)))
        return qrt_fail_memory();
    return QRT_OK;
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value value, void *user)
{
    qrt_graph *to = rewrite->to;
    qrt_value *made = &rewrite->map[value];
    QRT_TRY(qrt_rewrite_copy(rewrite, value));
    const qrt_node *node = to->nodes[*made];
    if (node->kind && is_foldable(to, node))
        QRT_TRY(fold(user, to, made));
    else if (node->kind)
        *made = equal_value(to, *made);
    return drop_duplicate(user, to, made);
}

qrt_status qrt_graph_fold(const qrt_graph *graph, qrt_graph **out)
{
    reducer r = {.seen = json_object()};
    const qrt_status status = r.seen ? qrt_rewrite_each(graph, visit, &r, out) : qrt_fail_memory();
    json_decref(r.seen);
    qrt_stream_release(r.stream);
    return status;
}
