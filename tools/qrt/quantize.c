/* Two passes over the weights: a survey, which checks them and settles the size of every row, and
 * then the rounding. */
#include "commands.h"
#include "common/grid.h"
#include "progress.h"
#include "runs.h"
#include "selection.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>

typedef struct outcome {
    qrt_table_params params;
    uint64_t bytes;
    error_sums errors;
} outcome;

/* Static, so that every exit can remove the unfinished output. */
static struct {
    const char *input, *output, *device;
    const char **names;
    size_t name_count;
    qrt_table_params params;
    qrt_file *file;
    qrt_stream *stream, *host;
    qrt_file_writer *writer;
    selection chosen;
    outcome *outcomes;
} job;

static volatile sig_atomic_t stop_signal;

static void note_signal(int number)
{
    stop_signal = number;
}

/* Leaves alone a signal that the parent set to be ignored, as nohup does. */
static void handle_stop_signals(void (*handler)(int))
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct sigaction old;
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
}

static void release_writer(void)
{
    qrt_file_writer_release(job.writer);
    job.writer = NULL;
    handle_stop_signals(SIG_DFL);
}

static void start_writer(void)
{
    handle_stop_signals(note_signal);
    (void)atexit(release_writer);
    cli_check(qrt_file_writer_create(job.output, &job.writer));
}

static void stop_if_asked(void)
{
    if (!stop_signal)
        return;
    release_writer();
    (void)raise(stop_signal);
    exit(CLI_FAILURE);
}

static void parse_options(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},         {"output", required_argument, NULL, 'o'},
        {"tensor", required_argument, NULL, 't'}, {"bits", required_argument, NULL, 'b'},
        {"method", required_argument, NULL, 'm'}, {"scales", required_argument, NULL, 's'},
        {"device", required_argument, NULL, 'd'}, {0}};
    static const char *const bits[] = {"8", "4", "2", NULL};
    static const qrt_dtype dtypes[] = {QRT_UINT8, QRT_UINT4, QRT_UINT2};
    static const char *const methods[] = {"mse", "minmax", NULL};
    static const qrt_rounding roundings[] = {QRT_ROUNDING_MSE, QRT_ROUNDING_MINMAX};
    static const char *const scales[] = {"f16", "f32", "auto", NULL};
    static const qrt_dtype scale_dtypes[] = {QRT_FLOAT16, QRT_FLOAT32, QRT_DTYPE_DEFAULT};

    job.params.size = sizeof job.params;
    job.names = (const char **)cli_calloc((size_t)argc, sizeof *job.names);
    for (int option = 0; (option = next_option(argc, argv, ":ho:", options, results)) != -1;)
        if (option == 'o')
            job.output = optarg;
        else if (option == 't')
            job.names[job.name_count++] = optarg;
        else if (option == 'b')
            job.params.dtype = dtypes[cli_parse_choice("--bits", optarg, bits)];
        else if (option == 'm')
            job.params.rounding = roundings[cli_parse_choice("--method", optarg, methods)];
        else if (option == 's')
            job.params.scale_dtype = scale_dtypes[cli_parse_choice("--scales", optarg, scales)];
        else
            job.device = optarg;
    job.input = file_argument(argc, argv);
    if (!job.output || !job.output[0])
        cli_usage_error("quantize needs -o OUT, the file to write");
}

static void refuse_to_replace(const char *path)
{
    if (cli_is_same_file(job.output, path))
        cli_usage_error("-o %s is the input %s, whose weights would be lost; name another file",
                        job.output, path);
}

static void create_streams(void)
{
    qrt_context *context = NULL;
    cli_check(qrt_context_create(NULL, &context));
    job.stream = cli_open_stream(context, job.device);
    cli_check(qrt_stream_create(context, "cpu", &job.host));
    qrt_context_release(context);
}

static void check_tensor(qrt_status status, const qrt_file_tensor *tensor)
{
    if (status != QRT_OK)
        cli_fail("%s: tensor '%s': %s", tensor->path, tensor->name, qrt_last_error());
}

static void survey_tensor(const qrt_file_tensor *tensor, outcome *result, progress *shown)
{
    if (tensor->shape[0] > QRT_MAX_ROWS || tensor->shape[1] > QRT_MAX_DIM)
        cli_fail("%s: tensor '%s' is %s; the limit is [%d, %d]", tensor->path, tensor->name,
                 cli_format_shape(tensor->rank, tensor->shape).text, QRT_MAX_ROWS, QRT_MAX_DIM);
    qrt_table_survey *survey = NULL;
    cli_check(qrt_table_survey_create(&job.params, &survey));
    for (runs r = runs_start(job.host, job.file, tensor); runs_next(&r);) {
        check_tensor(qrt_table_survey_add(job.stream, survey, r.weights), tensor);
        progress_advance(shown, r.bytes);
        stop_if_asked();
    }
    result->params = *qrt_table_survey_params(survey);
    qrt_table_survey_release(survey);
    cli_check(qrt_file_writer_plan(job.writer, tensor->name, tensor->shape[0], tensor->shape[1],
                                   &result->params));
}

static void quantize_tensor(const qrt_file_tensor *tensor, outcome *result, progress *shown)
{
    for (runs r = runs_start(job.host, job.file, tensor); runs_next(&r);) {
        qrt_table *run = NULL;
        check_tensor(runs_quantize(&r, job.stream, &result->params, &result->errors, &run), tensor);
        cli_check(qrt_file_writer_append(job.writer, tensor->name, run));
        result->bytes += (uint64_t)(r.end - r.begin) * qrt_table_describe(run)->row_bytes;
        qrt_table_release(run);
        progress_advance(shown, r.bytes);
        stop_if_asked();
    }
}

static void run_pass(const char *activity,
                     void (*visit)(const qrt_file_tensor *, outcome *, progress *))
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < job.chosen.count; i++)
        bytes += job.chosen.tensors[i]->bytes;
    progress shown = progress_start(activity, bytes);
    for (size_t i = 0; i < job.chosen.count; i++)
        visit(job.chosen.tensors[i], &job.outcomes[i], &shown);
}

static void print_outcomes(FILE *results)
{
    grid g = grid_start("lrrllrrrrr",
                        (const char *[]){"table", "rows", "dim", "dtype", "scales", "before",
                                         "after", "ratio", "rel. error", "max error"});
    for (size_t i = 0; i < job.chosen.count; i++) {
        const qrt_file_tensor *tensor = job.chosen.tensors[i];
        const outcome *result = &job.outcomes[i];
        const error_sums *e = &result->errors;
        grid_add(&g, "%s", tensor->name);
        grid_add(&g, "%" PRId64, tensor->shape[0]);
        grid_add(&g, "%" PRId64, tensor->shape[1]);
        grid_add(&g, "%s", qrt_dtype_name(result->params.dtype));
        grid_add(&g, "%s", qrt_dtype_name(result->params.scale_dtype));
        grid_add(&g, "%s", cli_format_bytes(tensor->bytes).text);
        grid_add(&g, "%s", cli_format_bytes(result->bytes).text);
        grid_add(&g, "%.2fx", (double)tensor->bytes / (double)result->bytes);
        grid_add(&g, "%.3g",
                 e->squared_error > 0 ? sqrt(e->squared_error / e->squared_weights) : 0);
        grid_add(&g, "%.3g", e->max_error);
    }
    grid_finish(&g, results);
}

void quantize_command(int argc, char **argv, FILE *results)
{
    parse_options(argc, argv, results);
    cli_check(qrt_file_open(job.input, &job.file));
    refuse_to_replace(job.input);
    for (size_t i = 0; i < qrt_file_describe(job.file)->tensor_count; i++)
        refuse_to_replace(qrt_file_tensor_at(job.file, i)->path);
    create_streams();
    job.chosen = select_tensors(job.file, job.input, job.names, job.name_count);
    job.outcomes = cli_calloc(job.chosen.count, sizeof *job.outcomes);

    start_writer();
    run_pass("checking", survey_tensor);
    run_pass("quantizing", quantize_tensor);
    cli_check(qrt_file_writer_commit(job.writer));
    release_writer();
    cli_note("wrote %s", job.output);
    print_outcomes(results);

    free(job.outcomes);
    free((void *)job.chosen.tensors);
    free((void *)job.names);
    qrt_stream_release(job.host);
    qrt_stream_release(job.stream);
    qrt_file_release(job.file);
}
