/* Table files, and the files that weights come in. docs/file-formats.md gives formats and limits.
 */
#ifndef QRT_FILE_H
#define QRT_FILE_H

#include <qrt/table.h>

QRT_BEGIN_DECLS

/* The newest format version that this library reads. */
#define QRT_FILE_VERSION 3

/* Copies a table out of a file and verifies its checksums. A NULL `name` means the file's only
 * table; with several, the error lists them. */
QRT_API qrt_status qrt_table_load(const char *path, const char *name, qrt_table **out);

/* Writes a file of one table, with its lookup settings. A NULL `name` means "table".
 * Whatever happens, `path` holds either its old contents or the whole new file. */
QRT_API qrt_status qrt_table_save(const qrt_table *table, const char *path, const char *name);

/* Writes a host tensor of any strides as an npy file, replacing `path` atomically. The tensor must
 * have no qparams, and must not be bfloat16. */
QRT_API qrt_status qrt_tensor_save_npy(const qrt_tensor *tensor, const char *path);

/* As qrt_tensor_save_npy(), for several tensors. No file is replaced until all are written, so each
 * holds two file descriptors until then. */
QRT_API qrt_status qrt_tensors_save_npy(const qrt_tensor *const *tensors, const char *const *paths,
                                        size_t count);

/* An open file. Any number of threads can read from one. Its descriptions are valid as long as the
 * file. */
typedef struct qrt_file qrt_file;

typedef struct qrt_file_info {
    const char *container; /* "safetensors", "sharded safetensors" or "npy". */
    int version;    /* The version of qrt's format; 0 in a file that another program wrote. */
    uint64_t bytes; /* The file's size, including all its shards. */
    size_t tensor_count, table_count, metadata_count;
    bool is_model; /* The file has a graph, for qrt_file_read_model(). */
    bool is_delta; /* The file holds a delta, for qrt_file_read_delta(), and no table. */
} qrt_file_info;

typedef struct qrt_file_tensor {
    const char *name; /* "array" in an npy file. */
    const char *path; /* The file or shard that holds the tensor. */
    qrt_dtype dtype;  /* QRT_DTYPE_DEFAULT for a type that qrt lacks. */
    const char *type; /* The dtype's name, or else the file's own word for the type. */
    int rank;         /* May exceed QRT_MAX_RANK. */
    const int64_t *shape;
    uint64_t bytes;
} qrt_file_tensor;

typedef struct qrt_file_table {
    const char *name;
    int64_t dim;
    qrt_dtype dtype, scale_dtype;
    const qrt_file_tensor *rows;    /* shape[0] counts the rows. */
    const qrt_file_tensor *mapping; /* NULL unless the table is pruned. */
    bool skip_bad_indices;
    const qrt_file_tensor *keys; /* NULL unless the table has keys. */
    int64_t default_row;         /* The row that an unknown key reads, or -1. */
    uint64_t updates;            /* As in qrt_table_version. */
} qrt_file_table;

typedef struct qrt_file_metadata {
    const char *key, *value;
} qrt_file_metadata;

/* Opens a safetensors file, the index (JSON) of a sharded one, or an npy file, by its contents and
 * not by its name. Reads and checks the headers only. */
QRT_API qrt_status qrt_file_open(const char *path, qrt_file **out);

/* As qrt_file_open(), but tables read from the file memory-map their rows instead of copying them,
 * so processes share those pages. While such a table lives, replace the file only by a rename, as
 * qrt's saves do: writing into it changes the rows, and shortening it ends the process with
 * SIGBUS. */
QRT_API qrt_status qrt_file_open_mapped(const char *path, qrt_file **out);

QRT_API qrt_file *qrt_file_retain(const qrt_file *file);
QRT_API void qrt_file_release(qrt_file *file);

QRT_API const qrt_file_info *qrt_file_describe(const qrt_file *file);

/* The file's entries, in its order; NULL past the last. The metadata leaves out qrt's own keys. */
QRT_API const qrt_file_tensor *qrt_file_tensor_at(const qrt_file *file, size_t index);
QRT_API const qrt_file_table *qrt_file_table_at(const qrt_file *file, size_t index);
QRT_API const qrt_file_metadata *qrt_file_metadata_at(const qrt_file *file, size_t index);

/* The reads below give row-major elements in the host's byte order, and verify the checksums of a
 * qrt file. A NULL `name` means the only one; a wrong one is an error that lists the others. */

QRT_API qrt_status qrt_file_read_table(const qrt_file *file, const char *name, qrt_table **out);

/* Gives a new host tensor. Of the types that qrt lacks it reads the integers, as int64: int16,
 * uint16, uint32, and uint64 below 2^63. */
QRT_API qrt_status qrt_file_read_tensor(const qrt_file *file, const char *name, qrt_tensor **out);

/* Copies positions [begin, end) of a tensor's first axis to host memory of exactly their size. */
QRT_API qrt_status qrt_file_read_rows(const qrt_file *file, const char *name, int64_t begin,
                                      int64_t end, void *to, size_t bytes);

/* Verifies every checksum of a qrt file, in a few megabytes of memory. Other files have none. */
QRT_API qrt_status qrt_file_verify(const qrt_file *file);

/* Writes a file of any number of tables: add or plan them all, append the rows of the planned
 * ones, and commit. Used by one thread at a time. After a failure it can only be released. */
typedef struct qrt_file_writer qrt_file_writer;

/* Starts a temporary file beside `path`. */
QRT_API qrt_status qrt_file_writer_create(const char *path, qrt_file_writer **out);

/* Retains a whole table until the commit. Names are UTF-8, distinct and not empty. */
QRT_API qrt_status qrt_file_writer_add(qrt_file_writer *writer, const char *name,
                                       const qrt_table *table);

/* Announces a table too large to hold at once. `params` gives its dtypes, as from
 * qrt_table_survey_params(). */
QRT_API qrt_status qrt_file_writer_plan(qrt_file_writer *writer, const char *name, int64_t rows,
                                        int64_t dim, const qrt_table_params *params);

/* Writes the rows of `run` as the next rows of a planned table. */
QRT_API qrt_status qrt_file_writer_append(qrt_file_writer *writer, const char *name,
                                          const qrt_table *run);

/* Finishes the file, syncs it and renames it to `path`. */
QRT_API qrt_status qrt_file_writer_commit(qrt_file_writer *writer);

/* Without a commit, removes the temporary file and leaves `path` as it was. */
QRT_API void qrt_file_writer_release(qrt_file_writer *writer);

QRT_END_DECLS

#endif
