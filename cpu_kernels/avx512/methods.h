/* The methods for layers that only AVX-512 has. Each is NULL if it cannot take the layer. */
#ifndef QRT_CPU_KERNELS_AVX512_METHODS_H
#define QRT_CPU_KERNELS_AVX512_METHODS_H

#include "cpu_kernels/dense.h"

const qrt_dense_method *qrt_dense_small_layer_for(const qrt_dense_args *a);
const qrt_dense_method *qrt_dense_indirect_for(const qrt_dense_args *a);

#endif
