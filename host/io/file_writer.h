/* What a model or a delta adds to a file of tables. These leave the path out of their messages. */
#ifndef QRT_IO_FILE_WRITER_H
#define QRT_IO_FILE_WRITER_H

#include "io/catalog.h"

qrt_status qrt_file_writer_table(qrt_file_writer *writer, const char *name, const qrt_table *table);

/* Lists the table `original` under a second name, without storing it again. */
qrt_status qrt_file_writer_alias(qrt_file_writer *writer, const char *name, const char *original);

/* Borrows row-major `data` until the commit. `*name` is the preferred name, and is replaced by the
 * name in the file, which lasts as long as the writer. Add the tables first: they must get their
 * own names. */
qrt_status qrt_file_writer_tensor(qrt_file_writer *writer, const char **name, qrt_dtype dtype,
                                  int rank, const int64_t *shape, const void *data);

/* Makes it a model file. Retains the graph. */
void qrt_file_writer_graph(qrt_file_writer *writer, json_t *graph);

/* Makes it a delta file. Retains the record. */
void qrt_file_writer_delta(qrt_file_writer *writer, json_t *delta);

/* Raises the file's format version to at least this. */
void qrt_file_writer_need_version(qrt_file_writer *writer, int version);

#endif
