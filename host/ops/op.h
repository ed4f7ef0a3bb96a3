/* What every op supplies: attributes, traits, output shape, work, and the meaning of its records.
 */
#ifndef QRT_OPS_OP_H
#define QRT_OPS_OP_H

#include "core/device_cache.h"
#include "core/tensor.h"

#include <qrt/schema.h>

/* The maximum number of named inputs. An op's list of inputs is never shorter; absent ones are
 * NULL. */
#define QRT_MAX_INPUTS 5

/* An attribute is a field of the op's struct. Only QRT_DERIVED ones may have these types. */
enum {
    QRT_ATTRIBUTE_DTYPE = QRT_ATTRIBUTE_ENUM + 1,
    QRT_ATTRIBUTE_DOUBLE,
    QRT_ATTRIBUTE_QPARAMS,  /* A qrt_qparams. */
    QRT_ATTRIBUTE_WEIGHTS,  /* A qrt_weights *. */
    QRT_ATTRIBUTE_FLOATS,   /* A qrt_array of float. */
    QRT_ATTRIBUTE_INTEGERS, /* A qrt_array of int64_t. */
    QRT_ATTRIBUTE_TABLES    /* A qrt_array of qrt_table *. */
};

/* The field of a QRT_ATTRIBUTE_LIST. */
typedef struct qrt_axis_list {
    int32_t count;
    int32_t items[QRT_MAX_RANK];
} qrt_axis_list;

typedef struct qrt_array {
    void *items;
    size_t count;
} qrt_array;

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

/* What the quantizer may do with a value. */
typedef enum qrt_role {
    QRT_ROLE_FIXED, /* It stays as it is, though a float result can be quantized afterwards. */
    QRT_ROLE_CONSTANT,
    QRT_ROLE_TABLE,
    QRT_ROLE_LAYER,     /* Static: takes codes, and gives codes or floats. Dynamic: floats. */
    QRT_ROLE_RECURRENT, /* It takes and gives floats. Its weights can be those of a dynamic layer.
                         */
    QRT_ROLE_ATTENTION, /* It takes and gives floats, and can round them to int16 within. */
    QRT_ROLE_LOOKUP,    /* Gives codes or floats. */
    QRT_ROLE_NORM,      /* Batch norm. Like the rest, it gives codes if it takes them. */
    QRT_ROLE_FUNCTION,  /* Its result has qparams of its own. */
    QRT_ROLE_MOVER,     /* Its result has its input's qparams. */
    QRT_ROLE_JOIN       /* cat and stack. */
} qrt_role;

/* An interval of real values, not codes. */
typedef struct qrt_interval {
    float low, high;
} qrt_interval;

/* What an op is made for, besides its attributes. An absent input has no dtype. */
typedef struct qrt_op_setup {
    qrt_dtype dtypes[QRT_MAX_INPUTS];
    qrt_qparams qparams[QRT_MAX_INPUTS];
    qrt_qparams out_qparams; /* All zero selects the op's default. */
    uint32_t given;          /* Bit i says that the caller set attribute i. */
} qrt_op_setup;

/* See shaping.h. */
typedef uint32_t qrt_length;
typedef struct qrt_shaping qrt_shaping;

/* One axis of one of an op's inputs. */
typedef struct qrt_axis_query {
    size_t input;
    int axis, rank, output_rank;
} qrt_axis_query;

#define QRT_NO_AXIS (-1)

/* Rules for a class's `independent_axis`. Every axis, of inputs that broadcast: */
int qrt_every_axis(const qrt_op *op, const qrt_axis_query *query);
/* The first axis of each input, which is also the output's first: */
int qrt_first_axis(const qrt_op *op, const qrt_axis_query *query);
/* Each axis that comes before the output's last: */
int qrt_leading_axes(const qrt_op *op, const qrt_axis_query *query);

/* The one description of an op. A field left at zero is always safe. */
typedef struct qrt_op_class {
    const char *name;
    qrt_dtype_set dtypes; /* The dtypes that it has kernels for: its rows in the registry. */
    const qrt_attribute *attributes; /* Ends with a NULL name. */
    const char *input_names[QRT_MAX_INPUTS];
    int required_inputs;
    qrt_operand_rule operands;

    /* A class with the `size` of its op's struct has a schema. Graphs, qrt_op_create() and Python
     * then make the op with no code of their own: they set its attributes, and call `init`. */
    size_t size;
    /* Optional. Checks the attributes, and folds constants. */
    qrt_status (*init)(qrt_op *op, const qrt_op_setup *setup);
    /* Writes the result's lengths as expressions. Without it, passes can prove nothing of them. */
    void (*shape)(const qrt_shaping *s, qrt_length *out);
    const char *doc, *with_values; /* These four are as in qrt_op_schema. */
    uint32_t index_inputs;
    bool keeps_float64;

    /* Traits, for the passes and the quantizer. */
    qrt_role role;
    bool requantizes;     /* It uses the setup's `out_qparams`. */
    bool fuses_relu;      /* Its attribute "relu" takes the place of a ReLU that follows. */
    bool channels_second; /* Its channels are axis 1, not the last. */
    bool moves_values;    /* It only copies, picks or averages its inputs' values. */
    bool pools_channels;  /* It moves values within each channel only. */
    bool takes_maximum;   /* It moves values by taking their maximum. */
    bool is_steep;        /* It magnifies the error of a small input without bound. */
    bool gates;           /* It multiplies its input by a factor from 0 to 1. */
    qrt_interval output;  /* Holds every result. */
    /* Outside this input range the op is flat, to well within a step of 8-bit codes. */
    qrt_interval responsive;
    /* Gives the output's axis whose position i is computed from position i of the query's axis and
     * from no other, in a way that depends neither on i nor on the length. Else QRT_NO_AXIS.
     * Without it, requests are not joined across the op. */
    int (*independent_axis)(const qrt_op *op, const qrt_axis_query *query);

    /* Checks dtypes and shapes, and gives the form of a new output. Absent inputs are NULL. */
    qrt_status (*infer)(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output);
    qrt_work (*work)(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output);
    /* Kernels only set record 0 when they meet bad data. This names the first bad value in
     * row-major host copies of the inputs, so every device gives the same message. */
    qrt_status (*diagnose)(const qrt_op *op, qrt_tensor *const *inputs);
    /* Consumes the other records of a run that succeeded. */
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

/* As qrt_op_complete(), for an op with a schema whose attributes are set: ends with its class's
 * `init`. */
qrt_status qrt_op_init(qrt_op *op, const qrt_op_setup *setup, qrt_op **out);

/* NULL if the class has none of that name. */
const qrt_attribute *qrt_find_attribute(const qrt_op_class *type, const char *name);

/* Gives 1 / scale for a checked scale, or fails if that is not finite. */
qrt_status qrt_invert_scale(float scale, float *inverse);

qrt_work qrt_elementwise_work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output);

/* For an op that reads as much as it writes. */
qrt_work qrt_moving_work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output);

#endif
