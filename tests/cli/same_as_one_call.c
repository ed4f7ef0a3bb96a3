/* Succeeds if a table that "qrt quantize" streamed equals one made by a single library call.
 * Usage: same_as_one_call WEIGHTS TABLE_FILE */
#include "common/cli.h"

#include <qrt/qrt.h>

#include <string.h>

int main(int argc, char **argv)
{
    cli_start("same_as_one_call");
    if (argc != 3)
        cli_usage_error("name the weights and the table file");
    qrt_file *file = NULL;
    qrt_tensor *weights = NULL;
    qrt_stream *stream = NULL;
    qrt_table *streamed = NULL, *whole = NULL;
    cli_check(qrt_file_open(argv[1], &file));
    cli_check(qrt_file_read_tensor(file, NULL, &weights));
    cli_check(qrt_table_load(argv[2], NULL, &streamed));
    const qrt_table_info *a = qrt_table_describe(streamed);
    cli_check(qrt_stream_create(NULL, "cpu", &stream));
    cli_check(qrt_table_quantize(stream, weights, QRT_PARAMS(qrt_table_params, .dtype = a->dtype),
                                 &whole));
    const qrt_table_info *b = qrt_table_describe(whole);
    const bool same = a->rows == b->rows && a->dim == b->dim && a->scale_dtype == b->scale_dtype &&
                      memcmp(a->data, b->data, (size_t)a->rows * a->row_bytes) == 0;
    qrt_table_release(whole);
    qrt_table_release(streamed);
    qrt_stream_release(stream);
    qrt_tensor_release(weights);
    qrt_file_release(file);
    return same ? CLI_SUCCESS : CLI_FAILURE;
}
