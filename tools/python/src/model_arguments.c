/* A model's nested arguments as a flat list of tensors, and its outputs the other way.
 *
 * qrt._structure makes the templates, and has checked their depth and their port numbers. */
#include "arrays.h"
#include "model.h"
#include "tensor.h"

bool reserve_tensors(tensor_list *list, size_t count)
{
    list->items = count <= COUNTOF(list->few)
                      ? list->few
                      : (qrt_tensor **)PyMem_Calloc(count, sizeof(qrt_tensor *));
    if (!list->items)
        return PyErr_NoMemory() != NULL;
    list->count = count;
    return true;
}

void drop_tensor_list(tensor_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        qrt_tensor_release(list->items[i]);
    if (list->items != list->few)
        PyMem_Free((void *)list->items);
}

static bool view_input(const model_object *model, size_t port, PyObject *value, tensor_list *out)
{
    const qrt_port_info *input = &model->ports->inputs[port];
    const qrt_dtype dtype =
        qrt_graph_node(qrt_model_graph(model->handle), input->value)->form->dtype;
    const bool any_width = qrt_model_takes_any_width(model->handle, port);
    if (model->has_keys && (any_width || dtype == QRT_INT64))
        return to_keys(value, input->name, any_width, &out->items[port]);
    if (any_width)
        return to_indices(value, input->name, &out->items[port]);
    if (dtype == QRT_FLOAT16 || dtype == QRT_BFLOAT16)
        return to_tensor(value, input->name, ROLE_ANY, &out->items[port]);
    return to_dtype_exactly(value, input->name, dtype, &out->items[port]);
}

/* Does what is rare in Python: it raises, or gives the value as a plain tuple or dict. */
static PyObject *conform(PyObject *template, PyObject *value, PyObject *parameter)
{
    return CALL_MODULE("qrt._structure", "conform", "OOO", template, value, parameter);
}

// NOLINTBEGIN(misc-no-recursion): templates are shallow.
static bool flatten(const model_object *model, PyObject *template, PyObject *value,
                    PyObject *parameter, tensor_list *out);

/* Whether an argument, or a part of one, may be left out because it holds no tensor. */
static bool is_constant(PyObject *template)
{
    if (template == Py_None || PyLong_CheckExact(template))
        return template == Py_None;
    if (PyTuple_CheckExact(template)) {
        for (Py_ssize_t i = 0; i < Py_SIZE(template); i++)
            if (!is_constant(PyTuple_GetItem(template, i)))
                return false;
        return true;
    }
    if (!PyDict_CheckExact(template))
        return PyObject_HasAttrString(template, "value"); /* A Fixed has one, and an Object none. */
    PyObject *part;
    for (Py_ssize_t at = 0; PyDict_Next(template, &at, NULL, &part);)
        if (!is_constant(part))
            return false;
    return true;
}

static bool flatten_sequence(const model_object *model, PyObject *template, PyObject *value,
                             PyObject *parameter, tensor_list *out)
{
    const Py_ssize_t count = Py_SIZE(template);
    const bool fits =
        (PyList_CheckExact(value) || PyTuple_CheckExact(value)) && Py_SIZE(value) == count;
    /* A tuple, as another thread could change a list meanwhile. */
    AUTO_OBJECT items = fits ? PySequence_Tuple(value) : conform(template, value, parameter);
    for (Py_ssize_t i = 0; items && i < count; i++) {
        PyObject *item = PyTuple_GetItem(items, i);
        if (!item || !flatten(model, PyTuple_GetItem(template, i), item, parameter, out))
            return false;
    }
    return items != NULL;
}

static bool flatten_dict(const model_object *model, PyObject *template, PyObject *value,
                         PyObject *parameter, tensor_list *out)
{
    AUTO_OBJECT items =
        PyDict_CheckExact(value) ? Py_NewRef(value) : conform(template, value, parameter);
    PyObject *key, *part;
    for (Py_ssize_t at = 0; items && PyDict_Next(template, &at, &key, &part);) {
        AUTO_OBJECT item = Py_XNewRef(PyDict_GetItem(items, key));
        if (!item && !is_constant(part))
            return FAIL(PyExc_ValueError, "%U lacks the key %R", parameter, key);
        if (item && !flatten(model, part, item, parameter, out))
            return false;
    }
    return items != NULL;
}

static bool flatten(const model_object *model, PyObject *template, PyObject *value,
                    PyObject *parameter, tensor_list *out)
{
    if (PyLong_CheckExact(template))
        return view_input(model, PyLong_AsSize_t(template), value, out);
    if (PyTuple_CheckExact(template))
        return flatten_sequence(model, template, value, parameter, out);
    if (PyDict_CheckExact(template))
        return flatten_dict(model, template, value, parameter, out);
    if (template == Py_None && value == Py_None)
        return true;
    AUTO_OBJECT items = conform(template, value, parameter);
    AUTO_OBJECT parts = items ? PyObject_GetAttrString(template, "parts") : NULL;
    return parts && flatten(model, parts, items, parameter, out);
}

static PyObject *nest(PyObject *template, const tensor_list *outputs)
{
    if (PyLong_CheckExact(template))
        return new_tensor(outputs->items[PyLong_AsSize_t(template)]);
    if (PyDict_CheckExact(template)) {
        AUTO_OBJECT dict = PyDict_New();
        PyObject *key, *part;
        for (Py_ssize_t at = 0; dict && PyDict_Next(template, &at, &key, &part);) {
            AUTO_OBJECT item = nest(part, outputs);
            if (!item || PyDict_SetItem(dict, key, item) < 0)
                return NULL;
        }
        return Py_XNewRef(dict);
    }
    if (template == Py_None)
        return Py_NewRef(Py_None);
    if (!PyTuple_CheckExact(template) && !PyList_CheckExact(template)) {
        AUTO_OBJECT parts = PyObject_GetAttrString(template, "parts");
        AUTO_OBJECT items = parts ? nest(parts, outputs) : NULL;
        return items ? PyObject_CallMethod(template, "fill", "(O)", items) : NULL;
    }
    AUTO_OBJECT list = PyList_New(0);
    for (Py_ssize_t i = 0; list && i < Py_SIZE(template); i++) {
        AUTO_OBJECT part = PySequence_GetItem(template, i);
        AUTO_OBJECT item = part ? nest(part, outputs) : NULL;
        if (!item || PyList_Append(list, item) < 0)
            return NULL;
    }
    return list && PyTuple_CheckExact(template) ? PyList_AsTuple(list) : Py_XNewRef(list);
}
// NOLINTEND(misc-no-recursion)

PyObject *nest_outputs(PyObject *model, const tensor_list *outputs)
{
    return nest(((model_object *)model)->result, outputs);
}

static bool is_option(PyObject *keyword, const char *const *options)
{
    for (; options && *options && PyUnicode_Check(keyword); options++)
        if (PyUnicode_CompareWithASCIIString(keyword, *options) == 0)
            return true;
    return false;
}

static bool check_keywords(const model_object *model, TUPLE_PARAMETERS, const char *const *options)
{
    PyObject *keyword;
    for (Py_ssize_t at = 0; kwargs && PyDict_Next(kwargs, &at, &keyword, NULL);) {
        if (is_option(keyword, options))
            continue;
        const Py_ssize_t position = PySequence_Index(model->names, keyword);
        PyErr_Clear();
        if (position < 0)
            return FAIL(PyExc_TypeError, "the model has no input %R; it takes %R", keyword,
                        model->names);
        if (position < Py_SIZE(args))
            return FAIL(PyExc_TypeError, "the model got two values for its input %R", keyword);
    }
    return true;
}

bool flatten_arguments(PyObject *model, TUPLE_PARAMETERS, const char *const *options,
                       tensor_list *out)
{
    const model_object *self = (model_object *)model;
    if (Py_SIZE(args) > Py_SIZE(self->names))
        return FAIL(PyExc_TypeError, "the model got %zd inputs; it takes %R", Py_SIZE(args),
                    self->names);
    if (!check_keywords(self, args, kwargs, options) ||
        !reserve_tensors(out, self->ports->input_count))
        return false;
    for (Py_ssize_t i = 0; i < Py_SIZE(self->names); i++) {
        PyObject *name = PyTuple_GetItem(self->names, i);
        PyObject *template = PyTuple_GetItem(self->templates, i);
        AUTO_OBJECT value = i < Py_SIZE(args) ? Py_NewRef(PyTuple_GetItem(args, i))
                            : kwargs && !is_option(name, options)
                                ? Py_XNewRef(PyDict_GetItem(kwargs, name))
                                : NULL;
        if (!value && !is_constant(template))
            return FAIL(PyExc_TypeError, "the input %R is missing; the model takes %R", name,
                        self->names);
        if (value && !flatten(self, template, value, name, out))
            return false;
    }
    return true;
}

bool flatten_batch(PyObject *model, PyObject *batch, tensor_list *out)
{
    const model_object *self = (model_object *)model;
    AUTO_OBJECT call =
        CALL_MODULE("qrt._structure", "call_of", "OOO", self->names, self->templates, batch);
    return call &&
           flatten_arguments(model, PyTuple_GetItem(call, 0), PyTuple_GetItem(call, 1), NULL, out);
}
