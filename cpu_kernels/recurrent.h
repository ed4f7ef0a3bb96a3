/* One step of a recurrent layer, after its matrix product. Units are samples. */
#ifndef QRT_CPU_KERNELS_RECURRENT_H
#define QRT_CPU_KERNELS_RECURRENT_H

#include "cpu_kernels/cells.h"
#include "cpu_kernels/kernels.h"

/* The pointers are to the first sample, and strides are in floats, from one sample to the next. */
typedef struct qrt_cell_args {
    qrt_cell_step cell;
    size_t hidden, gates;
    const float *x;
    const float *sums;       /* [samples][gates * hidden] */
    const float *reset_sums; /* The same, of r * h, for QRT_STEP_GRU_RESET_FIRST. */
    float *y, *h, *c;
    size_t x_stride, y_stride; /* The second is also that of the states. */
    /* NULL, or for each sample. One that ends before `step` gives zeros and keeps its state. */
    const void *lengths;
    bool wide_lengths;
    int64_t step;
} qrt_cell_args;

static inline bool qrt_cell_is_idle(const qrt_cell_args *a, size_t sample)
{
    return a->lengths && a->step >= (a->wide_lengths ? ((const int64_t *)a->lengths)[sample]
                                                     : ((const int32_t *)a->lengths)[sample]);
}

void qrt_cell_scalar(const void *cell_args, size_t begin, size_t end);
void qrt_cell_vector(const void *cell_args, size_t begin, size_t end);
void qrt_cell_avx512(const void *cell_args, size_t begin, size_t end);

#endif
