#include "graph/file/named_tables.h"

#include "core/sourced_table.h"
#include "io/json.h"

bool qrt_table_is_named(const qrt_table *table)
{
    const qrt_row_source_params *source = qrt_row_source_describe(qrt_table_source(table));
    return source && source->name;
}

qrt_status qrt_describe_named_table(const qrt_table *table, json_t **out)
{
    const qrt_row_source_params *source = qrt_row_source_describe(qrt_table_source(table));
    if (!qrt_source_lookup_unchanged(table))
        return qrt_fail(
            QRT_ERR_ARGUMENT,
            "table \"%.200s\" has other keys, mapping or default row than in its store, "
            "and a file that names it would lose them; push the table with them",
            source->name);
    const char *location = source->location ? source->location : "";
    QRT_TRY(qrt_json_check_utf8("a row source's name", source->name));
    QRT_TRY(qrt_json_check_utf8("a row source's location", location));
    *out = json_pack("{s:s, s:s, s:I, s:b, s:b}", "name", source->name, "location", location, "dim",
                     (json_int_t)table->info.dim, "has_keys", table->info.has_keys,
                     "skip_bad_indices", table->info.skip_bad_indices);
    return *out ? QRT_OK : qrt_fail_memory();
}

/* The location is only a hint. A file must not be able to choose where the process connects. */
qrt_status qrt_open_named_table(const qrt_file *file, json_t *source, qrt_table **out)
{
    const char *name = NULL, *location = NULL;
    json_int_t dim = 0;
    int has_keys = 0, skips = 0;
    json_error_t error = {0};
    if (json_unpack_ex(source, &error, JSON_STRICT, "{s:s, s:s, s:I, s:b, s:b}", "name", &name,
                       "location", &location, "dim", &dim, "has_keys", &has_keys,
                       "skip_bad_indices", &skips) != 0)
        return qrt_fail_unpacking(&error, "its source");
    const qrt_file_params *params = qrt_file_settings(file);
    if (!params->open_table)
        return qrt_fail(QRT_ERR_FORMAT,
                        "the model refers to table \"%.200s\" in %.200s; say which store to use, "
                        "with qrt_valkey_load_model(), qrt.load(path, store=URL) or --store",
                        name, *location ? location : "a store");
    qrt_table *table = NULL;
    QRT_TRY(params->open_table(params->user, name, &table));
    QRT_REQUIRE(table);
    const qrt_table_info *info = &table->info;
    const qrt_status status =
        info->dim == dim && info->has_keys == has_keys
            ? qrt_table_with_lookup(table, QRT_PARAMS(qrt_lookup_params, .skip_bad_indices = skips),
                                    out)
            : qrt_fail(QRT_ERR_FORMAT,
                       "table \"%.200s\" has dim %" PRId64 " and %s in the store; the model needs "
                       "dim %" JSON_INTEGER_FORMAT " and %s",
                       name, info->dim, info->has_keys ? "keys" : "no keys", dim,
                       has_keys ? "keys" : "no keys");
    qrt_table_release(table);
    return status;
}
