/* The weights and bias of a linear or convolution layer. They are immutable, and packed once for
 * each device, however many ops and threads share them. */
#ifndef QRT_WEIGHTS_H
#define QRT_WEIGHTS_H

#include <qrt/tensor.h>

QRT_BEGIN_DECLS

typedef struct qrt_weights qrt_weights;

/* The maximum number of int8 weights per output: 255 * 128 times this fits int32. */
#define QRT_MAX_DEPTH 65793

typedef struct qrt_weights_params {
    size_t size;
    const qrt_tensor *bias; /* float32 [outputs], on the host. NULL means zeros. */
    int32_t groups;         /* A convolution's group count. 0 means 1. */
} qrt_weights_params;

typedef struct qrt_weights_info {
    qrt_dtype dtype;
    int rank; /* 2 for a linear layer, 4 for a convolution. */
    int64_t outputs, groups;
    int64_t inputs;      /* Input channels per group. */
    int64_t kernel[2];   /* Height and width; ones for a linear layer. */
    int64_t depth;       /* kernel[0] * kernel[1] * inputs. */
    const void *values;  /* [outputs][kernel[0]][kernel[1]][inputs] */
    const float *scales; /* [outputs]; ones for float32. */
    const float *bias;   /* [outputs] */
} qrt_weights_info;

/* Copies a host tensor of shape [outputs, inputs] or [outputs, inputs / groups, height, width],
 * with any strides. It is float32, or int8 with zero points of 0 and either one scale or one for
 * each output. Float weights and the bias must be finite. `params` may be NULL. */
QRT_API qrt_status qrt_weights_create(const qrt_tensor *values, const qrt_weights_params *params,
                                      qrt_weights **out);

/* Valid as long as the weights. */
QRT_API const qrt_weights_info *qrt_weights_describe(const qrt_weights *weights);

QRT_API qrt_weights *qrt_weights_retain(const qrt_weights *weights);
QRT_API void qrt_weights_release(qrt_weights *weights);

QRT_END_DECLS

#endif
