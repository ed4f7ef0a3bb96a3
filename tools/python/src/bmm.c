/* qrt.bmm. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

static const char bmm_doc[] =
    "bmm(a, b, *, out=None, device='auto')\n--\n\n"
    "Multiplies [B, M, K] by [B, K, N] in float32, with the same bits on every device.\n\n"
    "Transposed views are read in place. Other float dtypes are first cast to float32.";

static PyObject *bmm(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *a, *b, *out, *device;
    AUTO_TENSOR left = NULL;
    AUTO_TENSOR right = NULL;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(bmm_doc, &a, &b, &out, &device) || !to_float32_tensor(a, "a", &left) ||
        !to_float32_tensor(b, "b", &right) || !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_bmm(stream, left, right, &output)))
        return NULL;
    return result_of(out, output);
}

bool add_bmm(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(bmm), {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
