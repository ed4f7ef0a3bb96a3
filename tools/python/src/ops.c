/* The function of each op whose schema has a docstring:
 *
 *     name(inputs..., attributes..., [scale=None, zero_point=None,] *, out=None, device='auto') */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

#include <math.h>
#include <string.h>

typedef struct function {
    qrt_op_schema schema; /* Without the attributes that are for graphs alone. */
    bool with_values;
    signature parameters;
    PyMethodDef method;
} function;

static const char *python_name(const qrt_attribute *attribute)
{
    return attribute->python_name ? attribute->python_name : attribute->name;
}

static bool to_list(PyObject *value, const char *name, int32_t *items, size_t *count)
{
    int64_t wide[QRT_MAX_RANK];
    if (!to_int64_list(value, name, QRT_MAX_RANK, wide, count))
        return false;
    if (!*count)
        return FAIL(PyExc_ValueError, "%s is empty; name at least one, or pass None for all", name);
    for (size_t i = 0; i < *count; i++)
        if ((items[i] = (int32_t)wide[i]) != wide[i])
            return FAIL(PyExc_ValueError, "%s is %R, which does not fit in int32", name, value);
    return true;
}

/* A list goes into `room`. */
static bool to_attribute(PyObject *value, const qrt_attribute *attribute,
                         int32_t room[QRT_MAX_RANK], qrt_attribute_value *out)
{
    const char *name = python_name(attribute);
    const int32_t least = attribute->is_positive ? 1 : INT32_MIN;
    *out = (qrt_attribute_value){.name = attribute->name};
    room[0] = room[1] = 0;
    bool truth = false, converted;
    switch (attribute->type) {
    case QRT_ATTRIBUTE_BOOL:
        converted = to_bool(value, &truth);
        out->number = truth != attribute->is_negated;
        return converted;
    case QRT_ATTRIBUTE_INTEGER:
        converted = to_size(value, name, least, room);
        out->number = room[0];
        return converted;
    case QRT_ATTRIBUTE_PAIR:
        out->list = room;
        out->count = 2;
        return to_sizes(value, name, least, room);
    case QRT_ATTRIBUTE_LIST:
        out->list = room;
        return to_list(value, name, room, &out->count);
    case QRT_ATTRIBUTE_FLOAT:
        return to_double(value, name, &out->number);
    default:
        return to_text(value, name, &out->text);
    }
}

typedef struct call {
    qrt_op_params params;
    qrt_tensor *inputs[MAX_PARAMETERS];
    qrt_attribute_value attributes[QRT_MAX_ATTRIBUTES];
    int32_t lists[QRT_MAX_ATTRIBUTES][QRT_MAX_RANK];
} call;

static void drop_call(call *c)
{
    for (size_t i = 0; i < c->params.input_count; i++)
        drop_tensor(&c->inputs[i]);
}

/* A list keeps the dtype that NumPy gives it, and only 16-bit floats are cast. */
static bool to_exact_values(PyObject *value, const char *name, qrt_tensor **out)
{
    return to_tensor(value, name, ROLE_ANY, out) &&
           (!value || qrt_tensor_describe(*out)->dtype == QRT_FLOAT64 || narrow_floats(out));
}

/* What is not an array takes the dtype of the other operand. If neither is one, they take
 * float64 unless both hold integers. */
static bool to_exact_operands(const char *const *names, PyObject *const *given, qrt_tensor **inputs)
{
    if (!is_array(given[0]) && !is_array(given[1])) {
        if (!to_exact_values(given[0], names[0], &inputs[0]) ||
            !to_exact_values(given[1], names[1], &inputs[1]))
            return false;
        if (qrt_tensor_describe(inputs[0])->dtype == qrt_tensor_describe(inputs[1])->dtype)
            return true;
        for (int i = 0; i < 2; i++) {
            qrt_tensor_release(inputs[i]);
            inputs[i] = NULL;
        }
        return to_dtype_exactly(given[0], names[0], QRT_FLOAT64, &inputs[0]) &&
               to_dtype_exactly(given[1], names[1], QRT_FLOAT64, &inputs[1]);
    }
    const int lead = is_array(given[1]), other = !lead;
    return to_exact_values(given[lead], names[lead], &inputs[lead]) &&
           (is_array(given[other])
                ? to_exact_values(given[other], names[other], &inputs[other])
                : to_dtype_exactly(given[other], names[other],
                                   qrt_tensor_describe(inputs[lead])->dtype, &inputs[other]));
}

static bool to_inputs(const qrt_op_schema *schema, PyObject *const *given, qrt_tensor **inputs)
{
    if (schema->required_inputs == 2 && schema->input_count == 2 && !schema->index_inputs)
        return schema->keeps_float64 ? to_exact_operands(schema->inputs, given, inputs)
                                     : to_operands(schema->name, given[0], given[1], schema->inputs,
                                                   &inputs[0], &inputs[1]);
    for (size_t i = 0; i < schema->input_count; i++) {
        bool (*const convert)(PyObject *, const char *, qrt_tensor **) =
            schema->index_inputs >> i & 1                                    ? to_positions
            : schema->keeps_float64 || stays_float64(given[i], schema->name) ? to_exact_values
                                                                             : to_values;
        if (!convert(given[i], schema->inputs[i], &inputs[i]))
            return false;
    }
    return true;
}

/* Gives (values, positions). */
static PyObject *add_values(const qrt_op_schema *schema, const call *c, qrt_tensor *positions,
                            qrt_stream *stream)
{
    qrt_attribute_value axis = {.name = "axis"};
    for (size_t i = 0; i < schema->attribute_count; i++)
        if (strcmp(schema->attributes[i]->name, axis.name) == 0)
            axis.number = schema->attributes[i]->fallback;
    for (size_t i = 0; i < c->params.attribute_count; i++)
        if (strcmp(c->attributes[i].name, axis.name) == 0)
            axis = c->attributes[i];
    const qrt_op_params take = {
        sizeof take, "take_along_axis",   (qrt_tensor *[]){c->inputs[0], positions}, 2,
        &axis,       .attribute_count = 1};
    AUTO_TENSOR values = NULL;
    if (!SUCCEEDED_WITHOUT_GIL(qrt_op_call(stream, &take, &values)))
        return NULL;
    AUTO_OBJECT first = new_tensor(values);
    AUTO_OBJECT second = first ? new_tensor(positions) : NULL;
    return second ? PyTuple_Pack(2, first, second) : NULL;
}

static PyObject *run(function *f, FASTCALL_PARAMETERS)
{
    const qrt_op_schema *schema = &f->schema;
    PyObject *given[MAX_PARAMETERS] = {0}, **slots[MAX_PARAMETERS];
    for (int i = 0; i < f->parameters.count; i++)
        slots[i] = &given[i];
    if (!parse_fastcall(&f->parameters, slots, args, arg_count, keywords))
        return NULL;
    __attribute__((cleanup(drop_call))) call c;
    qrt_op_params *p = &c.params;
    *p = (qrt_op_params){sizeof *p, schema->name, c.inputs, schema->input_count,
                         .attributes = c.attributes};
    memset(c.inputs, 0, sizeof c.inputs);
    if (!to_inputs(schema, given, c.inputs))
        return NULL;
    PyObject *const *next = given + schema->input_count;
    for (size_t i = 0; i < schema->attribute_count; i++, next++)
        if (*next && !to_attribute(*next, schema->attributes[i], c.lists[i],
                                   &c.attributes[p->attribute_count++]))
            return NULL;
    if (schema->takes_qparams &&
        !to_out_qparams(next[0], next[1], &p->out_scale, &p->out_zero_point))
        return NULL;
    PyObject *const *last = &given[f->parameters.count - 1],
                    *out = f->with_values ? NULL : last[-1];
    AUTO_TENSOR output = NULL;
    qrt_stream *stream = to_output(out, &output) ? stream_for(*last) : NULL;
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_op_call(stream, p, &output)))
        return NULL;
    return f->with_values ? add_values(schema, &c, output, stream) : result_of(out, output);
}

/* A module's function gets no pointer of its own, so each needs its own entry point. */
#define ENTRY_POINT(name)                                                                          \
    static function name##_function;                                                               \
    static PyObject *call_##name(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)                 \
    {                                                                                              \
        return run(&name##_function, args, arg_count, keywords);                                   \
    }
#define QRT_OP(name, launcher) ENTRY_POINT(name) ENTRY_POINT(name##_with_values)
#include "ops/list.h"

typedef struct entry {
    const char *op;
    bool with_values;
    function *f;
    PyObject *(*point)(PyObject *module, FASTCALL_PARAMETERS);
} entry;

static const entry entries[] = {
#define QRT_OP(name, launcher)                                                                     \
    {#name, false, &name##_function, call_##name},                                                 \
        {#name, true, &name##_with_values_function, call_##name##_with_values},
#include "ops/list.h"
};

/* As the op's attribute has it. */
static PyObject *default_of(const qrt_attribute *attribute)
{
    switch (attribute->type) {
    case QRT_ATTRIBUTE_BOOL:
        return PyBool_FromLong(attribute->fallback != 0);
    case QRT_ATTRIBUTE_LIST:
        return Py_NewRef(Py_None);
    case QRT_ATTRIBUTE_FLOAT:
        return isinf(attribute->fallback) ? Py_NewRef(Py_None)
                                          : PyFloat_FromDouble(attribute->fallback);
    case QRT_ATTRIBUTE_ENUM:
        return PyUnicode_FromString(attribute->names[(int)attribute->fallback]);
    default:
        return attribute->is_positive && attribute->fallback == 0
                   ? Py_NewRef(Py_None)
                   : PyLong_FromDouble(attribute->fallback);
    }
}

/* Each leaves `*text` NULL if it fails. */
#define APPEND(text, ...)                                                                          \
    PyUnicode_AppendAndDel(text, *(text) ? PyUnicode_FromFormat(__VA_ARGS__) : NULL)

static void append_attribute(PyObject **text, const qrt_attribute *attribute)
{
    qrt_attribute shown = *attribute;
    shown.fallback = shown.is_negated ? shown.fallback == 0 : shown.fallback;
    AUTO_OBJECT fallback = *text ? default_of(&shown) : NULL;
    if (!fallback)
        Py_CLEAR(*text);
    APPEND(text, attribute->use == QRT_REQUIRED ? "%s, " : "%s=%R, ", python_name(attribute),
           fallback);
}

/* The docstring is never freed, like the function. */
static bool write_doc(function *f, const char *name)
{
    qrt_op_schema *schema = &f->schema;
    PyObject *text = PyUnicode_FromFormat("%s(", name);
    for (size_t i = 0; i < schema->input_count; i++)
        APPEND(&text, i < schema->required_inputs ? "%s, " : "%s=None, ", schema->inputs[i]);
    size_t kept = 0;
    for (size_t i = 0; i < schema->attribute_count; i++)
        if (schema->attributes[i]->use != QRT_FUSED)
            append_attribute(&text, schema->attributes[kept++] = schema->attributes[i]);
    schema->attribute_count = kept;
    APPEND(&text, "%s*, %sdevice='auto')\n--\n\n%s%s",
           schema->takes_qparams ? "scale=None, zero_point=None, " : "",
           f->with_values ? "" : "out=None, ", schema->doc,
           f->with_values
               ? "\n\nReturns (values, indices): the values at those positions, and the positions."
               : "");
    AUTO_OBJECT whole = text;
    const char *doc = whole ? PyUnicode_AsUTF8AndSize(whole, NULL) : NULL;
    if (doc && !(f->parameters.doc = strdup(doc)))
        PyErr_NoMemory();
    f->parameters.count =
        (int)(schema->input_count + kept) + 2 * schema->takes_qparams + 2 - f->with_values;
    return f->parameters.doc;
}

static bool define_function(PyObject *module, const entry *e)
{
    function *f = e->f;
    const qrt_op_schema *schema = &f->schema;
    if (qrt_op_describe(e->op, &f->schema) != QRT_OK || !schema->doc)
        return true;
    const char *name = e->with_values ? schema->with_values : e->op;
    /* The function with values takes the other's place if they have one name. */
    if (!name)
        return true;
    f->with_values = e->with_values;
    if (!write_doc(f, name))
        return false;
    f->method =
        (PyMethodDef){name, (PyCFunction)(void (*)(void))e->point, FASTCALL, f->parameters.doc};
    AUTO_OBJECT module_name = PyModule_GetNameObject(module);
    AUTO_OBJECT callable = module_name ? PyCFunction_NewEx(&f->method, module, module_name) : NULL;
    return callable && PyModule_AddObjectRef(module, name, callable) == 0;
}

static PyObject *describe_attribute(const qrt_attribute *a)
{
    static const char *const types[] = {"bool", "integer", "pair", "list", "float", "enum"};
    static const char *const uses[] = {NULL, "required", "optional", "fused"};
    return Py_BuildValue("{ss ss ss ss sN ss}", "name", a->name, "python_name", python_name(a),
                         "type", types[a->type], "use", uses[a->use], "default", default_of(a),
                         "note", a->note);
}

static bool append_new(PyObject *list, PyObject *item)
{
    AUTO_OBJECT owned = item;
    return owned && PyList_Append(list, owned) == 0;
}

static PyObject *describe(const qrt_op_schema *s)
{
    AUTO_OBJECT inputs = PyList_New(0);
    AUTO_OBJECT attributes = inputs ? PyList_New(0) : NULL;
    bool ok = attributes;
    for (size_t i = 0; ok && i < s->input_count; i++)
        ok = append_new(inputs, PyUnicode_FromString(s->inputs[i]));
    for (size_t i = 0; ok && i < s->attribute_count; i++)
        ok = append_new(attributes, describe_attribute(s->attributes[i]));
    return ok ? Py_BuildValue("{ss ss ss sO sn si sO}", "name", s->name, "doc", s->doc,
                              "with_values", s->with_values, "inputs", inputs, "required_inputs",
                              (Py_ssize_t)s->required_inputs, "takes_codes", s->takes_codes,
                              "attributes", attributes)
              : NULL;
}

static const char op_schemas_doc[] =
    "_op_schemas()\n--\n\n"
    "A dict for each op that has a schema, for the stub and the docs.";

static PyObject *op_schemas(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    AUTO_OBJECT list = PyList_New(0);
    qrt_op_schema schema;
    for (size_t i = 0; list && i < COUNTOF(entries); i++)
        if (!entries[i].with_values && qrt_op_describe(entries[i].op, &schema) == QRT_OK &&
            !append_new(list, describe(&schema)))
            return NULL;
    return Py_XNewRef(list);
}

bool add_ops(PyObject *module)
{
    static PyMethodDef functions[] = {METHOD("_op_schemas", op_schemas, METH_NOARGS), {0}};
    for (size_t i = 0; i < COUNTOF(entries); i++)
        if (!define_function(module, &entries[i]))
            return false;
    return PyModule_AddFunctions(module, functions) == 0;
}
