/* What every op supplies: attributes, output shape, work, and the meaning of its records. */
#ifndef QRT_OPS_OP_H
#define QRT_OPS_OP_H

#include "core/device_cache.h"
#include "core/tensor.h"

#include <qrt/op.h>

/* With names of their own. An op's list of inputs is never shorter; absent ones are NULL. */
#define QRT_MAX_INPUTS 3

typedef enum qrt_attribute_type {
    QRT_ATTRIBUTE_BOOL,
    QRT_ATTRIBUTE_DTYPE,
    QRT_ATTRIBUTE_INTEGER, /* An int32_t. */
    QRT_ATTRIBUTE_PAIR,    /* Two of them. */
    QRT_ATTRIBUTE_FLOAT,
    QRT_ATTRIBUTE_DOUBLE,
    QRT_ATTRIBUTE_ENUM,     /* An int, named by `names`. */
    QRT_ATTRIBUTE_QPARAMS,  /* A qrt_qparams. */
    QRT_ATTRIBUTE_WEIGHTS,  /* A qrt_weights *. */
    QRT_ATTRIBUTE_FLOATS,   /* A qrt_array of float. */
    QRT_ATTRIBUTE_INTEGERS, /* A qrt_array of int64_t. */
    QRT_ATTRIBUTE_TABLES    /* A qrt_array of qrt_table *. */
} qrt_attribute_type;

typedef struct qrt_array {
    void *items;
    size_t count;
} qrt_array;

/* A field of the op's struct. The list ends with a NULL name. */
typedef struct qrt_attribute {
    const char *name;
    qrt_attribute_type type;
    size_t offset;
    const char *const *names;
} qrt_attribute;

typedef struct qrt_work {
    double bytes; /* Read and written. */
    double rows;  /* Reached at random, beyond the caches. */
    double
        values; /* Elements computed, each at about the cost of a multiply-add and a conversion. */
} qrt_work;

/* The layouts that an op's kernels take. The runtime copies any others. */
typedef enum qrt_operand_rule {
    QRT_ROW_MAJOR,
    QRT_ELEMENTWISE,    /* The input and the output share one gapless layout, and may coincide. */
    QRT_ANY_STRIDES,    /* The output may coincide with an input that has its form. */
    QRT_ANY_APART,      /* Any strides, but the output overlaps no input. */
    QRT_EITHER_LAYOUT,  /* Input and new output are both row-major, or both channels last. */
    QRT_GAPLESS_INPUT,  /* The input is gapless, with its axes in any order. */
    QRT_CHANNELS_LAST,  /* Axis 1 is last in memory. Input 0 and the output may have any pitch. */
    QRT_PITCHED_ROWS,   /* Row-major. Input 0 and the output may have any pitch. */
    QRT_STRIDED_INPUTS, /* The inputs have any strides, and the output is row-major. */
    QRT_STRIDED_FIRST,  /* Input 0 has any strides. The others and the output are row-major. */
    QRT_STRIDED_OUTPUT  /* Row-major, but with any distance between the rows of a 2-D output. */
} qrt_operand_rule;

typedef struct qrt_op_class {
    const char *name;
    const qrt_attribute *attributes;
    const char *input_names[QRT_MAX_INPUTS];
    int required_inputs;
    qrt_operand_rule operands;
    /* Checks dtypes and shapes, and gives the form of a new output. Absent inputs are NULL. */
    qrt_status (*infer)(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output);
    qrt_work (*work)(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output);
    /* Kernels only set record 0 when they meet bad data. This names the first bad value in
     * row-major host copies of the inputs, so every device gives the same message. */
    qrt_status (*diagnose)(const qrt_op *op, qrt_tensor *const *inputs);
    /* Takes in the other records of a run that succeeded. */
    void (*collect)(const qrt_op *op, const uint32_t *records);
    void (*destroy)(qrt_op *op);
} qrt_op_class;

/* Each op's struct starts with this. */
struct qrt_op {
    qrt_refs refs;
    const qrt_op_class *type;
    qrt_dtype_set dtypes; /* What a kernel entry must cover. 0 means the first input's dtype. */
    size_t list_length;   /* If not 0, the op takes exactly this many inputs, of any name. */
    size_t record_count;
    qrt_qparams out_qparams;
    qrt_qparam_block *qparam_block; /* Holds the arrays of the op's per-channel qparams. */
    qrt_device_cache prepared;
};

/* Returns `bytes` zeroed bytes that start with a qrt_op, or NULL for QRT_ERR_MEMORY. */
void *qrt_op_alloc(const qrt_op_class *type, size_t bytes);

/* Ends a create function: returns the op through `out`, or releases it if `status` is an error. */
qrt_status qrt_op_complete(qrt_status status, qrt_op *op, qrt_op **out);

/* Gives 1 / scale for a checked scale, or fails if that is not finite. */
qrt_status qrt_invert_scale(float scale, float *inverse);

qrt_work qrt_elementwise_work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output);

/* For an op that reads as much as it writes. */
qrt_work qrt_moving_work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output);

#endif
