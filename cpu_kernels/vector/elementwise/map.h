/* The families of elementwise kernels. Each takes rows of at least a vector of its inputs' type.
 * Along a row the output is adjacent, and each input is adjacent or repeats one element. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_MAP_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_MAP_H

#include "cpu_kernels/vector/layout/planes.h"

/* A copy of codes is a RESCALE. Every other unary op on them is a TABLE, or a CLAMP if its table
 * turns out to be one. */
typedef enum map_method {
    ON_FLOATS,
    ON_INTEGERS,
    SUM,
    PRODUCT,
    RESCALE,
    TABLE,
    CLAMP,
    MOVE,
    ORACLE
} map_method;

void qrt_map_floats_vector(const qrt_map_args *m, const qrt_planes *planes);
/* Also the comparisons and "where", of any type. */
void qrt_map_integers_vector(const qrt_map_args *m, const qrt_planes *planes);
void qrt_map_codes_vector(const qrt_map_args *m, const qrt_planes *planes);

/* Chooses the method of an op on codes, and fills its table. */
void qrt_prepare_codes_vector(qrt_map_args *m);

#endif
