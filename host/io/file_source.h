/* The row source that reads a table's rows from its file. */
#ifndef QRT_IO_FILE_SOURCE_H
#define QRT_IO_FILE_SOURCE_H

#include "io/catalog.h"

#include <qrt/row_source.h>

/* Reads nothing yet. The table retains the file, and has no mapping or keys. */
qrt_status qrt_source_rows(const qrt_file *file, const qrt_file_table *stored, qrt_row_cache *cache,
                           qrt_table **out);

#endif
