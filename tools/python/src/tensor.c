/* qrt.Tensor. */
#include "tensor.h"

#include "arguments.h"
#include "arrays.h"
#include "dlpack_abi.h"
#include "exchange.h"

PyTypeObject *tensor_type;

static const char tensor_doc[] =
    "Tensor(data)\n--\n\n"
    "An array on one device: what ops return. Tensor(data) views an array without a copy.\n\n"
    "np.asarray() and from_dlpack() share the memory of a tensor on the host, and fetch a copy\n"
    "of one on another device. Indexing, iterating and comparing go through np.asarray().";

static PyObject *tensor_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    PyObject *data;
    AUTO_TENSOR given = NULL;
    AUTO_TENSOR plain = NULL;
    if (!PARSE_TUPLE(tensor_doc, &data) || !to_tensor(data, "data", ROLE_ANY, &given) ||
        !succeeded(qrt_tensor_with_qparams(given, NULL, &plain)))
        return NULL;
    return new_tensor_of_type(type, plain);
}

static void tensor_dealloc(PyObject *self)
{
    qrt_tensor_release(handle_of(self));
    free_object(self);
}

PyObject *new_shape(int rank, const int64_t *lengths)
{
    AUTO_OBJECT shape = PyTuple_New(rank);
    for (int i = 0; shape && i < rank; i++) {
        PyObject *length = PyLong_FromLongLong(lengths[i]);
        if (!length || PyTuple_SetItem(shape, i, length) < 0)
            return NULL;
    }
    return Py_XNewRef(shape);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure))
{
    const qrt_tensor_info info = *info_of(self);
    return new_shape(info.rank, info.shape);
}

static PyObject *get_ndim(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromLong(info_of(self)->rank);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_XNewRef(numpy_dtype(info_of(self)->dtype));
}

static PyObject *get_array_struct(PyObject *self, void *Py_UNUSED(closure))
{
    return export_array_struct(handle_of(self));
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure))
{
    return PyUnicode_FromString(info_of(self)->device);
}

static Py_ssize_t tensor_length(PyObject *self)
{
    if (info_of(self)->rank > 0)
        return info_of(self)->shape[0];
    PyErr_SetString(PyExc_TypeError, "len() of a tensor of rank 0");
    return -1;
}

static PyObject *tensor_repr(PyObject *self)
{
    AUTO_OBJECT shape = get_shape(self, NULL);
    if (!shape)
        return NULL;
    return PyUnicode_FromFormat("qrt.Tensor(shape=%R, dtype='%s', device='%s')", shape,
                                qrt_dtype_name(info_of(self)->dtype), info_of(self)->device);
}

static const char numpy_doc[] =
    "numpy($self, /)\n--\n\n"
    "The same as np.asarray(self). NumPy has no bfloat16, which comes as a float32 copy.";

static PyObject *numpy(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return CALL_INTEROP("to_numpy", "(O)", self);
}

static const char tolist_doc[] = "tolist($self, /)\n--\n\nThe elements as nested lists.";

static PyObject *tolist(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    AUTO_OBJECT array = numpy(self, NULL);
    return array ? PyObject_CallMethod(array, "tolist", NULL) : NULL;
}

static PyObject *tensor_subscript(PyObject *self, PyObject *key)
{
    AUTO_OBJECT array = numpy(self, NULL);
    return array ? PyObject_GetItem(array, key) : NULL;
}

static PyObject *tensor_iter(PyObject *self)
{
    AUTO_OBJECT array = numpy(self, NULL);
    return array ? PyObject_GetIter(array) : NULL;
}

static int tensor_truth(PyObject *self)
{
    AUTO_OBJECT array = numpy(self, NULL);
    return array ? PyObject_IsTrue(array) : -1;
}

static PyObject *tensor_compare(PyObject *self, PyObject *other, int comparison)
{
    AUTO_OBJECT array = numpy(self, NULL);
    return array ? PyObject_RichCompare(array, other, comparison) : NULL;
}

static const char to_doc[] = "to($self, /, device)\n--\n\n"
                             "A copy on the device: 'cpu' or 'opencl:N'.";

static PyObject *to(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *device;
    const char *name = NULL;
    if (!PARSE_FASTCALL(to_doc, &device) || !to_text(device, "device", &name))
        return NULL;
    AUTO_TENSOR source = qrt_tensor_retain(handle_of(self));
    AUTO_TENSOR copy = NULL;
    qrt_stream *stream = stream_on("cpu");
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_tensor_to(stream, source, name, &copy)))
        return NULL;
    return new_tensor(copy);
}

static const char array_doc[] = "__array__($self, /, dtype=None, copy=None)\n--\n\n"
                                "NumPy's way in, for a tensor that it cannot view.";

static PyObject *array(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *dtype, *copy;
    if (!PARSE_FASTCALL(array_doc, &dtype, &copy))
        return NULL;
    return CALL_INTEROP("to_numpy", "OOO", self, dtype ? dtype : Py_None, copy ? copy : Py_None);
}

static const char dlpack_device_doc[] = "__dlpack_device__($self, /)\n--\n\n"
                                        "Always the host, because that is what __dlpack__() lends.";

static PyObject *dlpack_device(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing))
{
    return Py_BuildValue("ii", kDLCPU, 0);
}

static bool to_pair(PyObject *value, const char *name, int pair[2])
{
    if (value && !PyTuple_Check(value)) {
        raise_wrong_type(name, "a tuple", value);
        return false;
    }
    return !value || PyArg_ParseTuple(value, "ii", &pair[0], &pair[1]);
}

static const char dlpack_doc[] =
    "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, copy=None)\n--\n\n"
    "A DLPack capsule of host memory: the tensor's own where possible, or else a copy.";

static PyObject *dlpack(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *stream, *max_version, *dl_device, *copy;
    int version[2] = {0, 0}, device[2] = {kDLCPU, 0};
    bool must_copy = false;
    if (!PARSE_FASTCALL(dlpack_doc, &stream, &max_version, &dl_device, &copy) ||
        !to_pair(max_version, "max_version", version) || !to_pair(dl_device, "dl_device", device) ||
        !to_bool(copy, &must_copy))
        return NULL;
    if (stream)
        return PyErr_Format(PyExc_ValueError, "stream is %R; host memory takes None", stream);
    if (device[0] != kDLCPU)
        return PyErr_Format(PyExc_BufferError, "dl_device is %R; qrt exports only to the host",
                            dl_device);
    copy_policy policy = must_copy ? COPY_ALWAYS : COPY_NEVER;
    return export_dlpack(handle_of(self), version[0] >= ABI_MAJOR, copy ? policy : COPY_IF_NEEDED);
}

static const char reduce_doc[] = "__reduce__($self, /)\n--\n\nPickles the tensor to the host.";

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return CALL_INTEROP("reduce_tensor", "(O)", self);
}

bool add_tensor(PyObject *module)
{
    static PyMethodDef methods[] = {
        NOARGS_METHOD(numpy),
        NOARGS_METHOD(tolist),
        FASTCALL_METHOD(to),
        METHOD("__array__", array, FASTCALL),
        METHOD("__dlpack__", dlpack, FASTCALL),
        METHOD("__dlpack_device__", dlpack_device, METH_NOARGS),
        METHOD("__reduce__", reduce, METH_NOARGS),
        {0},
    };
    static PyGetSetDef properties[] = {
        {"shape", get_shape, .doc = "The length of each axis."},
        {"ndim", get_ndim, .doc = "The number of axes."},
        {"dtype", get_dtype, .doc = "A NumPy dtype, or the string 'bfloat16'."},
        {"device", get_device, .doc = "'cpu' for host memory, or 'opencl:N'."},
        {"__array_struct__", get_array_struct, .doc = "NumPy's way to view a host tensor."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)tensor_doc},
        {Py_tp_new, tensor_new},
        {Py_tp_dealloc, tensor_dealloc},
        {Py_tp_repr, tensor_repr},
        {Py_tp_iter, tensor_iter},
        {Py_tp_richcompare, tensor_compare},
        {Py_tp_methods, methods},
        {Py_tp_getset, properties},
        {Py_nb_bool, tensor_truth},
        {Py_mp_length, tensor_length},
        {Py_mp_subscript, tensor_subscript},
        {0},
    };
    static PyType_Spec spec = {"qrt.Tensor", sizeof(tensor_object), 0,
                               Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE, slots};
    return add_type(module, &spec, NULL, &tensor_type);
}
