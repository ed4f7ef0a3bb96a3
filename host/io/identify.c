#include "io/identify.h"

#include "core/memory.h"
#include "io/json.h"

#include <string.h>

#define FROM_PICKLE                                                                                \
    "a Python pickle, which qrt never opens because it can run code; load it in Python and save "  \
    "the weights with safetensors.torch.save_file() or numpy.save()"
#define CONVERT "make a qrt model of it with \"qrt convert FILE -o OUT\", or in Python with "
#define WEB_PAGE "a web page, perhaps from a failed download; download the file itself"

static const struct {
    const char *magic, *what;
} strangers[] = {
    {"version https://git-lfs", "a Git LFS pointer, not the file itself; run \"git lfs pull\""},
    {"PK\3\4", "a zip archive, such as an npz file or a PyTorch checkpoint (a pickle); unzip an "
               "npz and name one of its .npy files, or save a checkpoint's weights with "
               "safetensors.torch.save_file()"},
    /* Protocols 0 and 1 have no magic. These open an array, a dictionary or a list. */
    {"cnumpy.", FROM_PICKLE},
    {"ccollections\n", FROM_PICKLE},
    {"(dp", FROM_PICKLE},
    {"(lp", FROM_PICKLE},
    {"}q", FROM_PICKLE},
    {"]q", FROM_PICKLE},
    {"\x80\2", FROM_PICKLE},
    {"\x80\3", FROM_PICKLE},
    {"\x80\4", FROM_PICKLE},
    {"\x80\5", FROM_PICKLE},
    {"GGUF", "a GGUF file; use the model's safetensors file"},
    {"\x89HDF", "an HDF5 file; save the weights with numpy.save()"},
    {"\x1f\x8b", "compressed with gzip; decompress it first"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd; decompress it first"},
    {"<!", WEB_PAGE},
    {"<html", WEB_PAGE},
};

static bool starts_with(const char *text, const char *magic)
{
    return strncmp(text, magic, strlen(magic)) == 0;
}

static bool opens_object(const char *text)
{
    return text[strspn(text, " \t\r\n")] == '{';
}

/* A protobuf whose first field is the small number ir_version, and whose next is one of a model's.
 */
static bool is_onnx(const char *start)
{
    return start[0] == '\x08' && start[1] > 0 && start[1] < 64 && start[2] &&
           strchr("\x12\x1a\x22\x28\x32\x3a\x42", start[2]);
}

/* A zip archive whose first entry is one that torch.export.save() writes. */
static bool is_pt2(const char *start)
{
    static const char *const entries[] = {"/data/weights/", "/data/constants/", "/archive_format",
                                          "/models/", "serialized_exported_program"};
    const char *first_name = start + 30;
    for (size_t i = 0; starts_with(start, "PK\3\4") && i < QRT_COUNTOF(entries); i++)
        if (strstr(first_name, entries[i]))
            return true;
    return false;
}

qrt_status qrt_identify(const qrt_source *source, qrt_container *out)
{
    if (source->bytes == 0)
        return qrt_fail(QRT_ERR_FORMAT, "the file is empty");
    char start[256] = {0};
    QRT_TRY(qrt_source_read(source, 0, start, QRT_MIN(source->bytes, sizeof start - 1)));

    /* Safetensors has no magic, and the header length that opens it can look like any other's. */
    *out = QRT_CONTAINER_SAFETENSORS;
    const bool object_after_length = opens_object(start + 8);
    if (object_after_length && memcmp(start + 4, "\0\0\0\0", 4) == 0)
        return QRT_OK;
    const bool is_json = opens_object(start + qrt_json_mark_bytes(start, sizeof start));
    if (is_json || starts_with(start, "\x93NUMPY")) {
        *out = is_json ? QRT_CONTAINER_SHARD_INDEX : QRT_CONTAINER_NPY;
        return QRT_OK;
    }
    if (is_onnx(start))
        return qrt_fail(QRT_ERR_FORMAT, "this is an ONNX model; " CONVERT "qrt.from_onnx()");
    if (is_pt2(start))
        return qrt_fail(QRT_ERR_FORMAT,
                        "this is a .pt2 file from torch.export; " CONVERT "qrt.from_torch()");
    for (size_t i = 0; i < QRT_COUNTOF(strangers); i++)
        if (starts_with(start, strangers[i].magic))
            return qrt_fail(QRT_ERR_FORMAT, "this is %s", strangers[i].what);
    if (object_after_length)
        return QRT_OK;
    return qrt_fail(QRT_ERR_FORMAT,
                    "this is not a safetensors file, a shard index or an npy file, or its start is "
                    "damaged; save the weights with safetensors or numpy.save()");
}
