/* qrt.LiveModel. It calls its Model, whose sessions can so be warmed up before a swap, and are
 * freed with it afterwards. The library's live model decides which swaps are allowed. */
#include "model.h"

typedef struct live_object {
    PyObject_HEAD
    qrt_live_model *handle;
    PyObject *model;
} live_object;

static const char live_doc[] =
    "LiveModel(model)\n--\n\n"
    "Holds the Model that a server answers with, and is called as that model is.";

static PyObject *live_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    PyObject *model;
    if (!PARSE_TUPLE(live_doc, &model) || !check_model(model, "model"))
        return NULL;
    AUTO_OBJECT object = PyType_GenericAlloc(type, 0);
    live_object *self = (live_object *)object;
    if (!self || !succeeded(qrt_live_model_create(model_of(model), &self->handle)))
        return NULL;
    self->model = Py_NewRef(model);
    return Py_NewRef(object);
}

static void live_dealloc(PyObject *object)
{
    live_object *self = (live_object *)object;
    qrt_live_model_release(self->handle);
    Py_XDECREF(self->model);
    free_object(object);
}

static PyObject *get_model(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(((live_object *)self)->model);
}

static PyObject *live_call(PyObject *self, TUPLE_PARAMETERS)
{
    AUTO_OBJECT model = get_model(self, NULL);
    return call_model(model, args, kwargs);
}

static const char swap_doc[] =
    "swap($self, /, model)\n--\n\n"
    "Answers later calls with `model`, and gives the model before it.\n\n"
    "Calls in progress finish with that one. Both have the same inputs and outputs.";

static PyObject *swap(PyObject *object, FASTCALL_PARAMETERS)
{
    live_object *self = (live_object *)object;
    PyObject *model;
    if (!PARSE_FASTCALL(swap_doc, &model) || !check_model(model, "model") ||
        !succeeded(qrt_live_model_swap(self->handle, model_of(model))))
        return NULL;
    PyObject *previous = self->model;
    self->model = Py_NewRef(model);
    return previous;
}

static const char apply_doc[] =
    "apply($self, /, delta)\n--\n\n"
    "Swaps in the current model with the Delta applied. A refused delta changes nothing.";

static PyObject *apply(PyObject *object, FASTCALL_PARAMETERS)
{
    live_object *self = (live_object *)object;
    PyObject *delta;
    if (!PARSE_FASTCALL(apply_doc, &delta))
        return NULL;
    for (;;) {
        AUTO_OBJECT before = get_model(object, NULL);
        AUTO_OBJECT after = apply_to_model(before, delta);
        if (!after)
            return NULL;
        if (self->model != before) /* Another thread has swapped meanwhile. */
            continue;
        AUTO_OBJECT previous = swap(object, &after, 1, NULL);
        return previous ? Py_NewRef(Py_None) : NULL;
    }
}

bool add_live_model(PyObject *module)
{
    static PyMethodDef methods[] = {FASTCALL_METHOD(swap), FASTCALL_METHOD(apply), {0}};
    static PyGetSetDef properties[] = {{"model", get_model, .doc = "The current Model."}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)live_doc},
        {Py_tp_new, live_new},
        {Py_tp_dealloc, live_dealloc},
        {Py_tp_call, live_call},
        {Py_tp_methods, methods},
        {Py_tp_getset, properties},
        {0},
    };
    static PyType_Spec spec = {"qrt.LiveModel", sizeof(live_object), 0, Py_TPFLAGS_IMMUTABLETYPE,
                               slots};
    static PyTypeObject *live_type;
    return add_type(module, &spec, NULL, &live_type);
}
