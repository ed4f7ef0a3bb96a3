/* Ops by name. Most ops describe their inputs and attributes, and are made from those alone.
 * docs/graph-ops.md lists them.
 *
 *     qrt_op_call(stream, QRT_PARAMS(qrt_op_params, .op = "softmax", .inputs = &x, .input_count =
 * 1, .attributes = &(qrt_attribute_value){"axis", .number = -1}, .attribute_count = 1), &output);
 */
#ifndef QRT_SCHEMA_H
#define QRT_SCHEMA_H

#include <qrt/op.h>

QRT_BEGIN_DECLS

typedef struct qrt_attribute_value {
    const char *name;
    double number;       /* A bool, an integer, a float, both sides of a pair, or a list of one. */
    const int32_t *list; /* If not NULL, a pair or a list, of `count` items. */
    size_t count;
    const char *text; /* For an enum. */
} qrt_attribute_value;

typedef struct qrt_op_params {
    size_t size;
    const char *op;
    /* The op is made for their dtypes and qparams. An absent one is NULL, or past the count. */
    qrt_tensor *const *inputs;
    size_t input_count;
    const qrt_attribute_value *attributes; /* Those with a default may be left out. */
    size_t attribute_count;
    float out_scale; /* For an op that `takes_qparams`. All zero selects its default. */
    int32_t out_zero_point;
} qrt_op_params;

QRT_API qrt_status qrt_op_create(const qrt_op_params *params, qrt_op **out);

/* Creates the op, and runs it once on those inputs, as qrt_op_run() does. */
QRT_API qrt_status qrt_op_call(qrt_stream *stream, const qrt_op_params *params,
                               qrt_tensor **output);

/* The declarations below are for bindings and tools. */

typedef enum qrt_attribute_type {
    QRT_ATTRIBUTE_BOOL,
    QRT_ATTRIBUTE_INTEGER, /* An int32_t. */
    QRT_ATTRIBUTE_PAIR,    /* Two int32_t, or one for both. */
    QRT_ATTRIBUTE_LIST,    /* Up to QRT_MAX_RANK int32_t. */
    QRT_ATTRIBUTE_FLOAT,
    QRT_ATTRIBUTE_ENUM /* One of `names`. */
} qrt_attribute_type;

typedef enum qrt_attribute_use {
    QRT_DERIVED, /* Computed by the op. It is printed, but is in no schema. */
    QRT_REQUIRED,
    QRT_OPTIONAL,
    QRT_FUSED /* Optional, and meant for graphs: the Python function leaves it out. */
} qrt_attribute_use;

typedef struct qrt_attribute {
    const char *name;
    int type;      /* A qrt_attribute_type. */
    size_t offset; /* Internal to the library. */
    qrt_attribute_use use;
    double fallback;          /* The default value. A list defaults to empty. */
    const char *const *names; /* An enum's names, ending with NULL. */
    const char *note;         /* For the docs. May be NULL. */
    /* For the Python function, which follows PyTorch. */
    const char *python_name; /* NULL means `name`. */
    bool is_negated;         /* The parameter of that name says the opposite. */
    bool is_positive;        /* To the op 0 means a default, which Python writes as None. */
} qrt_attribute;

#define QRT_MAX_ATTRIBUTES 12

typedef struct qrt_op_schema {
    const char *name;
    /* The Python function's docstring. NULL if the op has no generated function. */
    const char *doc;
    /* For an op that gives positions along its attribute "axis", or else NULL: the name of the
     * Python function that also takes the values there, and returns both. */
    const char *with_values;
    const char *const *inputs;
    size_t input_count, required_inputs;
    uint32_t index_inputs; /* Bit i says that input i holds positions. */
    bool keeps_float64;    /* Python passes that dtype on, where it would narrow it to float32. */
    bool takes_codes;      /* The op maps 8-bit codes to 8-bit codes. */
    bool takes_qparams;    /* The caller may choose the result's scale and zero point. */
    const qrt_attribute *attributes[QRT_MAX_ATTRIBUTES];
    size_t attribute_count;
} qrt_op_schema;

/* Fails with QRT_ERR_UNSUPPORTED for an op that only its own create function makes, such as one
 * with weights or tables. The texts last as long as the library. */
QRT_API qrt_status qrt_op_describe(const char *name, qrt_op_schema *out);

QRT_END_DECLS

#endif
