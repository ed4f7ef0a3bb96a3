/* qrt.Model, for the functions that make one, take one or feed one. */
#ifndef QRT_PYTHON_MODEL_H
#define QRT_PYTHON_MODEL_H

#include "arguments.h"

/* A model keeps one for each thread that has called it at the same time. */
typedef struct pooled_session {
    struct model_object *owner;
    qrt_session *session;
    size_t memory_limit; /* As it was last set. */
    uint64_t latest_call;
    struct pooled_session *next_idle, *next;
} pooled_session;

/* The last four fields change, under the GIL. The others are fixed at creation. */
typedef struct model_object {
    PyObject_HEAD
    qrt_model *handle;
    const qrt_graph_info *ports;
    PyObject *names, *templates, *result; /* As qrt._structure.read() gives them. */
    PyObject *placement;                  /* A tuple of (pattern, device), or NULL. */
    bool has_keys;                        /* Some table has. */
    pooled_session *sessions, *idle;
    uint64_t calls;
    qrt_saturation *saturation_at_reset; /* By value, or NULL until it is needed. */
} model_object;

extern PyTypeObject *model_type;

static inline qrt_model *model_of(PyObject *model)
{
    return ((model_object *)model)->handle;
}

/* Takes over the caller's reference, even on failure. */
PyObject *adopt_model(qrt_model *model);

bool check_model(PyObject *value, const char *name);

/* Tensors in the order of a graph's inputs or outputs. It points into itself, so do not copy it. */
typedef struct tensor_list {
    size_t count;
    qrt_tensor **items;
    qrt_tensor *few[16];
} tensor_list;

void drop_tensor_list(tensor_list *list);
#define AUTO_TENSOR_LIST(name) __attribute__((cleanup(drop_tensor_list))) tensor_list name = {0}

/* Makes `count` NULL items in an empty list. */
bool reserve_tensors(tensor_list *list, size_t count);

/* Views the arrays among a call's arguments. A keyword that names no input is an error, unless it
 * is in `options`, which ends with NULL. Both `kwargs` and `options` may be NULL. */
bool flatten_arguments(PyObject *model, TUPLE_PARAMETERS, const char *const *options,
                       tensor_list *out);

/* The same for a tuple or a list of arguments, a dict of keywords, or a model's only argument. */
bool flatten_batch(PyObject *model, PyObject *batch, tensor_list *out);

/* The outputs, nested as the module returned them. */
PyObject *nest_outputs(PyObject *model, const tensor_list *outputs);

/* The Model with a qrt.Delta applied. */
PyObject *apply_to_model(PyObject *self, PyObject *delta);

/* model_files.c */
PyObject *save_model(PyObject *self, FASTCALL_PARAMETERS);
extern const char save_model_doc[];

/* model_saturation.c */
PyObject *saturation(PyObject *self, FASTCALL_PARAMETERS);
extern const char saturation_doc[];

/* model_runs.c */
PyObject *call_model(PyObject *self, TUPLE_PARAMETERS);
PyObject *warm_up(PyObject *self, TUPLE_PARAMETERS);
PyObject *profile(PyObject *self, TUPLE_PARAMETERS);
extern const char warm_up_doc[], profile_doc[];

/* Makes sure of an idle session, and so checks the model's placement. */
bool prepare_session(model_object *model);
void release_sessions(model_object *model);

#endif
