/* The elementwise ops: one function of one to three values, applied everywhere. */
#ifndef QRT_OPS_ELEMENTWISE_H
#define QRT_OPS_ELEMENTWISE_H

#include "ops/operands.h"

/* With those of operands.h, these are the sets that list.h names. */
#define QRT_FLOAT_DTYPES QRT_FLOAT32_ONLY
#define QRT_BOOL_DTYPES QRT_SET(QRT_BOOL)
#define QRT_ARITHMETIC_DTYPES (QRT_ANY_NUMBER_DTYPES | QRT_BYTE_CODES)
#define QRT_COMPARED_DTYPES (QRT_ANY_NUMBER_DTYPES | QRT_SET(QRT_BOOL))
#define QRT_ANY_FLOAT_DTYPES (QRT_FLOAT32_ONLY | QRT_SET(QRT_FLOAT64))
#define QRT_DIVIDED_DTYPES (QRT_INDEX_DTYPES | QRT_SET(QRT_FLOAT64))

/* How an op takes its inputs. A swapped one gives the kernel its operands in the other order. */
typedef enum qrt_signature {
    QRT_UNARY,
    QRT_SCALAR, /* One input. The second operand is an attribute. */
    QRT_SWAPPED_SCALAR,
    QRT_CLAMP, /* Unary, with bounds. */
    QRT_BINARY,
    QRT_DIVISION, /* Binary, and an integer divisor holds no zero. */
    QRT_TEST,     /* Binary, and the output is bool. */
    QRT_SWAPPED_TEST,
    QRT_CHOICE /* A bool condition, then two inputs. */
} qrt_signature;

typedef enum qrt_function {
#define QRT_FUNCTION(name, id, ...) QRT_FUNCTION_##id,
#include "ops/list.h"
    QRT_FUNCTION_COUNT
} qrt_function;

extern const qrt_op_class qrt_function_classes[QRT_FUNCTION_COUNT];

static inline bool qrt_op_is_elementwise(const qrt_op *op)
{
    return (uintptr_t)op->type - (uintptr_t)qrt_function_classes < sizeof qrt_function_classes;
}

/* A function with its constants folded. */
typedef struct qrt_map {
    qrt_function function;
    qrt_signature signature;
    qrt_dtype dtype;
    bool relu;
    bool moves_bits; /* A copy that converts nothing. */
    float scalar;    /* In a clamp, the lower bound. */
    float ceiling;   /* A clamp's upper bound. */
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
