/* The elementwise ops: one function of one or two values, applied everywhere. */
#ifndef QRT_OPS_ELEMENTWISE_H
#define QRT_OPS_ELEMENTWISE_H

#include "ops/operands.h"

/* X(ID, name, inputs, dtypes, default output qparams, arithmetic per value). A new op is a line
 * here, a line in cpu_kernels/functions.h, and a case in each backend's `apply`. */
#define QRT_EVERY_FUNCTION(X)                                                                      \
    X(COPY, "copy", 1, QRT_MOVED_DTYPES, KEPT, 1)                                                  \
    X(ADD, "add", 2, QRT_COMPUTED_DTYPES, NEEDED, 2)                                               \
    X(SUB, "sub", 2, QRT_COMPUTED_DTYPES, NEEDED, 2)                                               \
    X(MUL, "mul", 2, QRT_COMPUTED_DTYPES, NEEDED, 2)                                               \
    X(ADD_SCALAR, "add_scalar", 1, QRT_COMPUTED_DTYPES, NEEDED, 2)                                 \
    X(SUB_SCALAR, "sub_scalar", 1, QRT_SET(QRT_FLOAT32), NEEDED, 2)                                \
    X(RSUB_SCALAR, "rsub_scalar", 1, QRT_SET(QRT_FLOAT32), NEEDED, 2)                              \
    X(MUL_SCALAR, "mul_scalar", 1, QRT_COMPUTED_DTYPES, NEEDED, 2)                                 \
    X(RELU, "relu", 1, QRT_COMPUTED_DTYPES, KEPT, 1)                                               \
    X(RELU6, "relu6", 1, QRT_COMPUTED_DTYPES, KEPT, 1)                                             \
    X(SIGMOID, "sigmoid", 1, QRT_COMPUTED_DTYPES, UNIT, 6)

#define QRT_FUNCTION_ID(id, ...) QRT_FUNCTION_##id,
typedef enum qrt_function { QRT_EVERY_FUNCTION(QRT_FUNCTION_ID) QRT_FUNCTION_COUNT } qrt_function;

extern const qrt_op_class qrt_function_classes[QRT_FUNCTION_COUNT];

/* A function with its constants folded. */
typedef struct qrt_map {
    qrt_function function;
    qrt_dtype dtype;
    bool binary, relu;
    bool moves_bits; /* A copy that converts nothing. */
    float scalar;
    qrt_qparams in_qparams[2];
    /* For codes. One input: its scale, and 1 / the output's. A sum: what multiplies each input's
     * steps. A product: what multiplies the product of the steps, and 1. */
    float factors[2];
} qrt_map;

typedef struct qrt_elementwise_op {
    qrt_op base;
    qrt_map map;
} qrt_elementwise_op;

/* Sets `moves_bits` and `factors` from the rest. */
qrt_status qrt_map_fold(qrt_map *map, const qrt_qparams *output);

#endif
