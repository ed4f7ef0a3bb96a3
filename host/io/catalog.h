/* What a file holds, and where. Parsers fill a catalog from headers, and the writer does the
 * reverse. */
#ifndef QRT_IO_CATALOG_H
#define QRT_IO_CATALOG_H

#include "io/named_list.h"
#include "io/source.h"

#include <qrt/file.h>

#define QRT_MAX_FILE_RANK 64 /* NumPy's own limit. */
#define QRT_MAX_STORED_NAME 1024

/* A file takes the oldest version that can hold it, so that more readers open it. */
#define QRT_TABLES_VERSION 1
#define QRT_MODEL_VERSION 2
#define QRT_UPDATES_VERSION 3 /* Keys, counts of updates, deltas, and tables in a store. */

typedef struct qrt_entry {
    qrt_file_tensor tensor;
    const qrt_source *source;
    uint64_t offset;     /* From the start of the data. */
    uint64_t data_start; /* From the start of the source. */
    bool column_major;
    bool big_endian;
    char *checksums; /* See checksum.h. NULL in a file that another program wrote. */
    /* See page_checksums.h. May be NULL; `page_lead` is then 0. */
    const struct qrt_entry *page_checksums;
    size_t page_lead;
} qrt_entry;

/* Starts zeroed. */
typedef struct qrt_catalog {
    int version;
    qrt_named_list tensors;  /* qrt_entry */
    qrt_named_list tables;   /* qrt_file_table */
    qrt_named_list metadata; /* qrt_file_metadata */
    json_t *graph;           /* A model file's graph, for host/graph/ to read. */
    json_t *delta;           /* A delta file's record, for delta_file.c to read. */
    struct qrt_catalog_block *blocks;
} qrt_catalog;

void qrt_catalog_clear(qrt_catalog *catalog);

/* Zeroed memory, and a copy of a string, that last until the catalog is cleared. NULL if memory ran
 * out. */
void *qrt_catalog_alloc(qrt_catalog *catalog, size_t bytes);
char *qrt_catalog_keep(qrt_catalog *catalog, const char *text);

/* Sets `bytes` from the dtype and the shape, or fails if it overflows. */
qrt_status qrt_count_stored_bytes(qrt_file_tensor *tensor);

/* Adds a tensor, copying the name and the shape. With QRT_DTYPE_DEFAULT the caller then sets its
 * type and bytes. */
qrt_status qrt_catalog_add_tensor(qrt_catalog *catalog, const char *name, qrt_dtype dtype,
                                  const int64_t *shape, int rank, qrt_entry **out);

/* Adds a copy of `table`, whose rows, mapping and keys are tensors of this catalog. */
qrt_status qrt_catalog_add_table(qrt_catalog *catalog, const qrt_file_table *table);

qrt_status qrt_catalog_add_metadata(qrt_catalog *catalog, const char *key, const char *value);

/* Checks a table's size and settles its dtypes. Gives the dtype and width of its tensor of rows. */
qrt_status qrt_table_stored_form(qrt_file_table *table, int64_t rows, qrt_dtype *dtype,
                                 int64_t *columns);

static inline const qrt_entry *qrt_entry_of(const qrt_file_tensor *tensor)
{
    return (const qrt_entry *)tensor;
}

#endif
