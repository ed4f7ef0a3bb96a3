/* NumPy's format for one array, versions 1 to 3. */
#ifndef QRT_IO_NPY_H
#define QRT_IO_NPY_H

#include "io/catalog.h"

qrt_status qrt_npy_parse(const qrt_source *source, qrt_catalog *catalog);

typedef struct qrt_npy_header {
    char data[320];
    size_t bytes;
} qrt_npy_header;

/* All that comes before the elements of a row-major array. NumPy has its dtype. */
qrt_npy_header qrt_npy_describe(const qrt_tensor_info *array);

#endif
