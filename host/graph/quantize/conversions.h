/* For passes that turn floats into codes, or codes into floats. */
#ifndef QRT_GRAPH_QUANTIZE_CONVERSIONS_H
#define QRT_GRAPH_QUANTIZE_CONVERSIONS_H

#include "graph/rewrite.h"

/* Copies a constant unless it has been, so that those which nothing uses are left behind. Does
 * nothing to other values. */
qrt_status qrt_map_constant(qrt_rewrite *rewrite, qrt_value value);

/* Both add a node to `graph`, with the name of its input. */
qrt_status qrt_add_quantize(qrt_graph *graph, qrt_value floats, qrt_dtype dtype,
                            const qrt_qparams *qparams, const char *note, qrt_value *out);
qrt_status qrt_add_dequantize(qrt_graph *graph, qrt_value codes, const char *note, qrt_value *out);

/* Quantizes to uint8, and fails a run whose data is far outside the range. The error names the
 * node, which therefore names the model's input or table that the floats come from. */
qrt_status qrt_add_checked_quantize(qrt_graph *graph, qrt_value floats, const char *source,
                                    const qrt_qparams *qparams, qrt_value *out);

/* Adds a tensor that was just made, if `status` says that it was, and releases it. */
qrt_status qrt_add_new_constant(qrt_status status, qrt_graph *graph, const char *name,
                                qrt_tensor **tensor, qrt_value *out);

#endif
