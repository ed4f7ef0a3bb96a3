/* Reading the files that weights come in. */
#include "support_files.h"

#include "core/memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const float six[] = {1, 2, 3, 4, 5, 6};

static void assert_holds_six(const char *path, const char *name)
{
    qrt_file *file = NULL;
    qrt_tensor *tensor = NULL;
    assert_succeeds(qrt_file_open(path, &file));
    assert_succeeds(qrt_file_read_tensor(file, name, &tensor));
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    assert_true(info->dtype == QRT_FLOAT32 && info->rank == 2);
    assert_true(info->shape[0] == 2 && info->shape[1] == 3);
    assert_memory_equal(info->data, six, sizeof six);
    qrt_tensor_release(tensor);
    qrt_file_release(file);
}

static void npy_headers_vary(void **state)
{
    (void)state;
    static const char *const headers[] = {
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }      \n",
        "{\"shape\":(2,3,),\"fortran_order\":False,\"descr\":\"=f4\"}",
        "{ 'descr' : '<f4' , 'fortran_order' : False , 'shape' : ( 2L , 3L ) }\n",
    };
    for (int version = 1; version <= 3; version++)
        for (size_t i = 0; i < QRT_COUNTOF(headers); i++) {
            write_npy("a", version, headers[i], six, sizeof six);
            assert_holds_six("a", NULL);
        }
}

/* Reads rows [1, rows - 1) of a [rows, b, c] array of patterned bytes, stored as asked. */
static void check_npy_layout(size_t rows, size_t b, size_t c, const char *code, bool fortran,
                             bool big_endian)
{
    const size_t element = (size_t)(code[1] - '0'), count = rows * b * c, row = b * c * element;
    uint8_t *wanted = malloc(rows * row), *stored = malloc(rows * row), *got = malloc(rows * row);
    assert_true(wanted && stored && got);
    for (size_t i = 0; i < count; i++) {
        const size_t place = fortran ? i / (b * c) + rows * (i / c % b + b * (i % c)) : i;
        for (size_t k = 0; k < element; k++) {
            wanted[i * element + k] = (uint8_t)((i * element + k) * 2654435761U >> 13);
            stored[place * element + (big_endian ? element - 1 - k : k)] = wanted[i * element + k];
        }
    }
    char header[128];
    (void)snprintf(header, sizeof header,
                   "{'descr': '%c%s', 'fortran_order': %s, 'shape': (%zu, %zu, %zu)}",
                   big_endian ? '>' : '<', code, fortran ? "True" : "False", rows, b, c);
    write_npy("a", 1, header, stored, rows * row);
    qrt_file *file = NULL;
    assert_succeeds(qrt_file_open("a", &file));
    assert_succeeds(qrt_file_read_rows(file, NULL, 1, (int64_t)rows - 1, got, (rows - 2) * row));
    assert_int_equal(memcmp(got, wanted + row, (rows - 2) * row), 0);
    qrt_file_release(file);
    free(wanted);
    free(stored);
    free(got);
}

static void npy_comes_in_any_order(void **state)
{
    (void)state;
    static const char *const codes[] = {"u1", "f2", "f4", "f8"};
    static const size_t shapes[][3] = {{3, 1, 1}, {5, 7, 11}, {20000, 3, 1}, {2200, 1, 37}};
    for (size_t s = 0; s < QRT_COUNTOF(shapes); s++)
        for (size_t c = 0; c < QRT_COUNTOF(codes); c++)
            for (int form = 0; form < 4; form++)
                check_npy_layout(shapes[s][0], shapes[s][1], shapes[s][2], codes[c], form & 1,
                                 form & 2);
}

#define SIX "\"w\":{\"dtype\":\"F32\",\"shape\":[2,3],\"data_offsets\":[0,24]}"

/* Lengths of 123 and 640 make a file start like JSON and like a pickle. */
static void safetensors_headers_vary(void **state)
{
    (void)state;
    static const char *const headers[] = {"{" SIX "}", "\n {\"__metadata__\":null," SIX "}",
                                          "{" SIX ",\"__metadata__\":{\"n\":1,\"s\":\"\\u0000\"}}"};
    static const uint64_t lengths[] = {101, 123, 640};
    for (size_t i = 0; i < QRT_COUNTOF(headers); i++)
        for (size_t j = 0; j < 2 * QRT_COUNTOF(lengths); j++) {
            const uint64_t length = lengths[j / 2];
            char data[1024];
            memset(data, j % 2 ? ' ' : 0, sizeof data);
            memcpy(data, &length, 8);
            memcpy(data + 8, headers[i], strlen(headers[i]));
            memcpy(data + 8 + length, six, sizeof six);
            write_file("a", data, 8 + length + sizeof six);
            assert_holds_six("a", NULL);
        }
}

static void other_tensors_are_listed_and_left_alone(void **state)
{
    (void)state;
    uint8_t data[28] = {0};
    memcpy(data, six, sizeof six);
    write_safetensors("a",
                      "{\"__metadata__\":{\"format\":\"pt\"},"
                      "\"fp4\":{\"dtype\":\"F4\",\"shape\":[6],\"data_offsets\":[24,27]},"
                      "\"none\":{\"dtype\":\"I64\",\"shape\":[0,5],\"data_offsets\":[24,24]},"
                      "\"one\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[27,28]}," SIX "}",
                      data, sizeof data);
    assert_holds_six("a", "w");

    qrt_file *file = NULL;
    qrt_tensor *tensor = NULL;
    qrt_table *table = NULL;
    assert_succeeds(qrt_file_open("a", &file));
    assert_int_equal(qrt_file_describe(file)->tensor_count, 4);
    assert_int_equal(qrt_file_describe(file)->version, 0);
    assert_string_equal(qrt_file_tensor_at(file, 0)->type, "F4");
    assert_null(qrt_file_tensor_at(file, 4));
    assert_string_equal(qrt_file_metadata_at(file, 0)->value, "pt");
    assert_refused(qrt_file_read_tensor(file, "fp4", &tensor), QRT_ERR_TYPE, "F4");
    assert_refused(qrt_file_read_tensor(file, NULL, &tensor), QRT_ERR_ARGUMENT, "\"one\", \"w\"");
    assert_refused(qrt_file_read_table(file, "w", &table), QRT_ERR_FORMAT, "qrt quantize");
    assert_succeeds(qrt_file_read_rows(file, "none", 0, 0, NULL, 0));
    assert_refused(qrt_file_read_rows(file, "w", 1, 3, data, 24), QRT_ERR_ARGUMENT, "[1, 3)");
    assert_refused(qrt_file_read_rows(file, "w", 0, 1, data, 24), QRT_ERR_ARGUMENT, "take 12");

    assert_int_equal(truncate("a", 100), 0);
    assert_refused(qrt_file_read_tensor(file, "w", &tensor), QRT_ERR_FORMAT, "truncated");
    assert_null(tensor);
    qrt_file_release(file);
}

static qrt_status open_index(const char *weight_map)
{
    char text[256];
    const int bytes = /* As Notepad saves it. */
        snprintf(text, sizeof text, "\xEF\xBB\xBF{\r\n  \"weight_map\": {%s}\r\n}", weight_map);
    write_file("mon modèle/index.json", text, (size_t)bytes);
    qrt_file *file = NULL;
    const qrt_status status = qrt_file_open("mon modèle/index.json", &file);
    qrt_file_release(file);
    return status;
}

static void shards_are_found_beside_their_index(void **state)
{
    (void)state;
    assert_int_equal(mkdir("mon modèle", 0700), 0);
    write_safetensors("mon modèle/1",
                      "{\"v\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}}", six, 1);
    write_safetensors("mon modèle/2", "{" SIX "}", six, sizeof six);
    assert_succeeds(open_index("\"v\": \"1\", \"w\": \"./2\""));
    assert_holds_six("mon modèle/index.json", "w");

    assert_refused(open_index("\"w\": \"1\""), QRT_ERR_FORMAT, "shard 1 lacks tensor \"w\"");
    assert_refused(open_index("\"w\": \"3\""), QRT_ERR_IO, "index.json: 3: cannot open");
    assert_refused(open_index("\"w\": 2"), QRT_ERR_FORMAT, "has no shard");
    assert_refused(open_index("\"w\": \"index.json\""), QRT_ERR_FORMAT, "must be a safetensors");
    assert_refused(open_index("\"w\": \"../mon modèle/2\""), QRT_ERR_FORMAT, "must lie in");
    assert_refused(open_index("\"w\": \".//2\""), QRT_ERR_FORMAT, "must lie in");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(npy_headers_vary),
        FILE_TEST(npy_comes_in_any_order),
        FILE_TEST(safetensors_headers_vary),
        FILE_TEST(other_tensors_are_listed_and_left_alone),
        FILE_TEST(shards_are_found_beside_their_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
