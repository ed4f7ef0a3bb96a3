/* Structured damage to a model file, which its checksums do not give away. */
#include "graphs.h"

#include "io/checksum.h"

#include <jansson.h>

/* One of the values below `root`, and the array or object that holds it. */
typedef struct place {
    json_t *holder, *value;
    size_t index;
    const char *key;
} place;

static place take_place(choices *c, json_t *root)
{
    place at = {.value = root};
    for (int depth = 1 + take_byte(c) % 6; depth; depth--) {
        const size_t size = json_array_size(at.value) + json_object_size(at.value);
        if (!size)
            break;
        at = (place){.holder = at.value, .index = take_byte(c) % size};
        void *member = json_object_iter(at.holder);
        for (size_t i = 0; member && i < at.index; i++)
            member = json_object_iter_next(at.holder, member);
        at.key = json_object_iter_key(member);
        at.value = member ? json_object_iter_value(member) : json_array_get(at.holder, at.index);
    }
    return at;
}

/* NULL to remove the old one. */
static json_t *take_value(choices *c, json_t *graph)
{
    char text[16] = "";
    switch (take_byte(c) % 7) {
    case 0:
        return json_integer(take_int(c, -1, 30));
    case 1:
        return json_real(take_float(c, 1) * (take_rarely(c) ? 1e300 : 1));
    case 2:
        return json_string(qrt_dtype_name(take_byte(c) % 16));
    case 3:
        for (size_t i = 0; i + 1 < sizeof text && (text[i] = (char)take_byte(c)); i++)
            continue;
        return json_stringn(text, strlen(text) + take_rarely(c));
    case 4:
        return take_bool(c) ? json_null() : NULL;
    default:
        return json_deep_copy(take_place(c, graph).value);
    }
}

static void change(choices *c, json_t *graph)
{
    static const char *const keys[] = {"order",  "axis",       "scales",  "zero_points",
                                       "scale",  "inputs",     "note",    "dtype",
                                       "snr_db", "zero_point", "metadata"};
    json_t *value = take_value(c, graph);
    const place at = take_place(c, graph);
    const bool adds = take_byte(c) % 4 == 3;
    if (!value)
        at.key ? json_object_del(at.holder, at.key) : json_array_remove(at.holder, at.index);
    else if (at.key)
        json_object_set_new(at.holder, adds ? TAKE_FROM(c, keys) : at.key, value);
    else
        (adds ? json_array_insert_new : json_array_set_new)(at.holder, at.index, value);
}

static void change_manifest(choices *c, json_t *metadata)
{
    json_t *manifest =
        json_loads(json_string_value(json_object_get(metadata, "qrt.manifest")), 0, NULL);
    for (int changes = 1 + take_byte(c) % 3; changes; changes--)
        change(c, json_object_get(manifest, "graph"));
    char *text = json_dumps(manifest, JSON_COMPACT);
    if (!text)
        abort();
    json_object_set_new(metadata, "qrt.manifest", json_string(text));
    const qrt_checksum sum = qrt_checksum_of(XXH3_64bits_withSeed(text, strlen(text), 2));
    json_object_set_new(metadata, "qrt.checksum", json_string(sum.digits));
    free(text);
    json_decref(manifest);
}

void tamper_with(choices *c, const char *path)
{
    static char data[1 << 22];
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    const size_t bytes = fread(data, 1, sizeof data, file);
    uint64_t old_length = 0;
    memcpy(&old_length, data, sizeof old_length);
    const size_t start = sizeof old_length + old_length;
    json_t *header = json_loadb(data + sizeof old_length, old_length, 0, NULL);
    change_manifest(c, json_object_get(header, "__metadata__"));

    char *text = json_dumps(header, JSON_COMPACT);
    if (!text || !freopen(path, "wb", file))
        abort();
    (void)fwrite(&(uint64_t){strlen(text)}, sizeof(uint64_t), 1, file);
    (void)fputs(text, file);
    (void)fwrite(data + start, 1, bytes - start, file);
    (void)fclose(file);
    free(text);
    json_decref(header);
}
