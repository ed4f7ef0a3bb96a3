/* What every observer can do. */
#include "observer.h"

#include "arrays.h"
#include "tensor.h"

PyTypeObject *observer_type;

static const qrt_observer_params *params_of(PyObject *self)
{
    return ((observer_object *)self)->params;
}

PyObject *new_observer(qrt_observer *handle)
{
    qrt_observer_info info;
    PyObject *self = succeeded(qrt_observer_describe(handle, &info))
                         ? PyType_GenericAlloc(observer_kind_types[info.params->kind], 0)
                         : NULL;
    if (!self) {
        qrt_observer_release(handle);
        return NULL;
    }
    ((observer_object *)self)->handle = handle;
    ((observer_object *)self)->params = info.params;
    return self;
}

static void observer_dealloc(PyObject *self)
{
    qrt_observer_release(observer_of(self));
    free_object(self);
}

PyObject *observer_arrays(PyObject *self,
                          qrt_status (*read)(qrt_observer *, qrt_tensor **, qrt_tensor **))
{
    AUTO_TENSOR first = NULL;
    AUTO_TENSOR second = NULL;
    if (!SUCCEEDED_WITHOUT_GIL(read(observer_of(self), &first, &second)))
        return NULL;
    AUTO_OBJECT first_array = new_numpy_array(first);
    AUTO_OBJECT second_array = first_array ? new_numpy_array(second) : NULL;
    return second_array ? PyTuple_Pack(2, first_array, second_array) : NULL;
}

static const char observe_doc[] =
    "observe($self, /, x, *, device='auto')\n--\n\n"
    "Takes in a batch of floats. Infinities are counted and left out of the range. NaN raises\n"
    "ValueError and changes nothing.";

static PyObject *observe(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *x, *device;
    AUTO_TENSOR input = NULL;
    if (!PARSE_FASTCALL(observe_doc, &x, &device) || !to_tensor(x, "x", ROLE_FLOATS, &input))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_observer_observe(stream, observer_of(self), input)))
        return NULL;
    return Py_NewRef(Py_None);
}

static const char merge_doc[] =
    "merge($self, /, other)\n--\n\n"
    "Adds what `other`, made with the same arguments, has seen. That is exact and in any order,\n"
    "except that moving averages give their mean, weighted by the number of batches.";

static PyObject *merge(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *other;
    if (!PARSE_FASTCALL(merge_doc, &other))
        return NULL;
    if (!PyObject_TypeCheck(other, observer_type)) {
        raise_wrong_type("other", "an observer", other);
        return NULL;
    }
    if (!SUCCEEDED_WITHOUT_GIL(qrt_observer_merge(observer_of(self), observer_of(other))))
        return NULL;
    return Py_NewRef(Py_None);
}

static const char qparams_doc[] =
    "qparams($self, /)\n--\n\n"
    "Gives (scale, zero_point): a float and an int, or NumPy arrays if per channel.";

static PyObject *qparams(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    if (params_of(self)->kind == QRT_OBSERVER_PER_CHANNEL)
        return observer_arrays(self, qrt_observer_channel_qparams);
    qrt_qparams chosen;
    if (!SUCCEEDED_WITHOUT_GIL(qrt_observer_qparams(observer_of(self), &chosen)))
        return NULL;
    return Py_BuildValue("(fi)", chosen.scale, chosen.zero_point);
}

static const char to_bytes_doc[] =
    "to_bytes($self, /)\n--\n\nThe arguments and the whole state, for from_bytes() on any machine.";

static PyObject *to_bytes(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    AUTO_TENSOR state = NULL;
    if (!SUCCEEDED_WITHOUT_GIL(qrt_observer_save(observer_of(self), &state)))
        return NULL;
    return PyBytes_FromStringAndSize(data_of(state), (Py_ssize_t)qrt_tensor_describe(state)->count);
}

static const char from_bytes_doc[] =
    "from_bytes($type, /, state)\n--\n\n"
    "Restores an observer from what to_bytes() gave. Damaged bytes raise qrt.Error.";

static PyObject *from_bytes(PyObject *type, FASTCALL_PARAMETERS)
{
    PyObject *state;
    if (!PARSE_FASTCALL(from_bytes_doc, &state))
        return NULL;
    if (!PyObject_CheckBuffer(state)) {
        raise_wrong_type("state", "bytes", state);
        return NULL;
    }
    AUTO_OBJECT bytes = PyBytes_FromObject(state);
    qrt_observer *handle;
    if (!bytes || !succeeded(qrt_observer_restore(PyBytes_AsString(bytes),
                                                  (size_t)PyBytes_Size(bytes), &handle)))
        return NULL;
    AUTO_OBJECT restored = new_observer(handle);
    if (restored && !PyObject_TypeCheck(restored, (PyTypeObject *)type))
        return PyErr_Format(PyExc_TypeError, "the state is that of %R, not %R", Py_TYPE(restored),
                            type);
    return Py_XNewRef(restored);
}

static const char reduce_doc[] = "__reduce__($self, /)\n--\n\nPickles the state.";

static PyObject *reduce(PyObject *self, PyObject *nothing)
{
    AUTO_OBJECT restore = PyObject_GetAttrString((PyObject *)observer_type, "from_bytes");
    AUTO_OBJECT state = restore ? to_bytes(self, nothing) : NULL;
    return state ? Py_BuildValue("O(O)", restore, state) : NULL;
}

static PyObject *get_extreme(PyObject *self, void *is_max)
{
    AUTO_TENSOR least = NULL;
    AUTO_TENSOR greatest = NULL;
    if (!SUCCEEDED_WITHOUT_GIL(qrt_observer_range(observer_of(self), &least, &greatest)))
        return NULL;
    const qrt_tensor *chosen = is_max ? greatest : least;
    if (params_of(self)->kind == QRT_OBSERVER_PER_CHANNEL)
        return new_numpy_array(chosen);
    return PyFloat_FromDouble(*(const float *)data_of(chosen));
}

static bool describe(PyObject *self, qrt_observer_info *info)
{
    return SUCCEEDED_WITHOUT_GIL(qrt_observer_describe(observer_of(self), info));
}

static PyObject *get_count(PyObject *self, void *Py_UNUSED(closure))
{
    qrt_observer_info info;
    return describe(self, &info) ? PyLong_FromLongLong(info.count) : NULL;
}

static PyObject *get_infinities(PyObject *self, void *Py_UNUSED(closure))
{
    qrt_observer_info info;
    if (!describe(self, &info))
        return NULL;
    return Py_BuildValue("(LL)", (long long)info.negative_infinities,
                         (long long)info.positive_infinities);
}

static PyObject *get_code_range(PyObject *self, void *Py_UNUSED(closure))
{
    qrt_observer_info info;
    return describe(self, &info) ? Py_BuildValue("(ii)", info.lowest_code, info.highest_code)
                                 : NULL;
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure))
{
    return PyUnicode_FromString(qrt_dtype_name(params_of(self)->dtype));
}

static PyObject *observer_repr(PyObject *self)
{
    qrt_observer_info info;
    AUTO_OBJECT name = PyType_GetName(Py_TYPE(self));
    if (!name || !describe(self, &info))
        return NULL;
    return PyUnicode_FromFormat("<qrt.%U for %s codes %d to %d, %lld values seen>", name,
                                qrt_dtype_name(info.params->dtype), info.lowest_code,
                                info.highest_code, (long long)info.count);
}

bool add_observer(PyObject *module)
{
    static PyMethodDef methods[] = {
        FASTCALL_METHOD(observe),
        FASTCALL_METHOD(merge),
        NOARGS_METHOD(qparams),
        NOARGS_METHOD(to_bytes),
        METHOD("from_bytes", from_bytes, FASTCALL | METH_CLASS),
        METHOD("__reduce__", reduce, METH_NOARGS),
        {0},
    };
    static PyGetSetDef properties[] = {
        {"min", get_extreme,
         .doc = "The least finite value, or its average; inf if there is none."},
        {"max", get_extreme, .doc = "The greatest finite value, or its average; -inf if none.",
         .closure = properties},
        {"count", get_count, .doc = "How many values it has seen, infinite ones too."},
        {"infinities", get_infinities, .doc = "How many were -inf, and how many inf."},
        {"dtype", get_dtype, .doc = "The dtype of the codes."},
        {"code_range", get_code_range,
         .doc = "The lowest and highest code that the range maps to."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, "Watches batches of floats and chooses qparams. The base of the observers."},
        {Py_tp_dealloc, observer_dealloc},
        {Py_tp_repr, observer_repr},
        {Py_tp_methods, methods},
        {Py_tp_getset, properties},
        {0},
    };
    static PyType_Spec spec = {
        "qrt.Observer", sizeof(observer_object), 0,
        Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return add_type(module, &spec, NULL, &observer_type);
}
