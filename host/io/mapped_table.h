/* A table whose rows stay in its file's pages. */
#ifndef QRT_IO_MAPPED_TABLE_H
#define QRT_IO_MAPPED_TABLE_H

#include <qrt/file.h>

/* Gives the verified rows as a table that is yet to be sealed. Release it even on failure. */
qrt_status qrt_map_rows(const qrt_file_table *stored, qrt_table **out);

#endif
