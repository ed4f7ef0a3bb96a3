/* What the elementwise kernels compute. It is C and OpenCL C. */
#ifndef QRT_CPU_KERNELS_FUNCTIONS_H
#define QRT_CPU_KERNELS_FUNCTIONS_H

/* From two floats to one. Plain arithmetic comes first, and those after CLAMP ignore the second. */
#define QRT_EVERY_FLOAT_FN(X)                                                                      \
    X(ADD)                                                                                         \
    X(SUB)                                                                                         \
    X(MUL)                                                                                         \
    X(DIV)                                                                                         \
    X(POW)                                                                                         \
    X(PRELU)                                                                                       \
    X(MAXIMUM)                                                                                     \
    X(MINIMUM)                                                                                     \
    X(CLAMP)                                                                                       \
    X(COPY)                                                                                        \
    X(SQUARE)                                                                                      \
    X(CUBE)                                                                                        \
    X(ABS)                                                                                         \
    X(EXP)                                                                                         \
    X(LOG)                                                                                         \
    X(LOG1P)                                                                                       \
    X(SQRT)                                                                                        \
    X(RSQRT)                                                                                       \
    X(SIGMOID)                                                                                     \
    X(TANH)                                                                                        \
    X(SIN)                                                                                         \
    X(COS)                                                                                         \
    X(GELU)                                                                                        \
    X(GELU_TANH)                                                                                   \
    X(SILU)                                                                                        \
    X(HARDSWISH)                                                                                   \
    X(HARDSIGMOID)

/* Integers have ADD, SUB, MUL, MAXIMUM and MINIMUM too. Float64 has those, DIV, REMAINDER and
 * FLOOR_DIVIDE. */
#define QRT_FN_ID(id) QRT_FN_##id,
typedef enum qrt_fn {
    QRT_EVERY_FLOAT_FN(QRT_FN_ID) /* The rest do no float32 arithmetic. */
    QRT_FN_REMAINDER,
    QRT_FN_FLOOR_DIVIDE,
    QRT_FN_BITWISE_AND,
    QRT_FN_BITWISE_OR,
    QRT_FN_BITWISE_XOR,
    QRT_FN_BITWISE_NOT,
    QRT_FN_SHIFT_LEFT,
    QRT_FN_SHIFT_RIGHT,
    QRT_FN_WHERE,
    QRT_FN_EQ, /* From here on, the result is a bool. */
    QRT_FN_NE,
    QRT_FN_LT,
    QRT_FN_LE,
    QRT_FN_AND,
    QRT_FN_OR
} qrt_fn;

/* The kinds of reduction. A line is the values along the reduced axis. */
typedef enum qrt_total {
    QRT_TOTAL_SUM,
    QRT_TOTAL_MEAN,
    QRT_TOTAL_NORM_1,
    QRT_TOTAL_NORM_2,
    QRT_TOTAL_GREATEST,
    QRT_TOTAL_LEAST
} qrt_total;

/* A line is summed block by block, and each block in 8 interleaved lanes. */
#define QRT_TOTAL_BLOCK 1024

/* exp(x) = 2^n * p(r), where n is x / ln 2 rounded, and r = x - n * ln 2. x is first limited, so
 * that the result and its reciprocal are normal numbers. */
#define QRT_EXP_LIMIT 87.0f
/* A key is hidden from a query if its bias is this far below that of another. */
#define QRT_ATTENTION_MASK_THRESHOLD 8192.0f
/* Attention on int16. Codes reach 2 to the power of their bits, and a row's unit is at least that
 * of a row whose greatest magnitude is the binade. */
#define QRT_MOST_SCORE_BITS 12
#define QRT_VALUE_BITS 11
#define QRT_LEAST_ROW_BINADE 0x1p-64f
/* A weight under exp(-32) is zero, so that none is subnormal once it is scaled. */
#define QRT_LEAST_WEIGHT_LOG 32.0f
/* With these steps, a weight's code fits int16, and the sum of its products with values int32. */
#define QRT_STEP_OF_GREATEST 0x1.01p-15f
#define QRT_STEP_OF_SUM 0x1.01p-20f
#define QRT_LOG2_E 0x1.715476p+0f
#define QRT_LN2_HIGH 0x1.62e430p-1f
#define QRT_LN2_LOW (-0x1.05c610p-29f)
/* Polynomials run from the highest term down, by Horner's rule with fma. */
#define QRT_EXP_P                                                                                  \
    0x1.0fa80ep-7f, 0x1.573a86p-5f, 0x1.555a6cp-3f, 0x1.fffdc4p-2f, 0x1.fffff6p-1f, 1.0f
/* The op "exp" has these limits instead, past which it is zero or infinite. */
#define QRT_EXP_MIN (-104.0f)
#define QRT_EXP_MAX 89.0f
/* The limit of the base-2 exponent in pow. */
#define QRT_POW_LIMIT 160.0f
/* tanh(x) is 1 before 2x reaches this. */
#define QRT_TANH_LIMIT 20.0f
/* tanh needs exp(r) - 1 = r + r^2 * q(r), which stays accurate near 0. */
#define QRT_EXPM1_Q 0x1.6bec22p-10f, 0x1.122780p-7f, 0x1.555674p-5f, 0x1.5554b0p-3f, 0x1.fffffep-2f

/* log(1 + f) = f + f^2 * q(f), for 1 + f from the root of a half to twice that. */
#define QRT_ROOT_HALF 0x1.6a09e6p-1f
#define QRT_ROOT_HALF_BITS 0x3F3504F3
#define QRT_LOG_Q                                                                                  \
    0x1.65c8bep-4f, -0x1.2505d2p-3f, 0x1.318574p-3f, -0x1.535d0ep-3f, 0x1.98d2b6p-3f,              \
        -0x1.00049ap-2f, 0x1.5556f4p-2f, -0x1.fffffap-2f

/* The logarithm of the normal distribution's tail beyond t, for t up to the limit. */
#define QRT_GELU_LIMIT 6.0f
#define QRT_LOG_TAIL                                                                               \
    -0x1.50830cp-21f, 0x1.6b59a6p-17f, -0x1.a12bc6p-15f, -0x1.2c4600p-12f, 0x1.50f780p-8f,         \
        -0x1.2b6de2p-5f, -0x1.45e2bap-2f, -0x1.988530p-1f, -0x1.62e42cp-1f

/* gelu_tanh(x) = x * sigmoid(k1 x + k3 x^3). */
#define QRT_GELU_K1 1.5957691216f
#define QRT_GELU_K3 0.0713548163f

/* The sine of an angle n * pi + r is that of r, negated if n is odd. Below the limit, n * pi is
 * subtracted in three parts. */
#define QRT_ANGLE_LIMIT 0x1p20f
#define QRT_INVERSE_PI 0x1.45f306p-2f
#define QRT_PI_HIGH 0x1.921fb6p+1f
#define QRT_PI_MIDDLE (-0x1.777a5cp-24f)
#define QRT_PI_LOW (-0x1.ee59dap-49f)
/* From QRT_ANGLE_LIMIT on, the angle is multiplied by these bits of 1 / pi (Payne-Hanek reduction).
 * The binary point follows the first word. */
#define QRT_INVERSE_PI_WORDS                                                                       \
    0, 0x517CC1B7, 0x27220A94, 0xFE13ABE8, 0xFA9A6EE0, 0x6DB14ACC, 0x9E21C820, 0xFF28B1D5
/* sin(r) = r + r^3 * q(r^2), for r up to a little past pi / 2. */
#define QRT_SINE_Q 0x1.5c0b48p-19f, -0x1.9f51b4p-13f, 0x1.110e32p-7f, -0x1.555548p-3f

#define QRT_SIXTH 0x1.555556p-3f

#endif
