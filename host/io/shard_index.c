#include "io/shard_index.h"

#include "core/memory.h"
#include "io/identify.h"
#include "io/safetensors.h"

#include <string.h>

/* No part is empty, "." or "..". That keeps shards inside the directory, and gives each one
 * spelling, so that a small index cannot have a large header parsed over and over. */
static bool is_plain_path(const char *name)
{
    for (const char *part = name;; part += strcspn(part, "/") + 1) {
        const size_t bytes = strcspn(part, "/");
        if (bytes <= 2 && strspn(part, ".") == bytes)
            return false;
        if (!part[bytes])
            return true;
    }
}

static qrt_status open_shard(qrt_shard *shard, const char *path)
{
    qrt_container container = QRT_CONTAINER_SAFETENSORS;
    QRT_TRY(qrt_source_open(&shard->source, path));
    QRT_TRY(qrt_identify(&shard->source, &container));
    if (container != QRT_CONTAINER_SAFETENSORS)
        return qrt_fail(QRT_ERR_FORMAT, "a shard must be a safetensors file");
    return qrt_safetensors_parse(&shard->source, &shard->catalog);
}

static qrt_status add_shard(const char *index_path, const char *name, qrt_catalog *catalog,
                            qrt_named_list *shards, qrt_shard **out)
{
    if (!is_plain_path(name))
        return qrt_fail(
            QRT_ERR_FORMAT,
            "a shard must lie in the directory of its index, under a path without \".\" or \"..\"");
    const char *slash = strrchr(index_path, '/');
    const size_t directory_bytes = slash ? (size_t)(slash + 1 - index_path) : 0;
    const size_t name_bytes = strlen(name) + 1;
    char *path = qrt_catalog_alloc(catalog, directory_bytes + name_bytes);
    qrt_shard *shard = *out = qrt_catalog_alloc(catalog, sizeof *shard);
    if (!path || !shard)
        return QRT_ERR_MEMORY;
    memcpy(path, index_path, directory_bytes);
    shard->name = memcpy(path + directory_bytes, name, name_bytes);
    QRT_TRY(qrt_named_list_add(shards, shard, "shard"));
    return open_shard(shard, path);
}

static qrt_status parse_weight_map(json_t *map, const char *index_path, qrt_catalog *catalog,
                                   qrt_named_list *shards)
{
    if (!json_is_object(map))
        return qrt_fail(QRT_ERR_FORMAT,
                        "this is JSON without a \"weight_map\", so not the index of a sharded "
                        "model; name the .safetensors or .safetensors.index.json file");
    const char *tensor = NULL;
    json_t *value = NULL;
    json_object_foreach (map, tensor, value) {
        const char *name = json_string_value(value);
        if (!name)
            return qrt_fail(QRT_ERR_FORMAT, "tensor \"%.200s\" has no shard", tensor);
        if (strncmp(name, "./", 2) == 0)
            name += 2;
        qrt_shard *shard = qrt_named_list_get(shards, name);
        if (!shard)
            QRT_TRY(qrt_blame(add_shard(index_path, name, catalog, shards, &shard), name));
        qrt_entry *entry = qrt_named_list_get(&shard->catalog.tensors, tensor);
        if (!entry)
            return qrt_fail(QRT_ERR_FORMAT, "shard %.200s lacks tensor \"%.200s\"", name, tensor);
        QRT_TRY(qrt_named_list_add(&catalog->tensors, entry, "tensor"));
    }
    return QRT_OK;
}

qrt_status qrt_shard_index_parse(const qrt_source *source, qrt_catalog *catalog,
                                 qrt_named_list *shards)
{
    char *text = NULL;
    json_t *index = NULL;
    qrt_status status = qrt_source_read_header(source, 0, source->bytes, QRT_MAX_JSON_BYTES, &text);
    const size_t mark = status == QRT_OK ? qrt_json_mark_bytes(text, source->bytes) : 0;
    if (status == QRT_OK)
        status = qrt_json_parse(text + mark, source->bytes - mark, "index", &index);
    free(text);
    if (status == QRT_OK)
        status =
            parse_weight_map(json_object_get(index, "weight_map"), source->path, catalog, shards);
    json_decref(index);
    return status;
}

void qrt_shards_close(qrt_named_list *shards)
{
    for (size_t i = 0; i < shards->count; i++) {
        qrt_shard *shard = shards->items[i];
        qrt_source_close(&shard->source);
        qrt_catalog_clear(&shard->catalog);
    }
    qrt_named_list_clear(shards);
}
