/* What the elementwise kernels compute. It is C and OpenCL C. */
#ifndef QRT_CPU_KERNELS_FUNCTIONS_H
#define QRT_CPU_KERNELS_FUNCTIONS_H

/* In the order of host/ops/elementwise.h, with the number of inputs. */
#define QRT_EVERY_FN(X)                                                                            \
    X(COPY, 1)                                                                                     \
    X(ADD, 2)                                                                                      \
    X(SUB, 2)                                                                                      \
    X(MUL, 2)                                                                                      \
    X(ADD_SCALAR, 1)                                                                               \
    X(SUB_SCALAR, 1)                                                                               \
    X(RSUB_SCALAR, 1)                                                                              \
    X(MUL_SCALAR, 1)                                                                               \
    X(RELU, 1)                                                                                     \
    X(RELU6, 1)                                                                                    \
    X(SIGMOID, 1)

#define QRT_FN_ID(id, inputs) QRT_FN_##id,
typedef enum qrt_fn { QRT_EVERY_FN(QRT_FN_ID) } qrt_fn;

/* exp(x) = 2^n * p(r), where n is x / ln 2 rounded, and r = x - n * ln 2. x is first limited, so
 * that the result and its reciprocal are normal numbers. */
#define QRT_EXP_LIMIT 87.0f
#define QRT_LOG2_E 0x1.715476p+0f
#define QRT_LN2_HIGH 0x1.62e430p-1f
#define QRT_LN2_LOW (-0x1.05c610p-29f)
/* p(r) = 1 + c1 r + ... + c5 r^5, by Horner's rule with fma. */
#define QRT_EXP_C1 0x1.fffff6p-1f
#define QRT_EXP_C2 0x1.fffdc4p-2f
#define QRT_EXP_C3 0x1.555a6cp-3f
#define QRT_EXP_C4 0x1.573a86p-5f
#define QRT_EXP_C5 0x1.0fa80ep-7f

#endif
