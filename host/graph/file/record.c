#include "graph/file/record.h"

#include "graph/kind.h"
#include "io/json.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The members that need converting. */
typedef struct members {
    const char *dtype;
    double scale;
    json_int_t zero_point, axis;
    const json_t *snr_db;
} members;

/* Strict: a member that we do not know could change what the node computes. */
static qrt_status unpack(json_t *json, qrt_record *r, members *m)
{
#define UNPACK(format, ...)                                                                        \
    json_unpack_ex(json, &error, JSON_STRICT, "{s:s, s?s, s?o, s:s" format "}", "op", &r->spec.op, \
                   "note", &r->spec.note, "snr_db", &m->snr_db, "name", __VA_ARGS__)
    json_error_t error = {0};
    int failed = 0;
    if (r->type == QRT_RECORD_TABLE)
        failed = UNPACK(", s?o", &r->spec.name, "source", &r->source);
    else if (r->type == QRT_RECORD_INPUT)
        failed = UNPACK(", s:s, s:s", &r->spec.name, "dtype", &m->dtype, "shape", &r->shape);
    else if (r->type == QRT_RECORD_CONSTANT)
        failed = UNPACK(", s:s, s?o, s?F, s?I, s?I, s?s, s?s", &r->spec.name, "tensor", &r->tensor,
                        "order", &r->order, "scale", &m->scale, "zero_point", &m->zero_point,
                        "axis", &m->axis, "scales", &r->scales, "zero_points", &r->zero_points);
    else
        failed = UNPACK(", s:o, s?o, s?s, s?F, s?I", &r->spec.name, "inputs", &r->inputs,
                        "attributes", &r->spec.attributes, "dtype", &m->dtype, "scale", &m->scale,
                        "zero_point", &m->zero_point);
#undef UNPACK
    return failed ? qrt_fail_unpacking(&error, "its record") : QRT_OK;
}

static qrt_status check_op(const qrt_record *record, qrt_value value)
{
    const qrt_kind *kind = NULL;
    if (qrt_find_kind(record->spec.op, &kind) != QRT_OK)
        return qrt_fail(QRT_ERR_FORMAT,
                        "this qrt has no op \"%.100s\"; if a newer one wrote the file, upgrade",
                        record->spec.op);
    if (record->spec.attributes && !json_is_object(record->spec.attributes))
        return qrt_fail(QRT_ERR_FORMAT, "its attributes are not an object");
    if (!json_is_array(record->inputs))
        return qrt_fail(QRT_ERR_FORMAT, "its inputs are not a list");
    for (size_t i = 0; i < json_array_size(record->inputs); i++) {
        const json_t *input = json_array_get(record->inputs, i);
        if (!json_is_integer(input) || json_integer_value(input) < 0)
            return qrt_fail(QRT_ERR_FORMAT, "input %zu is not the number of a node", i);
        if (json_integer_value(input) >= value)
            return qrt_fail(QRT_ERR_FORMAT,
                            "input %zu is node %" JSON_INTEGER_FORMAT
                            ", which does not come earlier; a graph cannot have a cycle",
                            i, json_integer_value(input));
    }
    return QRT_OK;
}

static qrt_status read_snr(const json_t *json, double *snr_db)
{
    const char *word = json_is_string(json) ? json_string_value(json) : "";
    if (!json)
        *snr_db = NAN;
    else if (json_is_number(json))
        *snr_db = json_number_value(json);
    else if (strcmp(word, "inf") == 0 || strcmp(word, "-inf") == 0)
        *snr_db = word[0] == '-' ? -INFINITY : INFINITY;
    else
        return qrt_fail(QRT_ERR_FORMAT, "snr_db is not a number");
    return QRT_OK;
}

static qrt_record_type type_of(const char *op)
{
    static const char *const sources[] = {[QRT_RECORD_INPUT] = "input",
                                          [QRT_RECORD_CONSTANT] = "constant",
                                          [QRT_RECORD_TABLE] = "table"};
    for (size_t type = QRT_RECORD_INPUT; op && type < QRT_COUNTOF(sources); type++)
        if (strcmp(op, sources[type]) == 0)
            return (qrt_record_type)type;
    return QRT_RECORD_OP;
}

qrt_status qrt_record_parse(json_t *json, qrt_value value, qrt_record *record)
{
    *record = (qrt_record){.type = type_of(json_string_value(json_object_get(json, "op")))};
    members m = {0};
    QRT_TRY(unpack(json, record, &m));
    if (record->type == QRT_RECORD_OP)
        QRT_TRY(check_op(record, value));
    if (m.dtype)
        QRT_TRY(qrt_dtype_from_name(m.dtype, &record->spec.dtype));
    if (m.scale < 0 || m.scale > FLT_MAX)
        return qrt_fail(QRT_ERR_FORMAT, "scale is %g; it must be a positive float32", m.scale);
    QRT_TRY(qrt_check_within("zero_point", m.zero_point, INT32_MIN, INT32_MAX));
    QRT_TRY(qrt_check_within("axis", m.axis, 0, QRT_MAX_RANK - 1));
    record->spec.qparams = (qrt_qparams){
        .scale = (float)m.scale, .zero_point = (int32_t)m.zero_point, .axis = (int)m.axis};
    return read_snr(m.snr_db, &record->snr_db);
}
