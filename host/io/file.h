/* What the reader of models needs of an open file. */
#ifndef QRT_IO_FILE_H
#define QRT_IO_FILE_H

#include "io/catalog.h"

#include <qrt/row_source.h>

const qrt_catalog *qrt_file_catalog(const qrt_file *file);
const char *qrt_file_path(const qrt_file *file);
const qrt_file_params *qrt_file_settings(const qrt_file *file);

/* Unlike the public calls, these leave the path out of their messages. */
qrt_status qrt_read_stored_tensor(const qrt_file_tensor *stored, qrt_tensor **out);
qrt_status qrt_read_stored_rows(const qrt_file_table *stored, qrt_table **out); /* Copies them. */
qrt_status qrt_read_stored_table(const qrt_file *file, const qrt_file_table *stored,
                                 qrt_table **out);

/* Checks shared with the rest of the library blame an argument, where here the file is wrong. */
static inline qrt_status qrt_as_file_error(qrt_status status)
{
    const bool as_is = status == QRT_OK || status == QRT_ERR_MEMORY || status == QRT_ERR_IO;
    return as_is ? status : QRT_ERR_FORMAT;
}

#endif
