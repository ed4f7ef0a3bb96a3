/* The elementwise ops: one function of one to three values, applied everywhere. */
#ifndef QRT_OPS_ELEMENTWISE_H
#define QRT_OPS_ELEMENTWISE_H

#include "ops/operands.h"

#define QRT_ARITHMETIC_DTYPES (QRT_COMPUTED_DTYPES | QRT_INDEX_DTYPES)
#define QRT_COMPARED_DTYPES (QRT_NUMBER_DTYPES | QRT_SET(QRT_BOOL))

/* How an op takes its inputs. The second operand of a unary one is its scalar, and a swapped one
 * gives the kernel its operands in the other order. */
typedef enum qrt_signature {
    QRT_UNARY,
    QRT_SWAPPED_UNARY,
    QRT_CLAMP, /* Unary, with bounds. */
    QRT_BINARY,
    QRT_DIVISION, /* Binary, and the second input holds no zero. */
    QRT_TEST,     /* Binary, and the output is bool. */
    QRT_SWAPPED_TEST,
    QRT_CHOICE /* A bool condition, then two inputs. */
} qrt_signature;

/* X(ID, name, signature, what cpu_kernels/functions.h calls its kernel, dtypes, default output
 * qparams, arithmetic per value). */
#define QRT_EVERY_FUNCTION(X)                                                                      \
    X(COPY, "copy", UNARY, COPY, QRT_MOVED_DTYPES, KEPT, 1)                                        \
    X(ADD, "add", BINARY, ADD, QRT_ARITHMETIC_DTYPES, NEEDED, 2)                                   \
    X(SUB, "sub", BINARY, SUB, QRT_ARITHMETIC_DTYPES, NEEDED, 2)                                   \
    X(MUL, "mul", BINARY, MUL, QRT_ARITHMETIC_DTYPES, NEEDED, 2)                                   \
    X(DIV, "div", BINARY, DIV, QRT_FLOAT32_ONLY, NEEDED, 3)                                        \
    X(POW, "pow", BINARY, POW, QRT_FLOAT32_ONLY, NEEDED, 40)                                       \
    X(PRELU, "prelu", BINARY, PRELU, QRT_FLOAT32_ONLY, NEEDED, 2)                                  \
    X(MAXIMUM, "maximum", BINARY, MAXIMUM, QRT_NUMBER_DTYPES, NEEDED, 2)                           \
    X(MINIMUM, "minimum", BINARY, MINIMUM, QRT_NUMBER_DTYPES, NEEDED, 2)                           \
    X(REMAINDER, "remainder", DIVISION, REMAINDER, QRT_INDEX_DTYPES, NEEDED, 16)                   \
    X(FLOOR_DIVIDE, "floor_divide", DIVISION, FLOOR_DIVIDE, QRT_INDEX_DTYPES, NEEDED, 16)          \
    X(EQ, "eq", TEST, EQ, QRT_COMPARED_DTYPES, NEEDED, 2)                                          \
    X(NE, "ne", TEST, NE, QRT_COMPARED_DTYPES, NEEDED, 2)                                          \
    X(LT, "lt", TEST, LT, QRT_COMPARED_DTYPES, NEEDED, 2)                                          \
    X(LE, "le", TEST, LE, QRT_COMPARED_DTYPES, NEEDED, 2)                                          \
    X(GT, "gt", SWAPPED_TEST, LT, QRT_COMPARED_DTYPES, NEEDED, 2)                                  \
    X(GE, "ge", SWAPPED_TEST, LE, QRT_COMPARED_DTYPES, NEEDED, 2)                                  \
    X(LOGICAL_AND, "logical_and", TEST, AND, QRT_SET(QRT_BOOL), NEEDED, 1)                         \
    X(LOGICAL_OR, "logical_or", TEST, OR, QRT_SET(QRT_BOOL), NEEDED, 1)                            \
    X(WHERE, "where", CHOICE, WHERE, QRT_COMPARED_DTYPES, NEEDED, 2)                               \
    X(ADD_SCALAR, "add_scalar", UNARY, ADD, QRT_COMPUTED_DTYPES, NEEDED, 2)                        \
    X(SUB_SCALAR, "sub_scalar", UNARY, SUB, QRT_FLOAT32_ONLY, NEEDED, 2)                           \
    X(RSUB_SCALAR, "rsub_scalar", SWAPPED_UNARY, SUB, QRT_FLOAT32_ONLY, NEEDED, 2)                 \
    X(MUL_SCALAR, "mul_scalar", UNARY, MUL, QRT_COMPUTED_DTYPES, NEEDED, 2)                        \
    X(DIV_SCALAR, "div_scalar", UNARY, DIV, QRT_COMPUTED_DTYPES, NEEDED, 3)                        \
    X(RDIV_SCALAR, "rdiv_scalar", SWAPPED_UNARY, DIV, QRT_COMPUTED_DTYPES, NEEDED, 3)              \
    X(POW_SCALAR, "pow_scalar", UNARY, POW, QRT_COMPUTED_DTYPES, NEEDED, 4)                        \
    X(LEAKY_RELU, "leaky_relu", UNARY, PRELU, QRT_COMPUTED_DTYPES, NEEDED, 2)                      \
    X(RELU, "relu", UNARY, CLAMP, QRT_COMPUTED_DTYPES, KEPT, 1)                                    \
    X(RELU6, "relu6", UNARY, CLAMP, QRT_COMPUTED_DTYPES, KEPT, 1)                                  \
    X(CLAMP, "clamp", CLAMP, CLAMP, QRT_COMPUTED_DTYPES, KEPT, 1)                                  \
    X(ABS, "abs", UNARY, ABS, QRT_COMPUTED_DTYPES, NEEDED, 1)                                      \
    X(EXP, "exp", UNARY, EXP, QRT_COMPUTED_DTYPES, NEEDED, 6)                                      \
    X(LOG, "log", UNARY, LOG, QRT_COMPUTED_DTYPES, NEEDED, 10)                                     \
    X(LOG1P, "log1p", UNARY, LOG1P, QRT_COMPUTED_DTYPES, NEEDED, 14)                               \
    X(SQRT, "sqrt", UNARY, SQRT, QRT_COMPUTED_DTYPES, NEEDED, 4)                                   \
    X(RSQRT, "rsqrt", UNARY, RSQRT, QRT_COMPUTED_DTYPES, NEEDED, 7)                                \
    X(SIGMOID, "sigmoid", UNARY, SIGMOID, QRT_COMPUTED_DTYPES, UNIT, 6)                            \
    X(TANH, "tanh", UNARY, TANH, QRT_COMPUTED_DTYPES, SIGNED_UNIT, 8)                              \
    X(GELU, "gelu", UNARY, GELU, QRT_COMPUTED_DTYPES, NEEDED, 12)                                  \
    X(GELU_TANH, "gelu_tanh", UNARY, GELU_TANH, QRT_COMPUTED_DTYPES, NEEDED, 9)                    \
    X(SILU, "silu", UNARY, SILU, QRT_COMPUTED_DTYPES, NEEDED, 7)                                   \
    X(HARDSWISH, "hardswish", UNARY, HARDSWISH, QRT_COMPUTED_DTYPES, NEEDED, 2)                    \
    X(HARDSIGMOID, "hardsigmoid", UNARY, HARDSIGMOID, QRT_COMPUTED_DTYPES, UNIT, 2)

#define QRT_FUNCTION_ID(id, ...) QRT_FUNCTION_##id,
typedef enum qrt_function { QRT_EVERY_FUNCTION(QRT_FUNCTION_ID) QRT_FUNCTION_COUNT } qrt_function;

extern const qrt_op_class qrt_function_classes[QRT_FUNCTION_COUNT];

/* A function with its constants folded. */
typedef struct qrt_map {
    qrt_function function;
    qrt_signature signature;
    qrt_dtype dtype;
    bool relu;
    bool moves_bits; /* A copy that converts nothing. */
    float scalar;    /* In a clamp, the lower bound. */
    float ceiling;   /* Its upper bound. */
    qrt_qparams in_qparams[2];
    /* For codes. One input: its scale, and 1 / the output's. A sum: what multiplies each input's
     * steps. A product: what multiplies the product of the steps, and 1. */
    float factors[2];
} qrt_map;

#define QRT_INPUTS_OF(signature) ((signature) == QRT_CHOICE ? 3 : (signature) >= QRT_BINARY ? 2 : 1)

typedef struct qrt_elementwise_op {
    qrt_op base;
    qrt_map map;
} qrt_elementwise_op;

/* Sets `moves_bits` and `factors` from the rest. */
qrt_status qrt_map_fold(qrt_map *map, const qrt_qparams *output);

#endif
