/* Clients run one model and one table group while both are updated. Every result is compared with
 * the oracle's, and memory is reported over time. See docs/serving.md. */
#include "common/cli.h"
#include "workload.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] = "Usage: soak [--seconds 600] [--clients 8] [--swap-ms 100]\n";

enum { REPORTS = 10, MAX_CLIENTS = 256, REQUESTS_PER_SESSION = 500, SWAPS_PER_REFRESH = 25 };
/* Memory is judged from the second report on, in a run that is long enough to have settled. */
#define MIN_JUDGED_SECONDS 300
#define ALLOWED_GROWTH 1.05

static struct {
    workload work;
    qrt_context *context;
    qrt_live_model *model;
    /* Reference counts keep a group alive for its requests. The lock only keeps it alive between
     * reading the pointer and retaining it. */
    pthread_mutex_t handover;
    qrt_op *group;
    qrt_table *table;         /* The group's that changes. Only the updater uses this. */
    _Atomic uint64_t version; /* Of both. The next may already be in place. */
    _Atomic uint64_t requests, on_devices, wrong, faults;
    atomic_bool stopping;
} server = {.handover = PTHREAD_MUTEX_INITIALIZER};

static qrt_op *retain_group(void)
{
    pthread_mutex_lock(&server.handover);
    qrt_op *group = qrt_op_retain(server.group);
    pthread_mutex_unlock(&server.handover);
    return group;
}

static void replace_group(qrt_op *group)
{
    pthread_mutex_lock(&server.handover);
    qrt_op *old = server.group;
    server.group = group;
    pthread_mutex_unlock(&server.handover);
    qrt_op_release(old);
}

/* The result must be that of a version that was current during the request. */
static void check(qrt_stream *stream, qrt_tensor *result, const batch *b, uint64_t first_version)
{
    qrt_tensor *got;
    cli_check(qrt_tensor_to(stream, result, "cpu", &got));
    const qrt_tensor_info *info = qrt_tensor_describe(got);
    bool right = false;
    for (uint64_t v = first_version; v <= server.version + 1 && !right; v++) {
        const qrt_tensor_info *wanted = qrt_tensor_describe(b->wanted[v % VARIANTS]);
        right = info->count == wanted->count &&
                memcmp(info->data, wanted->data, (size_t)info->count * sizeof(float)) == 0;
    }
    server.wrong += !right;
    server.requests++;
    qrt_tensor_release(got);
    qrt_tensor_release(result);
}

static void make_request(qrt_session *session, size_t number)
{
    qrt_stream *stream = qrt_session_stream(session);
    const uint64_t version = server.version;
    const batch *b = &(number % 2 ? server.work.of_group : server.work.of_model)[number % BATCHES];
    qrt_tensor *result = NULL;
    qrt_timing timing = {0};
    cli_check(qrt_stream_set_timing(stream, &timing));
    if (number % 2) {
        qrt_op *group = retain_group();
        cli_check(qrt_op_run(stream, group, b->inputs, 2, &result));
        qrt_op_release(group);
    } else {
        cli_check(qrt_session_call(session, b->inputs, 2, &result, 1));
    }
    cli_check(qrt_stream_set_timing(stream, NULL));
    server.on_devices += timing.launches > 0;
    check(stream, result, b, version);
}

/* Sessions come and go too. One client in four stays on the CPU, and half share its threads. */
static void *serve(void *arg)
{
    const size_t client = *(const size_t *)arg;
    while (!server.stopping) {
        qrt_stream *stream = cli_open_stream(server.context, client % 4 == 3 ? "cpu" : "auto");
        qrt_session *session;
        cli_check(qrt_stream_set_threads(stream, 1 + (int)client % 2));
        cli_check(qrt_session_follow(server.model, stream, &session));
        for (size_t i = 0; i < REQUESTS_PER_SESSION && !server.stopping; i++)
            make_request(session, client + i);
        qrt_session_release(session);
        qrt_stream_release(stream);
    }
    return NULL;
}

/* These take turns at a whole new model, or one whole table of it. */
static void refresh(uint64_t version)
{
    qrt_model *current = qrt_live_model_current(server.model);
    qrt_model *next = make_model(version, version % 2 ? current : NULL);
    cli_check(qrt_live_model_swap(server.model, next));
    qrt_model_release(next);
    qrt_model_release(current);
    server.table = make_group_table(version);
}

/* Most swaps apply a delta, and some of them warm up. */
static void swap(qrt_stream *stream)
{
    const uint64_t version = server.version + 1;
    qrt_table *old = server.table;
    if (version % SWAPS_PER_REFRESH == 0) {
        refresh(version);
    } else {
        cli_check(qrt_live_model_apply(server.model, server.work.model_deltas[version % VARIANTS]));
        cli_check(
            qrt_table_apply(old, server.work.group_deltas[version % VARIANTS], &server.table));
    }
    qrt_table_release(old);
    qrt_op *group = make_group(&server.work, server.table);
    if (version % 3 == 0)
        cli_check(qrt_op_warm_up(stream, group, server.work.of_group[BATCHES - 1].inputs, 2));
    replace_group(group);
    server.version = version;
}

static uint64_t resident_bytes(void)
{
    char line[128] = "", *rest;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        cli_fail("cannot read /proc/self/statm");
    (void)fclose(file);
    (void)strtoull(line, &rest, 10);
    return strtoull(rest, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static uint64_t report(FILE *out, double seconds)
{
    uint64_t on_devices = 0;
    for (size_t i = 2; i < qrt_device_count(server.context); i++) {
        qrt_health health;
        cli_check(qrt_device_health(server.context, qrt_device_describe(server.context, i)->name,
                                    &health));
        on_devices += health.table_bytes;
    }
    const uint64_t resident = resident_bytes();
    (void)fprintf(out,
                  "%7.0f %10" PRIu64 " %10" PRIu64 " %6" PRIu64 " %6" PRIu64 " %9" PRIu64
                  " %12.1f %14.2f\n",
                  seconds, server.requests, server.on_devices, server.version, server.wrong,
                  server.faults, (double)resident / 0x1p20, (double)on_devices / 0x1p20);
    (void)fflush(out);
    return resident;
}

static void count_fault(void *user, const char *message)
{
    (void)user;
    /* Tables that lose a race for a device's last room go to the CPU, as they should. */
    if (!strstr(message, "which has room for"))
        cli_note("%s", message);
    server.faults++;
}

/* A CPU that is said to be slow keeps only the smallest batches, even against PoCL. */
static void start_server(void)
{
    make_workload(&server.work);
    cli_check(qrt_context_create(QRT_PARAMS(qrt_context_params, .threads = 2), &server.context));
    cli_check(qrt_context_set_costs(server.context, "cpu",
                                    QRT_PARAMS(qrt_costs, .values_per_second = 2e7)));
    cli_check(qrt_context_set_log(server.context, count_fault, NULL));
    cli_check(qrt_device_set_table_budget(server.context, NULL, table_budget));
    qrt_model *model = make_model(0, NULL);
    cli_check(qrt_live_model_create(model, &server.model));
    qrt_model_release(model);
    server.table = make_group_table(0);
    server.group = make_group(&server.work, server.table);
}

typedef struct options {
    int64_t seconds, clients, swap_ms;
} options;

static options read_options(int argc, char **argv)
{
    static const struct option names[] = {{"seconds", required_argument, NULL, 's'},
                                          {"clients", required_argument, NULL, 'c'},
                                          {"swap-ms", required_argument, NULL, 'w'},
                                          {0}};
    options o = {600, 8, 100};
    for (int option; (option = cli_next_option(argc, argv, ":", names)) != -1;)
        if (option == 's')
            o.seconds = cli_parse_int("--seconds", optarg, 1, INT32_MAX);
        else if (option == 'c')
            o.clients = cli_parse_int("--clients", optarg, 1, MAX_CLIENTS);
        else
            o.swap_ms = cli_parse_int("--swap-ms", optarg, 1, 999);
    if (optind < argc)
        cli_usage_error("%s", usage);
    return o;
}

/* Swaps until the time is up. Returns how much the resident memory grew, as a factor. */
static double keep_swapping(FILE *out, const options *o)
{
    qrt_stream *stream = cli_open_stream(server.context, "auto");
    uint64_t resident[REPORTS + 1];
    (void)fputs("seconds   requests on devices  swaps  wrong fallbacks resident MiB device "
                "tables MiB\n",
                out);
    const double start = cli_seconds();
    for (int reports = 1; reports <= REPORTS; reports++) {
        do {
            usleep((useconds_t)o->swap_ms * 1000);
            swap(stream);
        } while (cli_seconds() - start < (double)o->seconds * reports / REPORTS);
        resident[reports] = report(out, cli_seconds() - start);
    }
    qrt_stream_release(stream);
    return (double)resident[REPORTS] / (double)resident[2];
}

int main(int argc, char **argv)
{
    FILE *out = cli_start("soak");
    const options o = read_options(argc, argv);
    start_server();
    pthread_t threads[MAX_CLIENTS];
    size_t clients[MAX_CLIENTS];
    for (size_t i = 0; i < (size_t)o.clients; i++) {
        clients[i] = i;
        if (pthread_create(&threads[i], NULL, serve, &clients[i]) != 0)
            cli_fail("cannot start client %zu", i);
    }
    const double growth = keep_swapping(out, &o);
    server.stopping = true;
    for (size_t i = 0; i < (size_t)o.clients; i++)
        pthread_join(threads[i], NULL);
    const bool has_devices = qrt_device_count(server.context) > 2;
    replace_group(NULL);
    qrt_table_release(server.table);
    qrt_live_model_release(server.model);
    qrt_context_release(server.context);
    free_workload(&server.work);
    if (server.wrong || !server.requests)
        cli_fail("%" PRIu64 " of %" PRIu64 " results were wrong", server.wrong, server.requests);
    if (has_devices && !server.on_devices)
        cli_fail("no request reached an OpenCL device");
    if (o.seconds >= MIN_JUDGED_SECONDS && growth > ALLOWED_GROWTH)
        cli_fail("resident memory grew by %.1f%%", 100 * (growth - 1));
    return cli_finish(CLI_SUCCESS);
}
