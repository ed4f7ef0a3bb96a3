/* qrt run: from npy files, through a model, to npy files. */
#include "commands.h"
#include "common/grid.h"
#include "common/stores.h"
#include "model_inputs/inputs.h"
#include "model_inputs/text.h"
#include "output_files.h"

#include <qrt/quantize.h>

#include <stdlib.h>

typedef struct request {
    const char *model, *directory, *device, *store;
    text_list files;
} request;

static request parse_request(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},         {"input", required_argument, NULL, 'i'},
        {"output", required_argument, NULL, 'o'}, {"device", required_argument, NULL, 'd'},
        {"store", required_argument, NULL, 's'},  {0}};
    request r = {.device = "auto"};
    for (int option; (option = next_option(argc, argv, ":ho:", options, results)) != -1;)
        if (option == 'i')
            text_list_add(&r.files, optarg);
        else if (option == 'o')
            r.directory = optarg;
        else if (option == 's')
            r.store = optarg;
        else
            r.device = optarg;
    r.model = file_argument(argc, argv);
    if (!r.directory || !r.directory[0])
        cli_usage_error("run needs -o DIR, the directory to write the outputs into");
    return r;
}

static void require_inputs(const qrt_graph_info *graph, const char *const *paths)
{
    name_list missing = {0};
    for (size_t i = 0; i < graph->input_count; i++)
        if (!paths[i])
            name_list_add(&missing, graph->inputs[i].name);
    if (missing.text[0])
        cli_usage_error("give --input NAME=FILE for: %s", missing.text);
}

/* An npy file holds no qparams and no bfloat16. */
static void make_storable(qrt_stream *stream, qrt_tensor **tensor)
{
    const qrt_tensor_info *info = qrt_tensor_describe(*tensor);
    qrt_tensor *floats = NULL;
    cli_check(qrt_stream_set_device(stream, "cpu"));
    if (info->qparams.scale != 0 || info->qparams.channels)
        cli_check(qrt_dequantize(stream, *tensor, &floats));
    else if (info->dtype == QRT_BFLOAT16)
        cli_check(qrt_cast(stream, *tensor, QRT_FLOAT32, &floats));
    else
        return;
    qrt_tensor_release(*tensor);
    *tensor = floats;
}

static qrt_tensor **compute(const qrt_model *model, qrt_stream *stream, const char *const *paths)
{
    const qrt_graph_info *graph = qrt_graph_describe(qrt_model_graph(model));
    qrt_tensor **inputs = read_input_files(qrt_model_graph(model), paths);
    qrt_tensor **outputs = (qrt_tensor **)cli_calloc(graph->output_count, sizeof(void *));
    qrt_session *session = NULL;
    cli_check(qrt_session_create(model, stream, &session));
    cli_check(qrt_session_call(session, inputs, graph->input_count, outputs, graph->output_count));
    for (size_t i = 0; i < graph->output_count; i++)
        make_storable(stream, &outputs[i]);
    qrt_session_release(session);
    release_tensors(inputs, graph->input_count);
    return outputs;
}

static void print_outputs(const qrt_graph_info *graph, qrt_tensor *const *outputs,
                          const output_files *files, FILE *results)
{
    grid g = grid_start("llll", (const char *[]){"output", "dtype", "shape", "file"});
    for (size_t i = 0; i < graph->output_count; i++) {
        const qrt_tensor_info *info = qrt_tensor_describe(outputs[i]);
        grid_add(&g, "%s", graph->outputs[i].name);
        grid_add(&g, "%s", qrt_dtype_name(info->dtype));
        grid_add(&g, "%s", cli_format_shape(info->rank, info->shape).text);
        grid_add(&g, "%s", files->paths[i]);
    }
    grid_finish(&g, results);
}

void run_command(int argc, char **argv, FILE *results)
{
    const request r = parse_request(argc, argv, results);
    qrt_stream *stream = cli_open_stream(NULL, r.device);
    qrt_model *model = NULL;
    cli_check(load_model_from(r.model, r.store, 0, &model));
    const qrt_graph_info *graph = qrt_graph_describe(qrt_model_graph(model));
    const char **paths = find_input_files(qrt_model_graph(model), &r.files);
    require_inputs(graph, paths);

    output_files files = name_output_files(r.directory, graph);
    refuse_to_replace(&files, r.model);
    for (size_t i = 0; i < graph->input_count; i++)
        refuse_to_replace(&files, paths[i]);
    qrt_tensor **outputs = compute(model, stream, paths);
    write_output_files(&files, outputs);
    print_outputs(graph, outputs, &files, results);

    output_files_release(&files);
    release_tensors(outputs, graph->output_count);
    free((void *)paths);
    free((void *)r.files.items);
    qrt_model_release(model);
    qrt_stream_release(stream);
}
