/* qrt serve: lays out a model repository for one file, and runs Triton on it. */
#include "commands.h"
#include "common/stores.h"
#include "sample_request.h"
#include "triton_server.h"

#include <ctype.h>
#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A longer request goes into a file. */
#define MAX_INLINE_BYTES 1500

typedef struct request {
    const char *model, *name, *device, *deltas, *triton, *store;
    int64_t threads, memory_limit, instances, cache_bytes;
    triton_server server;
} request;

static void read_option(request *r, int option)
{
    int *ports = r->server.ports;
    if (option == 'n')
        r->name = optarg;
    else if (option == 'd')
        r->device = optarg;
    else if (option == 'D')
        r->deltas = optarg;
    else if (option == 'T')
        r->triton = optarg;
    else if (option == 's')
        r->store = optarg;
    else if (option == 'c')
        r->cache_bytes = cli_parse_int("--cache-bytes", optarg, 1, INT64_MAX);
    else if (option == 'v')
        r->server.is_verbose = true;
    else if (option == 't')
        r->threads = cli_parse_int("--threads", optarg, 1, QRT_MAX_THREADS);
    else if (option == 'i')
        r->instances = cli_parse_int("--instances", optarg, 1, QRT_MAX_THREADS);
    else if (option == 'l')
        r->memory_limit = cli_parse_int("--memory-limit", optarg, 1, INT64_MAX);
    else if (option == 'p')
        ports[HTTP_PORT] = (int)cli_parse_int("--port", optarg, 0, UINT16_MAX);
    else if (option == 'g')
        ports[GRPC_PORT] = (int)cli_parse_int("--grpc-port", optarg, 0, UINT16_MAX);
    else
        ports[METRICS_PORT] = (int)cli_parse_int("--metrics-port", optarg, 0, UINT16_MAX);
}

static request parse_request(int argc, char **argv, FILE *results)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'},
                                            {"name", required_argument, NULL, 'n'},
                                            {"port", required_argument, NULL, 'p'},
                                            {"grpc-port", required_argument, NULL, 'g'},
                                            {"metrics-port", required_argument, NULL, 'm'},
                                            {"device", required_argument, NULL, 'd'},
                                            {"threads", required_argument, NULL, 't'},
                                            {"instances", required_argument, NULL, 'i'},
                                            {"memory-limit", required_argument, NULL, 'l'},
                                            {"deltas", required_argument, NULL, 'D'},
                                            {"store", required_argument, NULL, 's'},
                                            {"cache-bytes", required_argument, NULL, 'c'},
                                            {"triton", required_argument, NULL, 'T'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {0}};
    request r = {.device = "auto", .instances = 1};
    for (int i = 0; i < PORT_COUNT; i++)
        r.server.ports[i] = USUAL_PORT;
    for (int option; (option = next_option(argc, argv, ":h", options, results)) != -1;)
        read_option(&r, option);
    r.model = file_argument(argc, argv);
    return r;
}

/* It becomes part of a path and of a URL. */
static char *choose_name(const request *r)
{
    char *name = cli_format("%s", r->name ? r->name : basename(r->model));
    char *extension = r->name ? NULL : strrchr(name, '.');
    if (extension && extension != name)
        *extension = '\0';
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-' && (*at != '.' || at == name))
            *at = '_';
    if (r->name && (!*name || strcmp(name, r->name) != 0))
        cli_usage_error("--name is '%s'; it must be letters, digits, '-', '_' and '.'", r->name);
    return name;
}

static char *scratch;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void make_scratch(void)
{
    const char *parent = getenv("TMPDIR");
    scratch = cli_format("%s/qrt-serve-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(scratch) || atexit(remove_scratch))
        cli_fail("cannot create %s: %s", scratch, strerror(errno));
}

/* These three take over the path. */
static void make_directory(char *path)
{
    if (mkdir(path, 0700) != 0)
        cli_fail("cannot create %s: %s", path, strerror(errno));
    free(path);
}

static void make_link(char *path, const char *target)
{
    char *absolute = realpath(target, NULL);
    if (!absolute || symlink(absolute, path) != 0)
        cli_fail("%s: %s", target, strerror(errno));
    free(absolute);
    free(path);
}

static void write_file(char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0)
        cli_fail("cannot write %s: %s", path, strerror(errno));
    free(path);
}

/* Frees `config`, and gives a longer one. A NULL value adds nothing. */
static char *with_parameter(char *config, const char *key, const char *value)
{
    if (!value)
        return config;
    if (strpbrk(value, "\"\\\n"))
        cli_usage_error("the %s must hold no quote, backslash or line break", key);
    char *longer = cli_format("%sparameters { key: \"%s\" value { string_value: \"%s\" } }\n",
                              config, key, value);
    free(config);
    return longer;
}

/* 0 adds nothing. */
static char *with_number(char *config, const char *key, int64_t value)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%jd", (intmax_t)value);
    return with_parameter(config, key, value ? text : NULL);
}

static void lay_out_repository(const request *r, const char *name)
{
    make_directory(cli_format("%s/models", scratch));
    make_directory(cli_format("%s/models/%s", scratch, name));
    make_directory(cli_format("%s/models/%s/1", scratch, name));
    make_link(cli_format("%s/models/%s/1/model.safetensors", scratch, name), r->model);
    if (r->deltas)
        make_link(cli_format("%s/models/%s/1/deltas", scratch, name), r->deltas);
    char *config = cli_format("backend: \"qrt\"\ninstance_group { kind: KIND_CPU count: %jd }\n",
                              (intmax_t)r->instances);
    config = with_parameter(config, "device", r->device);
    config = with_parameter(config, "store", r->store);
    config = with_number(config, "threads", r->threads);
    config = with_number(config, "memory_limit", r->memory_limit);
    config = with_number(config, "cache_bytes", r->cache_bytes);
    write_file(cli_format("%s/models/%s/config.pbtxt", scratch, name), config);
    free(config);
}

static void print_quoted(const char *text, FILE *results)
{
    (void)fputc('\'', results);
    for (; *text; text++)
        (void)(*text == '\'' ? fputs("'\\''", results) : fputc(*text, results));
    (void)fputc('\'', results);
}

static void announce(const int *ports, const char *name, const char *body, FILE *results)
{
    (void)fprintf(results,
                  "Serving \"%s\" until Ctrl-C.\n"
                  "  HTTP     127.0.0.1:%d\n"
                  "  gRPC     127.0.0.1:%d\n"
                  "  Metrics  http://127.0.0.1:%d/metrics\n\n"
                  "curl http://127.0.0.1:%d/v2/models/%s%s",
                  name, ports[HTTP_PORT], ports[GRPC_PORT], ports[METRICS_PORT], ports[HTTP_PORT],
                  name, body ? "/infer -d " : "");
    if (body && strlen(body) <= MAX_INLINE_BYTES) {
        print_quoted(body, results);
    } else if (body) {
        char *argument = cli_format("@%s/request.json", scratch);
        write_file(cli_format("%s", argument + 1), body);
        print_quoted(argument, results);
        free(argument);
    }
    (void)fputc('\n', results);
    (void)fflush(results);
}

void serve_command(int argc, char **argv, FILE *results)
{
    request r = parse_request(argc, argv, results);
    char *name = choose_name(&r);
    qrt_stream_release(cli_open_stream(NULL, r.device));
    qrt_model *model = NULL;
    cli_check(load_model_from(r.model, r.store, (size_t)r.cache_bytes, &model));
    find_triton(&r.server, r.triton);
    char *body = sample_request(model);
    qrt_model_release(model);

    make_scratch();
    lay_out_repository(&r, name);
    choose_ports(&r.server);
    char *repository = cli_format("%s/models", scratch);
    if (start_triton(&r.server, repository)) {
        announce(r.server.ports, name, body, results);
        wait_for_triton(&r.server);
    }
    free(repository);
    free(body);
    free(name);
    free(r.server.program);
    free(r.server.backends);
}
