/* A file holds a checksum, the key and the driver's binary. Drivers trust a binary, and may crash
 * on a damaged one, so none reaches them unchecked. */
#include "backends/opencl/program_cache.h"

#include "io/disk_cache.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#define SUFFIX ".program"
#define MAX_FILE_BYTES ((size_t)64 << 20)
#define MAX_DEVICES 64
/* Programs for old drivers and old releases would otherwise pile up. */
#define MAX_FOLDER_BYTES ((uint64_t)256 << 20)

typedef struct file_head {
    uint64_t checksum; /* Covers the rest of the file. */
    qrt_cl_program_key key;
} file_head;

static void add_text(XXH3_state_t *state, const char *text)
{
    XXH3_128bits_update(state, text, strlen(text) + 1);
}

qrt_cl_program_key qrt_cl_key_of(const qrt_cl_device *device, const char *const *sources,
                                 size_t source_count, const char *options)
{
    char version[256] = "";
    clGetDeviceInfo(device->id, CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    const char *const facts[] = {device->hardware, device->driver, version, options};
    for (size_t i = 0; i < QRT_COUNTOF(facts); i++)
        add_text(&state, facts[i]);
    for (size_t i = 0; i < source_count; i++)
        add_text(&state, sources[i]);
    const XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return (qrt_cl_program_key){hash.high64, hash.low64};
}

static bool find_path(qrt_cl_program_key key, char path[PATH_MAX])
{
    char name[64];
    (void)snprintf(name, sizeof name, "%016" PRIx64 "%016" PRIx64 SUFFIX, key.high, key.low);
    return qrt_disk_cache_path("programs", name, path) == QRT_OK;
}

static uint64_t checksum_of(const file_head *file, size_t bytes)
{
    return XXH3_64bits((const char *)file + sizeof file->checksum, bytes - sizeof file->checksum);
}

static cl_program build_binary(const qrt_cl_device *device, const file_head *file, size_t bytes,
                               const char *options)
{
    const unsigned char *binary = (const unsigned char *)(file + 1);
    const size_t length = bytes - sizeof *file;
    cl_program program =
        clCreateProgramWithBinary(device->context, 1, &device->id, &length, &binary, NULL, NULL);
    if (!program || clBuildProgram(program, 1, &device->id, options, NULL, NULL) == CL_SUCCESS)
        return program;
    clReleaseProgram(program);
    return NULL;
}

cl_program qrt_cl_load_program(const qrt_cl_device *device, qrt_cl_program_key key,
                               const char *options)
{
    char path[PATH_MAX], *data = NULL;
    size_t bytes = 0;
    cl_program program = NULL;
    if (find_path(key, path) &&
        qrt_disk_cache_read(path, MAX_FILE_BYTES, &data, &bytes) == QRT_OK) {
        const file_head *file = (const file_head *)data;
        if (bytes > sizeof *file && file->key.high == key.high && file->key.low == key.low &&
            file->checksum == checksum_of(file, bytes))
            program = build_binary(device, file, bytes, options);
    }
    free(data);
    return program;
}

/* PoCL keeps a cache of its own, and compiles every kernel once more to give a binary. */
static bool is_worth_storing(const qrt_cl_device *device)
{
    return !strstr(device->driver, "Portable Computing Language") || qrt_disk_cache_is_named();
}

/* A program has a binary for each device of its context, in an order of its own. PoCL instead has
 * only the one that was built. Returns the length of the device's binary, or 0. */
static size_t find_binary(const qrt_cl_device *device, cl_program program, size_t *place,
                          size_t *count)
{
    size_t lengths[MAX_DEVICES] = {0}, bytes = 0;
    cl_device_id ids[MAX_DEVICES] = {0};
    if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof lengths, lengths, &bytes) ||
        clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof ids, (void *)ids, NULL))
        return 0;
    *count = bytes / sizeof *lengths;
    for (*place = 0; *place < *count; ++*place)
        if (*count == 1 || ids[*place] == device->id)
            return lengths[*place];
    return 0;
}

void qrt_cl_store_program(const qrt_cl_device *device, qrt_cl_program_key key, cl_program program)
{
    char path[PATH_MAX];
    size_t place, count;
    if (!is_worth_storing(device) || !find_path(key, path))
        return;
    const size_t length = find_binary(device, program, &place, &count);
    if (!length || length > MAX_FILE_BYTES - sizeof(file_head))
        return;
    const size_t bytes = sizeof(file_head) + length;
    file_head *file = qrt_calloc(bytes, 1);
    if (!file)
        return;
    void *binaries[MAX_DEVICES] = {0}; /* The driver skips the NULL ones. */
    binaries[place] = file + 1;
    if (!clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries, (void *)binaries,
                          NULL)) {
        file->key = key;
        file->checksum = checksum_of(file, bytes);
        if (qrt_disk_cache_write(path, file, bytes) == QRT_OK)
            qrt_disk_cache_trim(path, SUFFIX, MAX_FOLDER_BYTES);
    }
    free(file);
}
