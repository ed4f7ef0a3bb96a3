/* What the host and the kernels of linear and conv2d agree on. Both compile this. */
#ifndef QRT_CL_KERNELS_LAYER_LAYOUT_H
#define QRT_CL_KERNELS_LAYER_LAYOUT_H

/* The bytes of input that one load takes. Rows of codes in scratch are padded to this. */
#define QRT_CHUNK 16

/* A work-group of few_rows makes this many pixels of this many outputs. */
#define QRT_FEW_ROWS 4
#define QRT_FEW_OUTPUTS 16

/* A work-item of a direct kernel makes four outputs of this many pixels. */
#define QRT_DIRECT_PIXELS 4

typedef struct qrt_cl_axis {
    uint32_t in, out, kernel_size, stride, padding, dilation;
} qrt_cl_axis;

/* Where a launch reads. Channels come last. */
typedef struct qrt_cl_source {
    uint64_t at;    /* In bytes. */
    uint64_t pitch; /* Elements from one pixel to the next. */
    qrt_cl_axis height, width;
    uint32_t groups, inputs; /* Channels are those of one group. */
    uint32_t first_pixel;    /* The launch's, in the output. */
    uint32_t flip;           /* Four bytes that turn codes into uint8 by exclusive or. */
    uint32_t zero;           /* Four bytes that stand for zero, before that. */
} qrt_cl_source;

/* What a launch makes of its sums. */
typedef struct qrt_cl_result {
    uint64_t at, residual_at; /* In elements, of the launch's first pixel. */
    uint64_t pitch;
    uint64_t codings_at;                /* In bytes of the source's buffer, if `coded_rows`. */
    uint32_t pixels, channels, outputs; /* Outputs are those of one group. */
    uint32_t type, has_residual, relu, coded_rows;
    float gamma;
    int zero_point, residual_zero_point;
} qrt_cl_result;

#endif
