/* Files that must be refused, and what we say about them. */
#include "support_files.h"

#include "io/checksum.h"
#include "io/json.h"

#include <sys/stat.h>

typedef struct refusal {
    const char *text, *words;
} refusal;

static qrt_status load(const char *path)
{
    qrt_table *table = NULL;
    const qrt_status status = qrt_table_load(path, NULL, &table);
    assert_int_equal(status == QRT_OK, table != NULL);
    qrt_table_release(table);
    return status;
}

static void other_kinds_of_file_are_named(void **state)
{
    (void)state;
    static const refusal cases[] = {
        {"", "empty"},
        {"\x80\4\x95", "pickle"},
        {"(dp0\nVweight\n", "pickle"},
        {"cnumpy.core.multiarray\n", "pickle"},
        {"PK\3\4", "npz"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"\x08\x0a\x12\x07pytorch", "an ONNX model; make a qrt model of it with \"qrt convert"},
        {"PK\3\4..........................m/data/weights/weight_0", "a .pt2 file"},
        {"GGUF\3", "GGUF"},
        {"<!DOCTYPE html>", "web page"},
        {"{\"model_type\": \"bert\"}", "weight_map"},
        {"0.5,0.25\n0.125,1.0\n", "not a safetensors file"},
    };
    for (size_t i = 0; i < QRT_COUNTOF(cases); i++) {
        write_file("a", cases[i].text, strlen(cases[i].text));
        assert_refused(load("a"), QRT_ERR_FORMAT, cases[i].words);
    }
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused(load("pipe"), QRT_ERR_FORMAT, "a pipe");
    assert_refused(load("."), QRT_ERR_FORMAT, "a directory");
    assert_refused(load("missing"), QRT_ERR_IO, "missing: cannot open");
}

static void any_flipped_bit_or_cut_is_refused(void **state)
{
    (void)state;
    qrt_table *table = pruned(seeded_table(2, 3, QRT_UINT4, QRT_FLOAT16, 1));
    assert_succeeds(qrt_table_save(table, "t", NULL));
    qrt_table_release(table);
    size_t bytes = 0;
    uint8_t *data = read_file("t", &bytes);
    for (size_t bit = 0; bit < 8 * bytes; bit++) {
        data[bit / 8] ^= 1U << bit % 8;
        write_file("t", data, bytes);
        data[bit / 8] ^= 1U << bit % 8;
        if (load("t") != QRT_ERR_FORMAT)
            fail_msg("bit %zu of byte %zu went unnoticed", bit % 8, bit / 8);
    }
    data[bytes] = 0;
    for (size_t cut = 0; cut <= bytes + 1; cut++) {
        write_file("t", data, cut);
        assert_int_equal(load("t"), cut == bytes ? QRT_OK : QRT_ERR_FORMAT);
    }
    free(data);
}

static void bad_npy_headers_are_refused(void **state)
{
    (void)state;
#define NPY(descr, shape) "{'descr': " descr ", 'fortran_order': True, 'shape': " shape "}"
    static const refusal cases[] = {
        {NPY("'<f4'", "(3, 3)"), "truncated"},
        {NPY("'<f4'", "(4294967296, 4294967296)"), "2^63"},
        {NPY("'<f4'", "(0, 4294967296, 4294967296)"), "2^63"},
        {NPY("'<f4'", "(99999999999999999999,)"), "damaged"},
        {NPY("'<f4'", "(-1, 1)"), "damaged"},
        {NPY("'<f4", "(1, 1)"), "damaged"},
        {NPY("'|O'", "()"), "pickle"},
        {NPY("[('a', '<f4')]", "(1,)"), "records"},
        {"{'descr': '<f4', 'shape': (1,)}", "damaged"},
    };
    for (size_t i = 0; i < QRT_COUNTOF(cases); i++) {
        write_npy("a", 1, cases[i].text, "12345678", 8);
        assert_refused(load("a"), QRT_ERR_FORMAT, cases[i].words);
    }
    write_npy("a", 4, NPY("'<f4'", "(1, 1)"), "1234", 4);
    assert_refused(load("a"), QRT_ERR_FORMAT, "version is 4.0");
}

static void bad_safetensors_headers_are_refused(void **state)
{
    (void)state;
#define TENSOR(name, shape, range)                                                                 \
    "\"" name "\":{\"dtype\":\"F32\",\"shape\":" shape ",\"data_offsets\":" range "}"
    static const refusal cases[] = {
        {"{" TENSOR("a", "[3]", "[0,12]") "}", "truncated"},
        {"{" TENSOR("a", "[1]", "[0,4]") "}", "4 bytes after"},
        {"{" TENSOR("a", "[1]", "[0,8]") "}", "needs 4"},
        {"{" TENSOR("a", "[1]", "[4,8]") "}", "starts at 4"},
        {"{" TENSOR("a", "[2]", "[0,8]") "," TENSOR("b", "[2]", "[0,8]") "}", "starts at 0"},
        {"{" TENSOR("a", "[1]", "[0,4]") "," TENSOR("a", "[1]", "[4,8]") "}", "duplicate"},
        {"{" TENSOR("a", "[2,4611686018427387905]", "[0,8]") "}", "2^63"},
        {"{" TENSOR("a", "[-2,-1]", "[0,8]") "}", "valid"},
        {"{" TENSOR("a", "[2]", "[8,0]") "}", "valid"},
        {"{\"a\":7}", "valid"},
        {"{\"__metadata__\":{\"qrt.version\":\"9\"},\"a\":7}", "version is 9, and this qrt reads"},
    };
    for (size_t i = 0; i < QRT_COUNTOF(cases); i++) {
        write_safetensors("a", cases[i].text, "12345678", 8);
        assert_refused(load("a"), QRT_ERR_FORMAT, cases[i].words);
    }
    write_file("a", "\xff\xff\xff\xff\xff\xff\xff\xff{}", 10);
    assert_refused(load("a"), QRT_ERR_FORMAT, "the limit is 33554432");

    static char nested[QRT_MAX_JSON_VALUES + 8] = "{\"a\":";
    memset(nested + 5, '[', QRT_MAX_JSON_VALUES);
    write_safetensors("a", nested, "", 0);
    assert_refused(load("a"), QRT_ERR_FORMAT, "values; the limit is");
}

/* Follows docs/file-formats.md and not our writer: a uint8 tensor "r" of [1, 8], and `table`. */
static void write_by_the_book(const char *table, const uint8_t row[8])
{
    json_t *manifest =
        json_sprintf("{\"later\":[],\"tables\":[{\"name\":\"t\",%s}],\"tensors\":{\"r\":"
                     "{\"dtype\":\"uint8\",\"shape\":[1,8],\"xxh3\":\"%016" PRIx64 "\"}}}",
                     table, XXH3_64bits(row, 8));
    const uint64_t hash =
        XXH3_64bits_withSeed(json_string_value(manifest), json_string_length(manifest), 1);
    json_t *header =
        json_pack("{s:{s:s, s:o, s:o}, s:{s:s, s:[i,i], s:[i,i]}}", "__metadata__", "qrt.version",
                  "1", "qrt.manifest", manifest, "qrt.checksum", json_sprintf("%016" PRIx64, hash),
                  "r", "dtype", "U8", "shape", 1, 8, "data_offsets", 0, 8);
    char *text = json_dumps(header, 0);
    write_safetensors("t", text, row, 8);
    free(text);
    json_decref(header);
}

static void a_manifest_that_lies_is_refused(void **state)
{
    (void)state;
#define UINT4 "\"dtype\":\"uint4\",\"scale_dtype\":\"float16\","
    static const refusal cases[] = {
        {UINT4 "\"dim\":9,\"rows\":\"r\"", "9 columns"},
        {UINT4 "\"dim\":0,\"rows\":\"r\"", "dim is 0"},
        {UINT4 "\"dim\":8,\"rows\":\"x\"", "rank 2"},
        {UINT4 "\"dim\":8,\"rows\":\"r\",\"mapping\":\"r\"", "int32"},
        {UINT4 "\"dim\":8,\"rows\":\"r\",\"mapping\":\"x\"", "int32"},
        {UINT4 "\"dim\":8,\"rows\":\"r\",\"signed\":true", "signed"},
        {"\"dtype\":\"uint4\",\"dim\":8,\"rows\":\"r\"", "scale_dtype"},
        {"\"dtype\":\"float32\",\"dim\":2,\"rows\":\"r\"", "float32 tensor"},
        {"\"dtype\":\"int64\",\"dim\":1,\"rows\":\"r\"", "int64"},
    };
    const uint8_t good[8] = {1, 2, 3, 4, 0, 0x3C}, infinite[8] = {1, 2, 3, 4, 0, 0x7C};
    for (size_t i = 0; i < QRT_COUNTOF(cases); i++) {
        write_by_the_book(cases[i].text, good);
        assert_refused(load("t"), QRT_ERR_FORMAT, cases[i].words);
    }
    write_by_the_book(UINT4 "\"dim\":8,\"rows\":\"r\"", infinite);
    assert_refused(load("t"), QRT_ERR_FORMAT, "finite");
    write_by_the_book(UINT4 "\"dim\":8,\"rows\":\"r\"", good);
    assert_succeeds(load("t"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(other_kinds_of_file_are_named),   FILE_TEST(any_flipped_bit_or_cut_is_refused),
        FILE_TEST(bad_npy_headers_are_refused),     FILE_TEST(bad_safetensors_headers_are_refused),
        FILE_TEST(a_manifest_that_lies_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
