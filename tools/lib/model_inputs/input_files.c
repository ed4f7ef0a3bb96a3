#include "common/cli.h"
#include "model_inputs/inputs.h"
#include "model_inputs/text.h"

#include <qrt/quantize.h>

#include <stdlib.h>
#include <string.h>

void text_list_add(text_list *list, const char *text)
{
    const char **items =
        (const char **)realloc((void *)list->items, (list->count + 1) * sizeof *items);
    if (!items)
        cli_fail("out of memory");
    list->items = items;
    list->items[list->count++] = text;
}

/* Names and paths may both hold '=', so the longest name that fits decides. */
static size_t find_input(const qrt_graph_info *graph, const char *option, const char **path)
{
    size_t found = 0;
    name_list names = {0};
    *path = NULL;
    for (size_t i = 0; i < graph->input_count; i++) {
        const char *name = graph->inputs[i].name;
        const size_t bytes = strlen(name);
        name_list_add(&names, name);
        if (strncmp(option, name, bytes) == 0 && option[bytes] == '=' &&
            (!*path || *path < option + bytes + 1)) {
            found = i;
            *path = option + bytes + 1;
        }
    }
    if (!*path && graph->input_count == 1 && !strchr(option, '='))
        *path = option;
    if (!*path)
        cli_usage_error("--input is '%s'; it must be NAME=FILE, and the model's inputs are: %s",
                        option, names.text);
    return found;
}

const char **find_input_files(const qrt_graph *graph, const text_list *files)
{
    const qrt_graph_info *info = qrt_graph_describe(graph);
    const char **paths = (const char **)cli_calloc(info->input_count, sizeof *paths);
    for (size_t i = 0; i < files->count; i++) {
        const char *path = NULL;
        const size_t input = find_input(info, files->items[i], &path);
        if (paths[input])
            cli_usage_error("input '%s' is given twice", info->inputs[input].name);
        paths[input] = path;
    }
    return paths;
}

static bool is_float(qrt_dtype dtype)
{
    return dtype == QRT_FLOAT32 || dtype == QRT_FLOAT64 || dtype == QRT_FLOAT16 ||
           dtype == QRT_BFLOAT16;
}

static qrt_tensor *converted(const qrt_tensor *tensor, const char *path, const qrt_node_info *input)
{
    const qrt_dtype from = qrt_tensor_describe(tensor)->dtype, to = input->form->dtype;
    if (from == to)
        return qrt_tensor_retain(tensor);
    qrt_tensor *result = NULL;
    if (to == QRT_FLOAT32 || to == QRT_FLOAT64) {
        qrt_stream *stream = cli_open_stream(NULL, "cpu");
        cli_check(qrt_cast(stream, tensor, to, &result));
        qrt_stream_release(stream);
    } else if (is_float(from) || is_float(to)) {
        cli_fail("%s: the array is %s, but input '%s' is %s", path, qrt_dtype_name(from),
                 input->name, qrt_dtype_name(to));
    } else if (qrt_tensor_convert_integers(tensor, input->name, to, &result) != QRT_OK) {
        cli_fail("%s: %s", path, qrt_last_error());
    }
    return result;
}

static qrt_tensor *read_input(const char *path, const qrt_node_info *input)
{
    qrt_file *file = NULL;
    qrt_tensor *stored = NULL;
    cli_check(qrt_file_open(path, &file));
    const bool has_several = qrt_file_describe(file)->tensor_count > 1;
    cli_check(qrt_file_read_tensor(file, has_several ? input->name : NULL, &stored));
    qrt_file_release(file);
    qrt_tensor *tensor = converted(stored, path, input);
    qrt_tensor_release(stored);
    return tensor;
}

qrt_tensor **read_input_files(const qrt_graph *graph, const char *const *paths)
{
    const qrt_graph_info *info = qrt_graph_describe(graph);
    qrt_tensor **tensors = (qrt_tensor **)cli_calloc(info->input_count, sizeof(void *));
    for (size_t i = 0; i < info->input_count; i++)
        if (paths[i])
            tensors[i] = read_input(paths[i], qrt_graph_node(graph, info->inputs[i].value));
    return tensors;
}

void release_tensors(qrt_tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        qrt_tensor_release(tensors[i]);
    free((void *)tensors);
}
