/* The four subclasses of qrt.Observer. */
#include "observer.h"

PyTypeObject *observer_kind_types[QRT_OBSERVER_HISTOGRAM + 1];

#define CODE_SIGNATURE "dtype='uint8', reduce_range=False, *, symmetric=False, bits=None"
#define CODE_ARGUMENTS(a) &(a).dtype, &(a).reduce_range, &(a).symmetric, &(a).bits
#define CODE_HELP                                                                                  \
    "`dtype` is 'uint8', 'int8', 'uint4' or 'uint2'. `bits` uses only some of its bits, so "       \
    "'int8'\n"                                                                                     \
    "with 4 is -8 to 7, and `reduce_range` uses one fewer. `symmetric` puts zero on the middle "   \
    "code."

typedef struct code_arguments {
    PyObject *dtype, *reduce_range, *symmetric, *bits;
} code_arguments;

/* To the library a zero means the default, which here is None. */
static bool refuse_zero(PyObject *given, const char *name, bool is_zero)
{
    return !given || !is_zero ||
           FAIL(PyExc_ValueError, "%s is %R; it must be positive", name, given);
}

static PyObject *create(const code_arguments *a, qrt_observer_params *params)
{
    bool symmetric = false;
    if (!to_dtype(a->dtype, "dtype", &params->dtype) ||
        !to_bool(a->reduce_range, &params->reduce_range) || !to_bool(a->symmetric, &symmetric) ||
        !to_int32(a->bits, "bits", &params->bits) || !refuse_zero(a->bits, "bits", !params->bits))
        return NULL;
    if (symmetric && params->scheme)
        return PyErr_Format(PyExc_ValueError, "symmetric and float_zero_point exclude each other");
    if (symmetric)
        params->scheme = QRT_SCHEME_SYMMETRIC;
    qrt_observer *handle;
    return succeeded(qrt_observer_create(params, &handle)) ? new_observer(handle) : NULL;
}

static const char min_max_doc[] = "MinMaxObserver(" CODE_SIGNATURE ")\n--\n\n"
                                  "Spans the least and greatest value seen.\n\n" CODE_HELP;

static PyObject *min_max_new(PyTypeObject *Py_UNUSED(type), TUPLE_PARAMETERS)
{
    code_arguments a;
    if (!PARSE_TUPLE(min_max_doc, CODE_ARGUMENTS(a)))
        return NULL;
    return create(&a, QRT_PARAMS(qrt_observer_params, .kind = QRT_OBSERVER_MIN_MAX));
}

static const char moving_average_doc[] =
    "MovingAverageObserver(averaging_constant=0.01, " CODE_SIGNATURE ")\n--\n\n"
    "Spans moving averages of each batch's least and greatest value.\n\n" CODE_HELP;

static PyObject *moving_average_new(PyTypeObject *Py_UNUSED(type), TUPLE_PARAMETERS)
{
    code_arguments a;
    PyObject *constant;
    qrt_observer_params *params =
        QRT_PARAMS(qrt_observer_params, .kind = QRT_OBSERVER_MOVING_AVERAGE);
    if (!PARSE_TUPLE(moving_average_doc, &constant, CODE_ARGUMENTS(a)) ||
        !to_float(constant, "averaging_constant", &params->averaging_constant) ||
        !refuse_zero(constant, "averaging_constant", params->averaging_constant == 0))
        return NULL;
    return create(&a, params);
}

static const char per_channel_doc[] =
    "PerChannelMinMaxObserver(axis=0, " CODE_SIGNATURE ", float_zero_point=False)\n--\n\n"
    "Spans the least and greatest value of each position along `axis`. With `float_zero_point`\n"
    "the range need not include zero, as in a table's rows.\n\n" CODE_HELP;

static PyObject *per_channel_new(PyTypeObject *Py_UNUSED(type), TUPLE_PARAMETERS)
{
    code_arguments a;
    PyObject *axis, *float_zero_point;
    bool is_float = false;
    qrt_observer_params *params = QRT_PARAMS(qrt_observer_params, .kind = QRT_OBSERVER_PER_CHANNEL);
    if (!PARSE_TUPLE(per_channel_doc, &axis, CODE_ARGUMENTS(a), &float_zero_point) ||
        !to_int32(axis, "axis", &params->axis) || !to_bool(float_zero_point, &is_float))
        return NULL;
    params->scheme = is_float ? QRT_SCHEME_FLOAT_ZERO_POINT : QRT_SCHEME_AFFINE;
    return create(&a, params);
}

static const char histogram_observer_doc[] =
    "HistogramObserver(bins=2048, " CODE_SIGNATURE ", percentile=None)\n--\n\n"
    "Chooses the range with the least squared error. With a `percentile`, such as 99.99, it\n"
    "instead clips the rest of the values at each end.\n\n" CODE_HELP;

static PyObject *histogram_new(PyTypeObject *Py_UNUSED(type), TUPLE_PARAMETERS)
{
    code_arguments a;
    PyObject *bins, *percentile;
    qrt_observer_params *params = QRT_PARAMS(qrt_observer_params, .kind = QRT_OBSERVER_HISTOGRAM);
    if (!PARSE_TUPLE(histogram_observer_doc, &bins, CODE_ARGUMENTS(a), &percentile) ||
        !to_int32(bins, "bins", &params->bins) || !refuse_zero(bins, "bins", !params->bins) ||
        !to_double(percentile, "percentile", &params->percentile) ||
        !refuse_zero(percentile, "percentile", params->percentile == 0))
        return NULL;
    return create(&a, params);
}

static const char histogram_doc[] =
    "histogram($self, /)\n--\n\n"
    "Gives (counts, edges): counts[i] finite values lay in [edges[i], edges[i + 1]).";

static PyObject *histogram(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return observer_arrays(self, qrt_observer_histogram);
}

static bool add_kind(PyObject *module, qrt_observer_kind kind, const char *name, const char *doc,
                     newfunc construct)
{
    static PyMethodDef no_methods[] = {{0}}, histogram_methods[] = {NOARGS_METHOD(histogram), {0}};
    PyType_Slot slots[] = {
        {Py_tp_doc, (void *)doc},
        {Py_tp_new, construct},
        {Py_tp_methods, kind == QRT_OBSERVER_HISTOGRAM ? histogram_methods : no_methods},
        {0},
    };
    PyType_Spec spec = {name, sizeof(observer_object), 0, Py_TPFLAGS_IMMUTABLETYPE, slots};
    return add_type(module, &spec, observer_type, &observer_kind_types[kind]);
}

bool add_observer_kinds(PyObject *module)
{
    return add_kind(module, QRT_OBSERVER_MIN_MAX, "qrt.MinMaxObserver", min_max_doc, min_max_new) &&
           add_kind(module, QRT_OBSERVER_MOVING_AVERAGE, "qrt.MovingAverageObserver",
                    moving_average_doc, moving_average_new) &&
           add_kind(module, QRT_OBSERVER_PER_CHANNEL, "qrt.PerChannelMinMaxObserver",
                    per_channel_doc, per_channel_new) &&
           add_kind(module, QRT_OBSERVER_HISTOGRAM, "qrt.HistogramObserver", histogram_observer_doc,
                    histogram_new);
}
