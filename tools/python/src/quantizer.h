/* qrt.Rule, and the methods that quantization gives a qrt.Model. */
#ifndef QRT_PYTHON_QUANTIZER_H
#define QRT_PYTHON_QUANTIZER_H

#include "arguments.h"

/* Borrows the rule, which lives as long as `value`. */
bool to_rule(PyObject *value, const qrt_quantize_rule **out);

/* Takes 8, 4, 2 or "keep". */
bool to_table_bits(PyObject *value, int32_t *out);

PyObject *report(PyObject *self, PyObject *nothing);
PyObject *reference(PyObject *self, PyObject *nothing);
extern const char report_doc[], reference_doc[];

#endif
