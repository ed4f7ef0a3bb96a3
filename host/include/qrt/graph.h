/* A graph describes a model, node by node. docs/graph-ops.md lists the ops and their attributes.
 *
 * Each node gives one value and uses only earlier ones. Every call checks its node at once, and on
 * failure leaves the graph as it was. A graph is built by one thread at a time. */
#ifndef QRT_GRAPH_H
#define QRT_GRAPH_H

#include <qrt/table.h>

QRT_BEGIN_DECLS

typedef struct qrt_graph qrt_graph;

/* Nodes are numbered from 1, in the order they were added. */
typedef uint32_t qrt_value;
#define QRT_NO_VALUE 0

#define QRT_MAX_NODES 65536

QRT_API qrt_status qrt_graph_create(qrt_graph **out);
QRT_API void qrt_graph_release(qrt_graph *graph);

/* Declares a symbolic dimension: a length that may differ between runs, such as "batch". The name
 * is a C identifier. Nodes are checked with its `example` value, which is at least 2, since a 1
 * would broadcast. */
QRT_API qrt_status qrt_graph_add_size(qrt_graph *graph, const char *name, int64_t example);

/* `shape` lists expressions of the sizes, such as "batch, 13" or "26 * batch + 1". */
QRT_API qrt_status qrt_graph_add_input(qrt_graph *graph, const char *name, qrt_dtype dtype,
                                       const char *shape, qrt_value *out);

/* Copies a host tensor, with its qparams. */
QRT_API qrt_status qrt_graph_add_constant(qrt_graph *graph, const char *name,
                                          const qrt_tensor *tensor, qrt_value *out);

/* Retains the table. No two tables of a graph have one name. */
QRT_API qrt_status qrt_graph_add_table(qrt_graph *graph, const char *name, const qrt_table *table,
                                       qrt_value *out);

typedef struct qrt_node_params {
    size_t size;
    const char *op;
    const char *name;        /* For messages and settings. It may repeat. NULL means `op`. */
    const qrt_value *inputs; /* An optional one is QRT_NO_VALUE, or past the count. */
    size_t input_count;
    const char *attributes; /* A JSON object, such as {"stride": [2, 2]}. NULL means none. */
    /* The result's dtype and qparams, where the op leaves a choice. */
    qrt_dtype dtype;
    float scale;
    int32_t zero_point;
    const char *note; /* Why the node is as it is, for reports. May be NULL. */
} qrt_node_params;

QRT_API qrt_status qrt_graph_add_node(qrt_graph *graph, const qrt_node_params *params,
                                      qrt_value *out);

QRT_API qrt_status qrt_graph_add_output(qrt_graph *graph, const char *name, qrt_value value);

/* Text that stays with the model and its file. Setting a key again replaces its value. */
QRT_API qrt_status qrt_graph_set_metadata(qrt_graph *graph, const char *key, const char *value);

/* What the calls below return is valid until the graph changes. */

/* NULL if the key is not set. */
QRT_API const char *qrt_graph_metadata(const qrt_graph *graph, const char *key);

typedef struct qrt_node_info {
    const char *op; /* Also "input", "constant" and "table". */
    const char *name;
    const char *attributes; /* JSON. */
    const qrt_value *inputs;
    size_t input_count;
    /* The value's dtype, qparams, and shape at the example sizes. A table is [rows, dim]. */
    const qrt_tensor_info *form;
    const qrt_tensor *constant; /* NULL unless the node is a constant. */
    const qrt_table *table;     /* NULL unless the node is a table. */
    bool is_view;               /* The node aliases its input's memory, and computes nothing. */
    const char *note;           /* Empty if there is none. */
    double snr_db; /* Signal-to-noise ratio against the float model. NaN unless it was measured. */
} qrt_node_info;

typedef struct qrt_port_info {
    const char *name;
    qrt_value value;
    const char *shape; /* As an input declared it. NULL for an output. */
} qrt_port_info;

typedef struct qrt_size_info {
    const char *name;
    int64_t example;
} qrt_size_info;

typedef struct qrt_graph_info {
    size_t node_count, input_count, output_count, size_count;
    const qrt_port_info *inputs, *outputs;
    const qrt_size_info *sizes;
} qrt_graph_info;

QRT_API const qrt_graph_info *qrt_graph_describe(const qrt_graph *graph);

/* Gives the shape that input number `input` has at these values of all the graph's sizes. */
QRT_API qrt_status qrt_graph_input_shape(const qrt_graph *graph, size_t input, const int64_t *sizes,
                                         int64_t shape[QRT_MAX_RANK]);

typedef struct qrt_size_limits {
    int64_t least, most; /* 0 and INT64_MAX where there is no limit. */
} qrt_size_limits;

/* The values that size number `size` may take, by the "require" nodes that name it alone. */
QRT_API qrt_size_limits qrt_graph_size_limits(const qrt_graph *graph, size_t size);

typedef struct qrt_limits_text {
    char text[256];
} qrt_limits_text;

/* The limits on the sizes of an input, to print after its shape: "; length <= 512", or "". */
QRT_API qrt_limits_text qrt_graph_input_limits(const qrt_graph *graph, size_t input);

/* NULL unless `value` is 1 to `node_count`. */
QRT_API const qrt_node_info *qrt_graph_node(const qrt_graph *graph, qrt_value value);

QRT_END_DECLS

#endif
