/* Tile sizes and arguments of the kernels in linear_4bit.cl. The host and OpenCL compile this. */
#ifndef QRT_CL_KERNELS_LINEAR_4BIT_LAYOUT_H
#define QRT_CL_KERNELS_LINEAR_4BIT_LAYOUT_H

/* A work-group makes one strip of outputs, for a tile of rows. */
#define QRT_4BIT_STRIP 16
#define QRT_4BIT_TILE_ROWS 8

typedef struct qrt_cl_4bit_call {
    uint64_t x_at, residual_at, y_at; /* Offsets of the launch's first row, in floats. */
    uint32_t rows, inputs, outputs, groups, group_size;
    uint32_t has_residual, relu, maps_inputs;
} qrt_cl_4bit_call;

#endif
