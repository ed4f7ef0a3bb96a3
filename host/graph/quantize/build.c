#include "graph/quantize/build.h"

#include "core/text.h"
#include "graph/node.h"
#include "graph/passes/passes.h"
#include "graph/quantize/conversions.h"
#include "io/errors.h"

#include <qrt/quantize.h>

#include <math.h>

/* The most nodes that one node becomes. A dynamic convolution has itself, four constants, three
 * views and two conversions. */
#define MAX_NODES_FOR_ONE 10
/* The inputs that a layer can gain: the last is QRT_DENSE_INPUT_SHIFT. */
#define MAX_NEW_CONSTANTS 4
#define NOTE_BYTES 256

static qrt_status make_floats(qrt_rewrite *rewrite, qrt_builder *builder, qrt_value v)
{
    QRT_TRY(qrt_map_constant(rewrite, v));
    if (!v || rewrite->map[v])
        return QRT_OK;
    const bool for_output = builder->quantizer->subjects[v].is_output;
    QRT_TRY(qrt_add_dequantize(rewrite->to, builder->codes[v],
                               for_output ? "for an output" : "for a user that takes floats",
                               &rewrite->map[v]));
    builder->origins[rewrite->map[v]] = builder->origins[builder->codes[v]];
    return QRT_OK;
}

static qrt_status make_codes(qrt_rewrite *rewrite, qrt_builder *builder, qrt_value v)
{
    if (!v || builder->codes[v])
        return QRT_OK;
    const qrt_node_info *node = &rewrite->from->nodes[v]->info;
    const qrt_qparams *qparams = &builder->plan[v].qparams;
    qrt_tensor *codes = NULL;
    if (node->constant)
        return qrt_add_new_constant(
            qrt_quantize(builder->quantizer->host, node->constant, QRT_UINT8, qparams, &codes),
            rewrite->to, node->name, &codes, &builder->codes[v]);
    const qrt_value source = builder->plan[v].unchecked_source;
    /* After a layer, one range check is enough. More would refuse ordinary data that activates a
     * tensor with a small range. */
    const bool checks = source && !builder->quantizer->subjects[v].asked_range &&
                        !(builder->plan[v].behind_layer && builder->checked[source]);
    builder->checked[source] |= checks;
    QRT_TRY(checks ? qrt_add_checked_quantize(rewrite->to, rewrite->map[v],
                                              rewrite->from->nodes[source]->info.name, qparams,
                                              &builder->codes[v])
                   : qrt_add_quantize(rewrite->to, rewrite->map[v], QRT_UINT8, qparams,
                                      "for a user that takes codes", &builder->codes[v]));
    builder->origins[builder->codes[v]] = builder->origins[rewrite->map[v]];
    return QRT_OK;
}

/* Replaces `*x`, the floats that the layer reads, by the codes of their product with S. */
static qrt_status scale_input(qrt_graph *to, qrt_builder *builder, const qrt_subject *layer,
                              qrt_value *x)
{
    const qrt_origin origin = {layer->node->operands[0], layer->balance.scales,
                               qrt_channel_axis(layer->node), false};
    qrt_value inputs[] = {*x, QRT_NO_VALUE}, scaled;
    QRT_TRY(qrt_graph_share_constant(to, layer->node->info.name, origin.scales, &inputs[1]));
    json_t *attributes = json_pack("{si}", "axis", origin.axis);
    if (!attributes)
        return qrt_fail_memory();
    const qrt_node_spec spec = {.op = "scale_channels",
                                .name = layer->node->info.name,
                                .note = "it equalizes the layer's input, whose producer cannot",
                                .inputs = inputs,
                                .input_count = QRT_COUNTOF(inputs),
                                .attributes = attributes};
    const qrt_status status = qrt_graph_add(to, &spec, &scaled);
    json_decref(attributes);
    QRT_TRY(status);
    QRT_TRY(qrt_add_quantize(to, scaled, QRT_UINT8, &layer->balance.qparams,
                             "for a user that takes codes", x));
    builder->origins[scaled] = builder->origins[*x] = origin;
    return QRT_OK;
}

static bool has_int8_weights(const qrt_subject *subject, const qrt_choice *choice)
{
    return choice->dynamic || (subject->role == QRT_ROLE_LAYER && choice->takes_codes);
}

/* The S of a batch norm's input, which it must divide by, or NULL. */
static const qrt_balance *divided_by(const qrt_builder *builder, qrt_value v)
{
    const qrt_subject *subject = &builder->quantizer->subjects[v];
    return subject->role == QRT_ROLE_NORM ? builder->plan[subject->node->operands[0]].carried
                                          : NULL;
}

/* Adds what the node reads, in the forms that it reads, and lists them in the rewrite's scratch. */
static qrt_status gather_inputs(qrt_rewrite *rewrite, qrt_builder *builder, qrt_value v,
                                qrt_node_spec *spec)
{
    const qrt_subject *subject = &builder->quantizer->subjects[v];
    const qrt_choice *choice = &builder->plan[v];
    const qrt_node_info *node = &subject->node->info;
    qrt_value *inputs = rewrite->scratch;
    *spec = qrt_rewrite_spec(rewrite, v);
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = QRT_NO_VALUE;
    if (has_int8_weights(subject, choice))
        QRT_TRY(qrt_build_weights(builder, rewrite->to, v, inputs));
    else
        QRT_TRY(
            qrt_build_scaled_constants(builder, rewrite->to, v, divided_by(builder, v), inputs));
    for (size_t i = 0; i < node->input_count; i++) {
        const bool coded = qrt_reads_codes(subject, choice, i);
        if (inputs[i])
            continue;
        QRT_TRY((coded ? make_codes : make_floats)(rewrite, builder, node->inputs[i]));
        inputs[i] = (coded ? builder->codes : rewrite->map)[node->inputs[i]];
    }
    for (size_t i = node->input_count; i < node->input_count + MAX_NEW_CONSTANTS; i++)
        spec->input_count = inputs[i] ? i + 1 : spec->input_count;
    if (qrt_scales_its_input(subject, choice))
        QRT_TRY(scale_input(rewrite->to, builder, subject, &inputs[0]));
    return QRT_OK;
}

static qrt_status explain(qrt_node *node, const qrt_subject *subject, const qrt_choice *choice)
{
    char note[NOTE_BYTES];
    qrt_text text = qrt_text_over(note, sizeof note);
    if (!choice->why && !choice->carried)
        return QRT_OK;
    qrt_text_add(&text, "%s", choice->why ? choice->why : "");
    if (choice->equalized)
        qrt_text_add(&text, "; its input is equalized");
    if (choice->equalized && isfinite(subject->balance.gain_db))
        qrt_text_add(&text, " (%+.0f dB predicted)", subject->balance.gain_db);
    if (choice->dynamic && subject->row_balance.applies)
        qrt_text_add(&text, "; its input is equalized%s (%+.0f dB predicted)",
                     subject->row_balance.centred ? " and centred" : "",
                     subject->row_balance.gain_db);
    if (choice->carried)
        qrt_text_add(&text, "%sits channels are scaled for the next %s", choice->why ? "; " : "",
                     subject->family ? "batch norms" : "layer");
    return qrt_node_set_note(node, note);
}

static qrt_status add_permute(qrt_graph *to, const char *name, bool to_channels_last, qrt_value *x)
{
    const qrt_value input = *x;
    const qrt_node_spec spec = {.op = "permute", .name = name, .inputs = &input, .input_count = 1};
    return qrt_graph_add_with(to, spec,
                              to_channels_last ? json_pack("{s[iiii]}", "order", 0, 2, 3, 1)
                                               : json_pack("{s[iiii]}", "order", 0, 3, 1, 2),
                              x);
}

static qrt_status add_with_relu_alone(qrt_graph *to, qrt_node_spec spec, qrt_value *added)
{
    const bool relu = json_is_true(json_object_get(spec.attributes, "relu"));
    return qrt_graph_add_with(to, spec, json_pack("{sb}", "relu", relu), added);
}

static qrt_status add_dynamic_convolution(qrt_rewrite *rewrite, const qrt_builder *builder,
                                          qrt_value v, qrt_node_spec spec, qrt_value *added)
{
    const qrt_choice *choice = &builder->plan[v];
    QRT_TRY(add_permute(rewrite->to, spec.name, true, &rewrite->scratch[0]));
    if (rewrite->scratch[QRT_DENSE_RESIDUAL])
        QRT_TRY(add_permute(rewrite->to, spec.name, true, &rewrite->scratch[QRT_DENSE_RESIDUAL]));
    spec.op = "linear";
    QRT_TRY(add_with_relu_alone(rewrite->to, spec, added));
    QRT_TRY(explain(rewrite->to->nodes[*added], &builder->quantizer->subjects[v], choice));
    builder->origins[*added] =
        (qrt_origin){v, choice->carried ? choice->carried->scales : NULL, 3, true};
    return add_permute(rewrite->to, spec.name, false, added);
}

static qrt_status add_node(qrt_rewrite *rewrite, qrt_builder *builder, qrt_value v,
                           qrt_value *added)
{
    const qrt_choice *choice = &builder->plan[v];
    qrt_node_spec spec;
    QRT_TRY(gather_inputs(rewrite, builder, v, &spec));
    if (qrt_is_dynamic_convolution(&builder->quantizer->subjects[v], choice))
        return add_dynamic_convolution(rewrite, builder, v, spec, added);
    if (choice->has_int16)
        return qrt_graph_add_with(rewrite->to, spec, qrt_attributes_with(spec.attributes, "int16"),
                                  added);
    if (choice->has_4_bits)
        spec.op = "linear_4bit";
    if (choice->gives_codes) {
        spec.dtype = QRT_UINT8;
        spec.qparams = choice->qparams;
    }
    /* A copy shares the float model's op, and so its packed weights. */
    if (!choice->takes_codes && !choice->gives_codes && !choice->dynamic && !choice->carried &&
        !divided_by(builder, v))
        return qrt_rewrite_copy(rewrite, v);
    if (json_object_get(spec.attributes, "sum_order") && (choice->takes_codes || choice->dynamic))
        return add_with_relu_alone(rewrite->to, spec, added); /* Integer sums have no order. */
    return qrt_graph_add(rewrite->to, &spec, added);
}

static qrt_status add_table(qrt_rewrite *rewrite, qrt_builder *builder, qrt_value v)
{
    qrt_subject *subject = &builder->quantizer->subjects[v];
    const qrt_node_info *node = &subject->node->info;
    QRT_TRY(qrt_in_node(
        node, qrt_quantize_table_of(builder->quantizer, subject, builder->plan[v].table_bits)));
    QRT_TRY(qrt_graph_add_table(rewrite->to, node->name, subject->table, &rewrite->map[v]));
    rewrite->to->nodes[rewrite->map[v]]->info.snr_db = subject->table_snr_db;
    return QRT_OK;
}

static qrt_status visit(qrt_rewrite *rewrite, qrt_value v, void *user)
{
    qrt_builder *builder = user;
    const qrt_subject *subject = &builder->quantizer->subjects[v];
    const qrt_choice *choice = &builder->plan[v];
    qrt_value *added = choice->gives_codes ? &builder->codes[v] : &rewrite->map[v];
    if (subject->node->info.constant)
        return subject->is_output ? qrt_map_constant(rewrite, v) : QRT_OK;
    QRT_TRY(choice->table_bits ? add_table(rewrite, builder, v)
                               : add_node(rewrite, builder, v, added));
    if (!qrt_is_dynamic_convolution(subject, choice))
        QRT_TRY(explain(rewrite->to->nodes[*added], subject, choice));
    if (qrt_is_float(subject->node))
        builder->origins[*added] =
            (qrt_origin){v, choice->carried ? choice->carried->scales : NULL,
                         subject->family ? 1 : qrt_channel_axis(subject->node), false};
    return subject->is_output ? make_floats(rewrite, builder, v) : QRT_OK;
}

qrt_status qrt_build(qrt_quantizer *quantizer, const qrt_choice *plan, qrt_graph **out,
                     qrt_origin **origins)
{
    const size_t values = quantizer->last + 1;
    qrt_builder builder = {.quantizer = quantizer,
                           .plan = plan,
                           .codes = qrt_calloc(values, sizeof(qrt_value)),
                           .weights = qrt_calloc(values, sizeof(qrt_value)),
                           .checked = qrt_calloc(values, sizeof(bool)),
                           .origins = qrt_calloc(MAX_NODES_FOR_ONE * values, sizeof(qrt_origin))};
    const qrt_status status = builder.codes && builder.weights && builder.checked && builder.origins
                                  ? qrt_rewrite_each(quantizer->graph, visit, &builder, out)
                                  : QRT_ERR_MEMORY;
    free(builder.codes);
    free(builder.weights);
    free(builder.checked);
    *origins = builder.origins;
    return status;
}
