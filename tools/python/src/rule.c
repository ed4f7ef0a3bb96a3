/* qrt.Rule: settings for some of the nodes of a model that is being quantized. */
#include "observer.h"
#include "quantizer.h"

typedef struct rule_object {
    PyObject_HEAD
    qrt_quantize_rule rule;
    qrt_observer_params observer;
    PyObject *name, *op; /* They hold the rule's texts. */
} rule_object;

static PyTypeObject *rule_type;

bool to_rule(PyObject *value, const qrt_quantize_rule **out)
{
    if (!Py_IS_TYPE(value, rule_type)) {
        raise_wrong_type("each of rules", "a qrt.Rule", value);
        return false;
    }
    *out = &((rule_object *)value)->rule;
    return true;
}

bool to_table_bits(PyObject *value, int32_t *out)
{
    if (!value)
        return true;
    if (PyUnicode_Check(value)) {
        *out = PyUnicode_CompareWithASCIIString(value, "keep") == 0 ? QRT_KEEP_TABLE : 0;
    } else {
        if (!to_int32(value, "table_bits", out))
            return false;
        *out = *out == 8 || *out == 4 || *out == 2 ? *out : 0;
    }
    return *out || FAIL(PyExc_ValueError, "table_bits is %R; it must be 8, 4, 2 or 'keep'", value);
}

static bool take_observer(rule_object *self, PyObject *observer)
{
    if (!observer)
        return true;
    if (!PyObject_TypeCheck(observer, observer_type)) {
        raise_wrong_type("observer", "an observer, such as qrt.MinMaxObserver()", observer);
        return false;
    }
    self->observer = *((observer_object *)observer)->params;
    self->observer.size = sizeof self->observer;
    self->rule.observer = &self->observer;
    return true;
}

static const char rule_doc[] =
    "Rule(name=None, *, op=None, precision=None, observer=None, table_bits=None, equalize=None, "
    "weight_bits=None, group_size=None)\n"
    "--\n\n"
    "Settings for the nodes whose name matches the shell pattern `name`, and whose op is `op`.\n\n"
    "precision: 'auto', 'float', 'int8' or 'dynamic'.\n"
    "observer: one whose arguments are used for the nodes' results. It is not itself fed.\n"
    "table_bits: 8, 4, 2 or 'keep', for tables or for the tables of lookups.\n"
    "equalize: 'auto', 'never' or 'always', for the inputs of layers.\n"
    "weight_bits: 8 or 4, for linear layers. The floor may raise 4, unless precision is "
    "'dynamic'.\n"
    "group_size: how many 4-bit weights share a scale and an offset; 128 by default.";

static PyObject *rule_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    static const char *const precisions[] = {NULL, "auto", "float", "int8", "dynamic"};
    static const char *const equalizings[] = {NULL, "auto", "never", "always"};
    PyObject *name, *op, *precision, *observer, *table_bits, *equalize, *weight_bits, *group_size;
    if (!PARSE_TUPLE(rule_doc, &name, &op, &precision, &observer, &table_bits, &equalize,
                     &weight_bits, &group_size))
        return NULL;
    AUTO_OBJECT object = PyType_GenericAlloc(type, 0);
    rule_object *self = (rule_object *)object;
    int precision_choice = 0, equalize_choice = 0;
    if (!self || !to_text(name, "name", &self->rule.name) || !to_text(op, "op", &self->rule.op) ||
        !to_choice(precision, "precision", precisions, COUNTOF(precisions), &precision_choice) ||
        !to_choice(equalize, "equalize", equalizings, COUNTOF(equalizings), &equalize_choice) ||
        !to_int32(weight_bits, "weight_bits", &self->rule.weight_bits) ||
        !to_int32(group_size, "group_size", &self->rule.group_size) ||
        !to_table_bits(table_bits, &self->rule.table_bits) || !take_observer(self, observer))
        return NULL;
    self->name = Py_XNewRef(name);
    self->op = Py_XNewRef(op);
    self->rule.size = sizeof self->rule;
    self->rule.precision = (qrt_precision)precision_choice;
    self->rule.equalize = (qrt_equalizing)equalize_choice;
    return Py_NewRef(object);
}

static void rule_dealloc(PyObject *self)
{
    Py_XDECREF(((rule_object *)self)->name);
    Py_XDECREF(((rule_object *)self)->op);
    free_object(self);
}

bool add_rule(PyObject *module)
{
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)rule_doc}, {Py_tp_new, rule_new}, {Py_tp_dealloc, rule_dealloc}, {0}};
    static PyType_Spec spec = {"qrt.Rule", sizeof(rule_object), 0, Py_TPFLAGS_IMMUTABLETYPE, slots};
    return add_type(module, &spec, NULL, &rule_type);
}
