/* NumPy's format for one array, versions 1 to 3. */
#ifndef QRT_IO_NPY_H
#define QRT_IO_NPY_H

#include "io/catalog.h"

qrt_status qrt_npy_parse(const qrt_source *source, qrt_catalog *catalog);

#endif
