/* Lends tensors to NumPy through its array interface, which needs none of its headers. */
#include "arrays.h"
#include "exchange.h"

enum { NOT_SWAPPED = 0x200, WRITEABLE = 0x400, HAS_DESCR = 0x800 };

typedef struct array_interface {
    int two;
    int rank;
    char kind;
    int element_bytes;
    int flags;
    intptr_t *shape, *strides;
    void *data;
    PyObject *descr;
} array_interface;

typedef struct array_loan {
    array_interface interface;
    intptr_t shape[QRT_MAX_RANK], strides[QRT_MAX_RANK];
    qrt_tensor *tensor;
} array_loan;

PyObject *numpy_dtype(qrt_dtype dtype)
{
    static PyObject *known[QRT_BOOL + 1];
    if (!known[dtype])
        known[dtype] = CALL_INTEROP("dtype_object", "(s)", qrt_dtype_name(dtype));
    return known[dtype];
}

static void end_loan(array_loan *loan)
{
    qrt_tensor_release(loan->tensor);
    PyMem_Free(loan);
}

static void destroy_capsule(PyObject *capsule)
{
    end_loan(PyCapsule_GetPointer(capsule, NULL));
}

PyObject *export_array_struct(const qrt_tensor *tensor)
{
    AUTO_TENSOR lent = qrt_tensor_retain(tensor);
    const qrt_tensor_info *info = qrt_tensor_describe(lent);
    if (info->dtype == QRT_BFLOAT16 || !lies_on_host(info))
        return PyErr_Format(PyExc_AttributeError, "NumPy cannot view %s on %s",
                            qrt_dtype_name(info->dtype), info->device);
    PyObject *descr = numpy_dtype(info->dtype);
    if (!descr)
        return NULL;
    array_loan *loan = PyMem_Malloc(sizeof *loan);
    if (!loan)
        return PyErr_NoMemory();

    const int element_bytes = qrt_dtype_bits(info->dtype) / 8;
    for (int i = 0; i < info->rank; i++) {
        loan->shape[i] = info->shape[i];
        loan->strides[i] = info->strides[i] * element_bytes;
    }
    loan->tensor = qrt_tensor_retain(lent);
    loan->interface = (array_interface){
        .two = 2,
        .rank = info->rank,
        .kind = qrt_dtype_name(info->dtype)[0], /* NumPy's kinds are 'f', 'u', 'i' and 'b'. */
        .element_bytes = element_bytes,
        .flags = NOT_SWAPPED | HAS_DESCR | (info->read_only ? 0 : WRITEABLE),
        .shape = loan->shape,
        .strides = loan->strides,
        .data = info->data,
        .descr = descr,
    };
    PyObject *capsule = PyCapsule_New(loan, NULL, destroy_capsule);
    if (!capsule)
        end_loan(loan);
    return capsule;
}
