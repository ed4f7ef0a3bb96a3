/* linear, dynamic_linear and conv2d on OpenCL. See docs/dense-opencl.md. */
#ifndef QRT_BACKENDS_OPENCL_LAYERS_H
#define QRT_BACKENDS_OPENCL_LAYERS_H

#include "backends/opencl/tiles.h"
#include "cl_kernels/layer_layout.h"
#include "ops/dense.h"

extern const unsigned char qrt_cl_source_layer_rows[], qrt_cl_source_layer_tiles[];

/* The LAYER_PARAMETERS of layers.cl. */
#define QRT_CL_LAYER_ARGS(x, source, weights, words, constants, residual, y, result)               \
    QRT_CL_ARG(cl_mem, x), QRT_CL_STRUCT(source), QRT_CL_ARG(cl_mem, weights),                     \
        QRT_CL_ARG(cl_uint, words), QRT_CL_ARG(cl_mem, constants), QRT_CL_ARG(cl_mem, residual),   \
        QRT_CL_ARG(cl_mem, y), QRT_CL_STRUCT(result)

static inline const char *qrt_cl_product_option(qrt_cl_product_kind kind)
{
    return kind == QRT_CL_MMA ? "-DMMA" : kind == QRT_CL_DP4A ? "-DDP4A" : "";
}

/* The kernel of layer_tiles.cl. Returns its work-items. */
size_t qrt_cl_tiled_variant(qrt_cl_product_kind kind, qrt_cl_tiles tiles, qrt_cl_variant *out);

/* For the inputs of trials. */
static inline uint32_t qrt_cl_random_word(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

/* Settles the device's `has_product`, once. The caller holds its `prepare_lock`. */
qrt_status qrt_cl_try_assembly(qrt_queue *queue);

/* One device's copy of the weights, in the layout that their kernel describes. */
typedef struct qrt_cl_weights {
    qrt_cached base;
    cl_mem values;
    bool direct;  /* The groups are too narrow for a matrix product each. */
    size_t words; /* Words of four int8 per output; in a direct layer, per tap of an output. */
    size_t pitch; /* Words or floats from one step of depth to the next. */
} qrt_cl_weights;

/* The bytes that packing would allocate. */
double qrt_cl_weights_bytes(const qrt_weights_info *weights);

/* Packs on first use. The caller holds the device's `prepare_lock`. */
qrt_status qrt_cl_weights_for(qrt_cl_device *device, const qrt_weights *weights,
                              const qrt_cl_weights **out);

/* c = a * b for row-major float matrices. Offsets and pitches are in floats, and fit int32. */
typedef struct qrt_cl_matrix {
    cl_mem memory;
    size_t at, pitch;
} qrt_cl_matrix;

typedef struct qrt_cl_product {
    size_t rows, columns, depth;
    qrt_cl_matrix a, b, c;
} qrt_cl_product;

/* The working memory that CLBlast needs. Of each offset, only whether it is zero matters. */
qrt_status qrt_cl_product_bytes(qrt_queue *queue, const qrt_cl_product *product, size_t *bytes);

/* Uses that many bytes at the start of `working`. */
qrt_status qrt_cl_multiply(qrt_queue *queue, const qrt_cl_product *product, cl_mem working);

/* Sets the parameters of the kernel for large products, for the whole process. */
qrt_status qrt_cl_override_gemm(const qrt_cl_device *device, size_t count, const char **names,
                                const size_t *values);

/* Call before the device's first GEMM. The caller holds its `prepare_lock`. */
qrt_status qrt_cl_prepare_clblast(qrt_cl_device *device);

/* Call before a GEMM that needs scratch memory; it may change how much. Fails if CLBlast gets such
 * products wrong on this device. */
qrt_status qrt_cl_prove_clblast(qrt_queue *queue);

#endif
