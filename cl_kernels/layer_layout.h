/* Tile sizes and arguments of the linear and conv2d kernels. The host and OpenCL compile this. */
#ifndef QRT_CL_KERNELS_LAYER_LAYOUT_H
#define QRT_CL_KERNELS_LAYER_LAYOUT_H

/* The bytes of input that one load takes. Rows of codes in scratch are padded to this. */
#define QRT_CHUNK 16

/* The output tile of a work-group of gemv_int8: pixels by output channels. */
#define QRT_FEW_ROWS 4
#define QRT_FEW_OUTPUTS 16

/* A work-item of a direct kernel makes four outputs of this many pixels. */
#define QRT_DIRECT_PIXELS 4

typedef struct qrt_cl_axis {
    uint32_t in, out, kernel_size, stride, padding, dilation;
} qrt_cl_axis;

/* The layout of a launch's input, which is NHWC. */
typedef struct qrt_cl_source {
    uint64_t at;    /* In bytes. */
    uint64_t pitch; /* Elements from one pixel to the next. */
    qrt_cl_axis height, width;
    uint32_t groups, inputs; /* Channels are those of one group. */
    uint32_t first_pixel;    /* The first output pixel of the launch. */
    uint32_t flip;           /* Four bytes that turn codes into uint8 by exclusive or. */
    uint32_t zero;           /* The zero point in each of four bytes, before `flip`. */
} qrt_cl_source;

/* The layout of a launch's output, and the parameters of its epilogue. */
typedef struct qrt_cl_result {
    uint64_t at, residual_at; /* In elements, of the launch's first pixel. */
    uint64_t pitch;
    /* Byte offset of each row's scale and zero point in the input's buffer, if `coded_rows`. */
    uint64_t row_qparams_at;
    uint32_t pixels, channels, outputs; /* Outputs are those of one group. */
    uint32_t type, has_residual, relu, coded_rows;
    float gamma;
    int zero_point, residual_zero_point;
} qrt_cl_result;

#endif
