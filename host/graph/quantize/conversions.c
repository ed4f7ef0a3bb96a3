#include "graph/quantize/conversions.h"

#include "graph/node.h"
#include "graph/passes/passes.h"

#include <stdio.h>
#include <string.h>

#define FROM ", from "

qrt_status qrt_map_constant(qrt_rewrite *rewrite, qrt_value value)
{
    if (!value || rewrite->map[value] || !rewrite->from->nodes[value]->info.constant)
        return QRT_OK;
    return qrt_rewrite_copy(rewrite, value);
}

static qrt_status add_conversion(qrt_graph *graph, qrt_value input, qrt_node_spec spec,
                                 qrt_value *out)
{
    spec.name = graph->nodes[input]->info.name;
    spec.inputs = &input;
    spec.input_count = 1;
    return qrt_graph_add(graph, &spec, out);
}

qrt_status qrt_add_quantize(qrt_graph *graph, qrt_value floats, qrt_dtype dtype,
                            const qrt_qparams *qparams, const char *note, qrt_value *out)
{
    const qrt_node_spec spec = {
        .op = "quantize", .note = note, .dtype = dtype, .qparams = *qparams};
    return add_conversion(graph, floats, spec, out);
}

qrt_status qrt_add_checked_quantize(qrt_graph *graph, qrt_value floats, const char *source,
                                    const qrt_qparams *qparams, qrt_value *out)
{
    char name[2 * QRT_MAX_NAME_BYTES + sizeof FROM];
    const char *own = graph->nodes[floats]->info.name;
    const bool names_source =
        strcmp(own, source) != 0 &&
        snprintf(name, sizeof name, "%s" FROM "%s", own, source) < QRT_MAX_NAME_BYTES;
    const qrt_node_spec spec = {.op = "quantize",
                                .name = names_source ? name : own,
                                .note =
                                    "for a user that takes codes; it refuses data far out of range",
                                .inputs = &floats,
                                .input_count = 1,
                                .dtype = QRT_UINT8,
                                .qparams = *qparams};
    return qrt_graph_add_with(graph, spec, json_pack("{sb}", "checked", true), out);
}

qrt_status qrt_add_dequantize(qrt_graph *graph, qrt_value codes, const char *note, qrt_value *out)
{
    return add_conversion(graph, codes, (qrt_node_spec){.op = "dequantize", .note = note}, out);
}

qrt_status qrt_add_new_constant(qrt_status status, qrt_graph *graph, const char *name,
                                qrt_tensor **tensor, qrt_value *out)
{
    if (status == QRT_OK) {
        (*tensor)->info.read_only = true;
        status = qrt_graph_share_constant(graph, name, *tensor, out);
    }
    qrt_tensor_release(*tensor);
    *tensor = NULL;
    return status;
}
