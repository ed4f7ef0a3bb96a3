/* qrt.Observer, the base of the four observers. */
#ifndef QRT_PYTHON_OBSERVER_H
#define QRT_PYTHON_OBSERVER_H

#include "arguments.h"

typedef struct observer_object {
    PyObject_HEAD
    qrt_observer *handle;
    const qrt_observer_params *params; /* The handle's. */
} observer_object;

extern PyTypeObject *observer_type;
/* The subclasses, by qrt_observer_kind. */
extern PyTypeObject *observer_kind_types[QRT_OBSERVER_HISTOGRAM + 1];

static inline qrt_observer *observer_of(PyObject *observer)
{
    return ((observer_object *)observer)->handle;
}

/* An object of the class for the handle's kind. Takes over the reference, also on failure. */
PyObject *new_observer(qrt_observer *handle);

/* Calls a function that gives two host vectors, and makes a tuple of NumPy arrays of them. */
PyObject *observer_arrays(PyObject *self,
                          qrt_status (*read)(qrt_observer *, qrt_tensor **, qrt_tensor **));

#endif
