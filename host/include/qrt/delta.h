/* A delta turns one version of a table into another. Its file carries an update from a trainer to
 * servers. It is immutable, so any number of threads can share one. */
#ifndef QRT_DELTA_H
#define QRT_DELTA_H

#include <qrt/file.h>
#include <qrt/update.h>

QRT_BEGIN_DECLS

typedef struct qrt_delta qrt_delta;

typedef struct qrt_delta_info {
    const char *name; /* The name of the target table, in a model or a table file. */
    qrt_table_version base, result;
    /* The result was made from the base by updates, so a table must match `base.updates` as well as
     * the digest. Otherwise both counts are 0, and applying the delta counts as one update. */
    bool is_numbered;
    bool has_keys;
    int64_t result_rows;
    /* These keys are removed first, as in qrt_table_without_keys(). */
    const int64_t *removed;
    int64_t removed_count;
    /* Then ids[i] gets row i of `rows`, which has the table's dim and dtypes and is contiguous. The
     * ids are keys, or else ascending numbers of stored rows. Those that the table lacks are
     * appended in order. */
    const int64_t *ids;
    const qrt_table *rows;
} qrt_delta_info;

/* Finds what differs between two tables of one dim and the same dtypes, with keys in both or in
 * neither. It is quick if `result` was made from `base`. A NULL `name` means "table". */
QRT_API qrt_status qrt_delta_between(const qrt_table *base, const qrt_table *result,
                                     const char *name, qrt_delta **out);

/* Fails with QRT_ERR_ARGUMENT, and says why, unless the delta applies to this version. Otherwise
 * gives the version that it leads to. For callers who keep a table's rows outside qrt. */
QRT_API qrt_status qrt_delta_check(const qrt_delta *delta, const qrt_table_version *version,
                                   qrt_table_version *next);

/* Runs qrt_delta_check(), and then creates the table's next version, as the calls of update.h
 * do. */
QRT_API qrt_status qrt_table_apply(const qrt_table *table, const qrt_delta *delta, qrt_table **out);

/* Whatever happens, `path` holds either its old contents or the whole new file. */
QRT_API qrt_status qrt_delta_save(const qrt_delta *delta, const char *path);

/* Reading a delta verifies the file's checksums. */
QRT_API qrt_status qrt_delta_load(const char *path, qrt_delta **out);
QRT_API qrt_status qrt_file_read_delta(const qrt_file *file, qrt_delta **out);

/* Valid as long as the delta. */
QRT_API const qrt_delta_info *qrt_delta_describe(const qrt_delta *delta);

QRT_API qrt_delta *qrt_delta_retain(const qrt_delta *delta);
QRT_API void qrt_delta_release(qrt_delta *delta);

QRT_END_DECLS

#endif
