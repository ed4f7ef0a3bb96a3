/* Tensors that view what DLPack producers lend. */
#include "dlpack_abi.h"
#include "exchange.h"

static bool is_on_host(const DLTensor *tensor)
{
    DLDeviceType type = tensor->device.device_type;
    return type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost;
}

static qrt_dtype dtype_of(DLDataType type)
{
    for (qrt_dtype dtype = QRT_FLOAT32; type.bits && dtype < COUNTOF(dlpack_dtypes); dtype++)
        if (dlpack_dtypes[dtype].code == type.code && dlpack_dtypes[dtype].bits == type.bits &&
            type.lanes == 1)
            return dtype;
    return QRT_DTYPE_DEFAULT;
}

static bool wrap(const DLTensor *tensor, const char *name, bool read_only, void (*release)(void *),
                 void *user, qrt_tensor **out)
{
    qrt_dtype dtype = dtype_of(tensor->dtype);
    if (!is_on_host(tensor))
        return FAIL(PyExc_TypeError, "%s is on DLPack device type %d; qrt takes host memory", name,
                    (int)tensor->device.device_type);
    if (dtype == QRT_DTYPE_DEFAULT)
        return FAIL(PyExc_TypeError, "%s has a dtype that qrt lacks: DLPack code %d, %d bits", name,
                    tensor->dtype.code, tensor->dtype.bits);
    if (tensor->ndim > QRT_MAX_RANK)
        return FAIL(PyExc_ValueError, "%s has rank %d; the most is %d", name, tensor->ndim,
                    QRT_MAX_RANK);
    return succeeded(
        qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = tensor->ndim,
                                   .shape = tensor->shape, .strides = tensor->strides,
                                   .read_only = read_only, .release = release, .user = user),
                        tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL, out));
}

static void release_legacy(void *user)
{
    DLManagedTensor *managed = user;
    if (managed->deleter)
        managed->deleter(managed);
}

static void release_versioned(void *user)
{
    versioned_tensor *managed = user;
    if (managed->deleter)
        managed->deleter(managed);
}

static bool wrap_versioned(versioned_tensor *managed, const char *name, qrt_tensor **out)
{
    if (managed->major != ABI_MAJOR)
        return FAIL(PyExc_TypeError, "%s uses DLPack %u; qrt reads up to version %d", name,
                    managed->major, ABI_MAJOR);
    return wrap(&managed->tensor, name, managed->flags & FLAG_READ_ONLY, release_versioned, managed,
                out);
}

bool view_dlpack_capsule(PyObject *capsule, const char *name, qrt_tensor **out)
{
    if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE))
        return wrap_versioned(PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE), name, out) &&
               PyCapsule_SetName(capsule, USED_CAPSULE(VERSIONED_CAPSULE)) == 0;
    if (!PyCapsule_IsValid(capsule, LEGACY_CAPSULE))
        return FAIL(PyExc_TypeError, "%s is not a DLPack capsule, or was consumed already", name);
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
    return wrap(&managed->dl_tensor, name, false, release_legacy, managed, out) &&
           PyCapsule_SetName(capsule, USED_CAPSULE(LEGACY_CAPSULE)) == 0;
}

/* Looks up an attribute that may be missing, and never raises. */
static PyObject *find_attribute(PyObject *object, PyObject **interned, const char *name)
{
    if (!*interned)
        *interned = PyUnicode_InternFromString(name);
    PyObject *attribute = *interned ? PyObject_GetAttr(object, *interned) : NULL;
    if (!attribute)
        PyErr_Clear();
    return attribute;
}

static const exchange_api *exchange_api_of(PyObject *value)
{
    static PyObject *name;
    AUTO_OBJECT capsule =
        find_attribute((PyObject *)Py_TYPE(value), &name, "__dlpack_c_exchange_api__");
    const exchange_api *api = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    while (api && api->major != ABI_MAJOR)
        api = api->older;
    return api;
}

/* PyTorch can negate a float view with a flag, which DLPack drops: z.conj().imag is one. */
static bool may_be_negated(PyObject *value, const DLTensor *tensor)
{
    static PyObject *name;
    if (tensor->dtype.code != kDLFloat)
        return false;
    AUTO_OBJECT method = find_attribute((PyObject *)Py_TYPE(value), &name, "is_neg");
    AUTO_OBJECT answer = method ? PyObject_CallFunctionObjArgs(method, value, NULL) : NULL;
    return method && answer != Py_False;
}

bool view_dlpack_exchange(PyObject *value, const char *name, qrt_tensor **out)
{
    const exchange_api *api = exchange_api_of(value);
    versioned_tensor *managed = NULL;
    bool exported = api && api->export_tensor(value, &managed) == 0;
    if (exported && !may_be_negated(value, &managed->tensor) && wrap_versioned(managed, name, out))
        return true;
    /* The slow path knows more about the value, and so words a better error. */
    PyErr_Clear();
    if (exported)
        release_versioned(managed);
    return true;
}
