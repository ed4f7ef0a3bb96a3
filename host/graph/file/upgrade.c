/* Brings the nodes of files from earlier releases up to date. The results keep their bits. */
#include "graph/file/upgrade.h"

#include "graph/kind.h"
#include "io/errors.h"
#include "io/json.h"
#include "ops/schema.h"

#include <string.h>

static bool is_zero(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_integer(json_array_get(value, i)) ||
            json_integer_value(json_array_get(value, i)))
            return false;
    return json_is_array(value) || json_is_false(value) || json_is_null(value) ||
           (json_is_integer(value) && !json_integer_value(value));
}

/* A pool could have the attributes of the other pools if they were zero, and could lack its output
 * size. */
qrt_status qrt_upgrade_attributes(const qrt_node_spec *spec, json_t **out)
{
    *out = NULL;
    const qrt_op_class *type = qrt_find_op_class(spec->op);
    if (!type || !strstr(type->name, "pool2d"))
        return QRT_OK;
    json_t *kept = json_object(), *value;
    int failed = !kept;
    const char *name;
    json_object_foreach ((json_t *)spec->attributes, name, value) {
        if (qrt_find_attribute(type, name) || !is_zero(value))
            failed = failed || json_object_set(kept, name, value);
    }
    if (qrt_find_attribute(type, "output_size") && !qrt_has_member(kept, "output_size"))
        failed = failed || json_object_set_new(kept, "output_size", json_integer(0));
    *out = qrt_json_unless(failed, kept);
    return *out ? QRT_OK : qrt_fail_memory();
}
