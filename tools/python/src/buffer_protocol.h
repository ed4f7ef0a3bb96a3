/* The buffer protocol, in both directions. */
#ifndef QRT_PYTHON_BUFFER_PROTOCOL_H
#define QRT_PYTHON_BUFFER_PROTOCOL_H

#include "binding.h"

/* Leaves `*out` NULL, and succeeds, if the buffer is refused or a tensor cannot describe it. */
bool view_buffer(PyObject *value, const char *name, qrt_tensor **out);

/* The buffer slots of qrt.Tensor. One that is on a device lends a copy. */
int lend_buffer(PyObject *self, Py_buffer *view, int flags);
void end_buffer_loan(PyObject *self, Py_buffer *view);

#endif
