/* qrt.Table, and the lookups that it shares with qrt.TableGroup. */
#ifndef QRT_PYTHON_TABLE_H
#define QRT_PYTHON_TABLE_H

#include "arguments.h"
#include "op_cache.h"

typedef struct table_object {
    PyObject_HEAD
    qrt_table *handle;
    op_cache ops;
} table_object;

extern PyTypeObject *table_type;
extern PyMethodDef table_methods[];

static inline qrt_table *table_of(PyObject *table)
{
    return ((table_object *)table)->handle;
}

/* Takes over the caller's reference, even on failure. */
PyObject *adopt_table(qrt_table *table);

bool check_table(PyObject *value, const char *name);

/* table_updates.c */
PyObject *with_rows(PyObject *self, FASTCALL_PARAMETERS);
PyObject *append_rows(PyObject *self, FASTCALL_PARAMETERS);
PyObject *without_keys(PyObject *self, FASTCALL_PARAMETERS);
PyObject *apply_to_table(PyObject *self, FASTCALL_PARAMETERS);
PyObject *compact(PyObject *self, PyObject *nothing);
PyObject *find_rows(PyObject *self, FASTCALL_PARAMETERS);
extern const char with_rows_doc[], append_rows_doc[], without_keys_doc[], apply_to_table_doc[],
    compact_doc[], find_rows_doc[];

/* delta.c. The handle lives as long as `value`. */
bool to_delta(PyObject *value, const qrt_delta **out);
PyObject *new_version(qrt_table_version version);

/* From `bits`, `dtype`, or both if they agree. */
bool to_table_dtype(PyObject *bits, PyObject *dtype, qrt_dtype *out);

/* Takes over the plan, even on failure. */
PyObject *adopt_table_plan(qrt_table_plan *plan, size_t table_count);

/* A lookup's arguments as parsed: NULL where absent. */
typedef struct lookup_arguments {
    PyObject *indices, *offsets, *mode, *weights, *include_last_offset, *padding_idx, *lengths;
    PyObject *out_dtype, *scale, *zero_point, *out, *device;
    bool only_warms_up;
} lookup_arguments;

/* Their addresses, in the order that embedding_bag() and TableGroup.__call__() share. */
#define BAG_ARGUMENTS(a)                                                                           \
    &(a).indices, &(a).offsets, &(a).mode, &(a).weights, &(a).include_last_offset,                 \
        &(a).padding_idx, &(a).lengths, &(a).out_dtype, &(a).scale, &(a).zero_point, &(a).out,     \
        &(a).device

/* `offsets_have_end` is the default of include_last_offset. */
PyObject *run_lookup(op_cache *ops, lookup_kind kind, bool offsets_have_end,
                     const lookup_arguments *a);

#endif
