/* libFuzzer harness for the file readers. `tools/dev fuzz` runs it. */
#include "io/checksum.h"

#include <qrt/qrt.h>

#include <jansson.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* The input lies here with one good file, the only shard that an index can find. */
static char directory[] = "/tmp/qrt-fuzz-XXXXXX";
static char path[sizeof directory + 8], shard[sizeof path];

static void remove_directory(void)
{
    unlink(shard);
    rmdir(directory);
}

static void make_directory(void)
{
    if (!mkdtemp(directory) || atexit(remove_directory) != 0)
        abort();
    (void)snprintf(path, sizeof path, "%s/input", directory);
    (void)snprintf(shard, sizeof shard, "%s/shard", directory);
    if (symlink(QRT_TEST_DATA "/version-1.safetensors", shard) != 0)
        abort();
}

/* Repairs the manifest's checksum, which would otherwise stop every change at the door. */
static void reseal(uint8_t *data, size_t bytes)
{
    static const char key[] = "\"qrt.checksum\":\"";
    uint8_t *at = memmem(data, bytes, key, sizeof key - 1);
    if (!at || at < data + 8 || (size_t)(data + bytes - at) < sizeof key + QRT_CHECKSUM_DIGITS)
        return;
    json_t *header = json_loadb((char *)data + 8, bytes - 8, JSON_DISABLE_EOF_CHECK, NULL);
    const json_t *text = json_object_get(json_object_get(header, "__metadata__"), "qrt.manifest");
    const uint64_t version = memmem(data, bytes, "\"qrt.version\":\"2", 16) ? 2 : 1;
    const uint64_t hash =
        XXH3_64bits_withSeed(json_string_value(text), json_string_length(text), version);
    memcpy(at + sizeof key - 1, qrt_checksum_of(hash).digits, QRT_CHECKSUM_DIGITS);
    json_decref(header);
}

static void read_everything(const qrt_file *file)
{
    (void)qrt_file_verify(file);
    qrt_model *model = NULL;
    (void)qrt_file_read_model(file, &model);
    qrt_model_release(model);
    const qrt_file_tensor *stored = NULL;
    for (size_t i = 0; (stored = qrt_file_tensor_at(file, i)); i++) {
        qrt_tensor *tensor = NULL;
        if (qrt_file_read_tensor(file, stored->name, &tensor) == QRT_OK && stored->rank &&
            stored->shape[0])
            (void)qrt_file_read_rows(file, stored->name, stored->shape[0] - 1, stored->shape[0],
                                     qrt_tensor_describe(tensor)->data,
                                     stored->bytes / (uint64_t)stored->shape[0]);
        qrt_tensor_release(tensor);
    }
    for (size_t i = 0; i <= qrt_file_describe(file)->table_count; i++) {
        const qrt_file_table *listed = qrt_file_table_at(file, i);
        qrt_table *table = NULL;
        (void)qrt_file_read_table(file, listed ? listed->name : NULL, &table);
        qrt_table_release(table);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (!path[0])
        make_directory();
    uint8_t *copy = malloc(bytes + 1);
    FILE *stream = fopen(path, "wb");
    if (!copy || !stream)
        abort();
    reseal(memcpy(copy, data, bytes), bytes);
    if (fwrite(copy, 1, bytes, stream) != bytes || fclose(stream) != 0)
        abort();
    free(copy);

    qrt_file *file = NULL;
    if (qrt_file_open(path, &file) == QRT_OK)
        read_everything(file);
    qrt_file_release(file);
    unlink(path);
    return 0;
}
