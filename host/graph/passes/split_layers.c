/* A ranker joins one user to each of many items before a layer. Splitting the layer by its inputs
 * lets the user's share be computed once, and then be added to every item's. An input
 * that is the sum or the difference of two others needs no products at all: its weights join
 * theirs. */
#include "graph/passes/passes.h"

#include <string.h>

/* The sum costs about as much as this many of a layer's inputs. */
#define FEWEST_SHARED_INPUTS 32

typedef struct split {
    qrt_rewrite *rewrite;
    const qrt_node *layer, *cat;
    qrt_value shared; /* One of the expanded values. All that are split off have its shape. */
} split;

static int64_t width_of(const qrt_node *node)
{
    return node->info.form->shape[node->info.form->rank - 1];
}

static qrt_value unexpanded(const qrt_graph *graph, qrt_value value)
{
    const qrt_node *node = graph->nodes[value];
    if (!qrt_node_is(node, "expand"))
        return QRT_NO_VALUE;
    const qrt_node *source = qrt_node_input(graph, node, 0);
    return source->info.form->rank == node->info.form->rank && width_of(source) == width_of(node)
               ? node->info.inputs[0]
               : QRT_NO_VALUE;
}

static bool is_shared(const split *s, size_t part)
{
    const qrt_value source = unexpanded(s->rewrite->from, s->cat->info.inputs[part]);
    const qrt_shape *own = &s->rewrite->shapes.of[source],
                    *first = &s->rewrite->shapes.of[s->shared];
    return source &&
           !memcmp(own->lengths, first->lengths, (size_t)(own->rank - 1) * sizeof *own->lengths);
}

/* The first of the concatenation's inputs that is this value, or SIZE_MAX. */
static size_t find_part(const split *s, qrt_value value)
{
    for (size_t i = 0; i < s->cat->info.input_count; i++)
        if (s->cat->info.inputs[i] == value)
            return i;
    return SIZE_MAX;
}

static bool is_plain_sum(const qrt_node *node)
{
    return (qrt_node_is(node, "add") || qrt_node_is(node, "sub")) &&
           !json_is_true(qrt_attribute_of(node, "relu"));
}

static bool is_folded(const split *s, size_t part)
{
    const qrt_graph *graph = s->rewrite->from;
    const qrt_node *node = qrt_node_input(graph, s->cat, part);
    bool folds = is_plain_sum(node);
    for (size_t i = 0; folds && i < 2; i++)
        folds = find_part(s, node->info.inputs[i]) != SIZE_MAX &&
                !is_plain_sum(qrt_node_input(graph, node, i)) &&
                width_of(qrt_node_input(graph, node, i)) == width_of(node);
    return folds;
}

static bool is_on_side(const split *s, size_t part, bool shared)
{
    return is_shared(s, part) == shared && !is_folded(s, part);
}

static int64_t width_of_side(const split *s, bool shared)
{
    int64_t width = 0;
    for (size_t i = 0; i < s->cat->info.input_count; i++)
        width +=
            is_on_side(s, i, shared) ? width_of(qrt_node_input(s->rewrite->from, s->cat, i)) : 0;
    return width;
}

/* Adds to one output's weights for a part those for each sum that the part is a term of. */
static void add_folded(const split *s, size_t part, const float *row, float *weights)
{
    for (size_t i = 0; i < s->cat->info.input_count; i++) {
        const qrt_node *sum = qrt_node_input(s->rewrite->from, s->cat, i);
        for (size_t term = 0; term < 2 && is_folded(s, i); term++) {
            const float sign = term && qrt_node_is(sum, "sub") ? -1 : 1;
            const bool is_term = find_part(s, sum->info.inputs[term]) == part;
            for (int64_t k = 0; is_term && k < width_of(sum); k++)
                weights[k] += sign * row[k];
        }
        row += width_of(sum);
    }
}

static qrt_status add_weights(const split *s, bool shared, qrt_value *out)
{
    const qrt_node_info *whole =
        &qrt_node_input(s->rewrite->from, s->layer, QRT_DENSE_WEIGHT)->info;
    qrt_form form = *whole->form;
    form.shape[1] = width_of_side(s, shared);
    QRT_TRY(qrt_form_row_major(&form));
    qrt_tensor *weights;
    QRT_TRY(qrt_tensor_alloc(NULL, &form, &weights));
    const float *from = whole->form->data;
    float *to = weights->info.data;
    for (int64_t row = 0; row < form.shape[0]; row++)
        for (size_t i = 0; i < s->cat->info.input_count; i++) {
            const size_t width = (size_t)width_of(qrt_node_input(s->rewrite->from, s->cat, i));
            if (is_on_side(s, i, shared)) {
                memcpy(to, from, width * sizeof *to);
                add_folded(s, i, (const float *)whole->form->data + row * whole->form->shape[1],
                           to);
                to += width;
            }
            from += width;
        }
    weights->info.read_only = true;
    const qrt_status status = qrt_graph_share_constant(s->rewrite->to, whole->name, weights, out);
    qrt_tensor_release(weights);
    return status;
}

/* The shared side takes the bias. */
static qrt_status add_side(const split *s, bool shared, qrt_value *out)
{
    qrt_rewrite *r = s->rewrite;
    qrt_node_spec cat = qrt_spec_of(s->cat), layer = qrt_spec_of(s->layer);
    cat.inputs = r->scratch;
    cat.input_count = 0;
    for (size_t i = 0; i < s->cat->info.input_count; i++) {
        const qrt_value part = s->cat->info.inputs[i];
        if (is_on_side(s, i, shared))
            r->scratch[cat.input_count++] = r->map[shared ? unexpanded(r->from, part) : part];
    }
    qrt_value inputs[QRT_DENSE_BIAS + 1] = {r->scratch[0]};
    if (cat.input_count > 1)
        QRT_TRY(qrt_graph_add(r->to, &cat, &inputs[0]));
    QRT_TRY(add_weights(s, shared, &inputs[QRT_DENSE_WEIGHT]));
    if (shared && qrt_node_input(r->from, s->layer, QRT_DENSE_BIAS))
        inputs[QRT_DENSE_BIAS] = r->map[s->layer->info.inputs[QRT_DENSE_BIAS]];
    layer.inputs = inputs;
    layer.input_count = QRT_COUNTOF(inputs);
    layer.attributes = NULL;
    return qrt_graph_add(r->to, &layer, out);
}

static bool is_float_layer_of_cat(const qrt_rewrite *rewrite, const qrt_node *node)
{
    const qrt_graph *graph = rewrite->from;
    if (!qrt_node_is(node, "linear") || node->info.form->dtype != QRT_FLOAT32 ||
        qrt_node_input(graph, node, QRT_DENSE_RESIDUAL) ||
        qrt_attribute_of(node, "sum_order") || /* Two sums would not keep that order. */
        qrt_node_input(graph, node, QRT_DENSE_WEIGHT)->info.form->dtype != QRT_FLOAT32)
        return false;
    const qrt_node *cat = qrt_node_input(graph, node, 0);
    return qrt_node_is(cat, "cat") && rewrite->uses[node->info.inputs[0]] == 1 &&
           width_of(cat) > width_of(qrt_node_input(graph, cat, 0));
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value value, void *user)
{
    (void)user;
    split s = {.rewrite = rewrite, .layer = rewrite->from->nodes[value]};
    if (!is_float_layer_of_cat(rewrite, s.layer))
        return qrt_rewrite_copy(rewrite, value);
    s.cat = qrt_node_input(rewrite->from, s.layer, 0);
    for (size_t i = 0; i < s.cat->info.input_count && !s.shared; i++)
        s.shared = unexpanded(rewrite->from, s.cat->info.inputs[i]);
    if (s.shared)
        QRT_TRY(qrt_rewrite_infer_shapes(rewrite));
    if (!s.shared || width_of_side(&s, true) < FEWEST_SHARED_INPUTS || !width_of_side(&s, false))
        return qrt_rewrite_copy(rewrite, value);
    qrt_value sides[2];
    QRT_TRY(add_side(&s, false, &sides[0]));
    QRT_TRY(add_side(&s, true, &sides[1]));
    const qrt_node_spec sum = {"add", s.layer->info.name, .inputs = sides, .input_count = 2,
                               .attributes = s.layer->attributes};
    return qrt_graph_add(rewrite->to, &sum, &rewrite->map[value]);
}

qrt_status qrt_graph_split_layers(const qrt_graph *graph, qrt_graph **out)
{
    return qrt_rewrite_each(graph, visit, NULL, out);
}
