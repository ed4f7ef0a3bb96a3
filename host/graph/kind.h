/* How graphs hold a node. One kind serves every op that has a schema. kinds/ has the others: views,
 * nodes that the host fills, and ops that are made from weights, tables or lists of inputs. */
#ifndef QRT_GRAPH_KIND_H
#define QRT_GRAPH_KIND_H

#include "graph/shapes.h"

#include <qrt/embedding.h>

/* A node that is being made. Its inputs are in range, and none is a table unless the kind says. */
typedef struct qrt_draft {
    const qrt_graph *graph;
    const qrt_node_spec *spec;
    qrt_node *node;
} qrt_draft;

typedef enum qrt_field_type {
    QRT_FIELD_BOOL = QRT_ATTRIBUTE_BOOL,
    QRT_FIELD_INTEGER = QRT_ATTRIBUTE_INTEGER,
    QRT_FIELD_PAIR = QRT_ATTRIBUTE_PAIR,
    QRT_FIELD_LIST = QRT_ATTRIBUTE_LIST,
    QRT_FIELD_FLOAT = QRT_ATTRIBUTE_FLOAT,
    QRT_FIELD_ENUM = QRT_ATTRIBUTE_ENUM,
    QRT_FIELD_JSON /* A const json_t *, for the kind to read. */
} qrt_field_type;

/* An attribute, and where to store it. One that is absent or null leaves `to` alone. */
typedef struct qrt_field {
    const char *name;
    qrt_field_type type;
    void *to;
    bool required;
    const char *const *names;
} qrt_field;

/* Reads the node's attributes, and refuses any other. The list ends with a NULL name. */
qrt_status qrt_read_fields(const qrt_draft *draft, const qrt_field *fields);

/* As qrt_read_fields(), for an object within the attributes. */
qrt_status qrt_read_object(const json_t *object, const qrt_field *fields);

static inline bool qrt_has_member(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return value && !json_is_null(value);
}

/* Appends one size to the node's, or `fallback` if `value` is NULL. */
qrt_status qrt_draft_size(const qrt_draft *draft, const json_t *value, int64_t fallback);

/* Gives the node a copy of `plan`. */
qrt_status qrt_draft_keep(const qrt_draft *draft, const void *plan, size_t bytes);

/* The dtype, qparams and example shape of an input that is present. */
const qrt_tensor_info *qrt_draft_form(const qrt_draft *draft, size_t input);

/* Gives an input that must be a constant, or NULL if it is absent. */
qrt_status qrt_draft_constant(const qrt_draft *draft, size_t input, const char *what,
                              const qrt_tensor **out);

/* As qrt_draft_constant(), for a float32 [count] vector. */
qrt_status qrt_draft_floats(const qrt_draft *draft, size_t input, const char *what, int64_t count,
                            const float **out);

/* Every input except a table is read at each run. */
#define QRT_ALL_INPUTS UINT32_MAX

struct qrt_kind {
    const char *name;
    size_t least_inputs, most_inputs; /* The first `least_inputs` must be present. */
    uint32_t operands;                /* Bit i says that input i is read at each run. */
    bool takes_tables;                /* Inputs that are not operands may be tables. */
    /* Reads the attributes, and makes the node's `op`, or else its `sizes` and `plan`. */
    qrt_status (*build)(const qrt_draft *draft);
    /* As in qrt_op_class, whose rule serves where this is NULL. */
    void (*shape)(const qrt_shaping *s, qrt_length *out);

    /* The rest is for a kind without an op. `sizes` holds the value of each of the node's. */

    /* Gives the view's form, and its offset in elements. Sets `*needs_copy` if it is a view of a
     * row-major copy of the input. */
    qrt_status (*view)(const qrt_node *node, const int64_t *sizes, const qrt_form *input,
                       qrt_form *form, int64_t *offset, bool *needs_copy);
    /* The host computes the node from aligned host operands of any strides. */
    qrt_status (*infer)(const qrt_node *node, const int64_t *sizes, qrt_tensor *const *operands,
                        qrt_form *form);
    qrt_status (*fill)(const qrt_node *node, const int64_t *sizes, qrt_tensor *const *operands,
                       qrt_tensor *output);
};

/* Each list ends with a NULL name. */
extern const qrt_kind qrt_view_kinds[], qrt_layer_kinds[], qrt_lookup_kinds[], qrt_search_kinds[],
    qrt_join_kinds[], qrt_conversion_kinds[], qrt_axis_kinds[];

/* The number of bags, for a node whose first operands are indices and bounds. */
qrt_length qrt_bag_count(const qrt_shaping *s, qrt_bounds kind);

qrt_status qrt_find_kind(const char *op, const qrt_kind **out);

#endif
