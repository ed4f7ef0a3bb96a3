/* libqrt_valkey from C, on a server of its own, with each allocation failing in turn. The tests in
 * Python cover clusters and faults of the store. */
#include "../unit/support_files.h"

#include <qrt/delta.h>
#include <qrt/valkey.h>

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 1500, DIM = 16, NO_SERVER = 77 };

static _Thread_local long countdown;
static pid_t server;
static char url[64];

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t bytes), *__wrap_realloc(void *memory, size_t bytes);

void *__wrap_calloc(size_t count, size_t size)
{
    return countdown && !--countdown ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t bytes)
{
    return countdown && !--countdown ? NULL : __real_realloc(memory, bytes);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Makes the call fail at its first allocation, then at its second, and so on until it succeeds. */
#define UNTIL_IT_SUCCEEDS(call)                                                                    \
    for (long nth = 1;; nth++) {                                                                   \
        countdown = nth;                                                                           \
        const qrt_status status = (call);                                                          \
        countdown = 0;                                                                             \
        if (status == QRT_OK)                                                                      \
            break;                                                                                 \
        assert_refused(status, QRT_ERR_MEMORY, "out of memory");                                   \
    }

static int free_port(void)
{
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(probe, (struct sockaddr *)&place, sizeof place), 0);
    assert_int_equal(getsockname(probe, (struct sockaddr *)&place, &(socklen_t){sizeof place}), 0);
    close(probe);
    return ntohs(place.sin_port);
}

/* The server ends with this process. Skips the test if none is installed. */
static void start_server(qrt_row_cache *cache)
{
    char port[8];
    (void)snprintf(port, sizeof port, "%d", free_port());
    (void)snprintf(url, sizeof url, "redis://127.0.0.1:%s", port);
    if (!(server = fork())) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int i = 0; i < 2; i++)
            execlp(i ? "redis-server" : "valkey-server", "server", "--bind", "127.0.0.1", "--port",
                   port, "--save", "", "--logfile", "/dev/null", NULL);
        _exit(NO_SERVER);
    }
    const qrt_valkey_params params = {sizeof params, cache, .deadline_seconds = 0.1};
    qrt_table *none;
    for (int status = 0; qrt_valkey_connect(url, "absent", &params, &none) == QRT_ERR_IO;)
        if (waitpid(server, &status, WNOHANG) == server) {
            assert_int_equal(WEXITSTATUS(status), NO_SERVER);
            skip();
        }
}

static void assert_same_rows(qrt_stream *stream, const qrt_table *remote, const qrt_table *local)
{
    qrt_tensor *keys, *got = NULL, *want = NULL;
    assert_succeeds(qrt_table_keys(local, &keys));
    UNTIL_IT_SUCCEEDS(qrt_embedding(stream, remote, keys, &got));
    assert_succeeds(qrt_embedding(stream, local, keep(keys), &want));
    assert_memory_equal(elements(stream, keep(got)), elements(stream, keep(want)),
                        (size_t)qrt_tensor_describe(want)->count * sizeof(float));
}

static bool stop(void *user, const char *name, uint64_t done, uint64_t found, uint64_t total)
{
    (void)user;
    assert_string_equal(name, "items");
    assert_true(found <= done && total == (uint64_t)ROWS * (DIM + 8));
    return !done;
}

static qrt_table *keyed_table(void)
{
    static int64_t keys[ROWS];
    for (int64_t i = 0; i < ROWS; i++)
        keys[i] = i * 1000;
    qrt_table *table;
    assert_succeeds(qrt_table_with_lookup(
        keep_table(seeded_table(ROWS, DIM, QRT_UINT8, QRT_FLOAT32, 1)),
        QRT_PARAMS(qrt_lookup_params, .keys = tensor_over(QRT_INT64, keys, SHAPE(ROWS))), &table));
    return keep_table(table);
}

static void save_model_of(const qrt_table *table)
{
    qrt_graph *graph;
    qrt_model *model;
    qrt_value inputs[2], rows;
    assert_succeeds(qrt_graph_create(&graph));
    assert_succeeds(qrt_graph_add_input(graph, "ids", QRT_INT64, "4", &inputs[0]));
    assert_succeeds(qrt_graph_add_table(graph, "items", table, &inputs[1]));
    assert_succeeds(qrt_graph_add_node(
        graph, QRT_PARAMS(qrt_node_params, .op = "embedding", .inputs = inputs, .input_count = 2),
        &rows));
    assert_succeeds(qrt_graph_add_output(graph, "rows", rows));
    assert_succeeds(qrt_model_create(graph, &model));
    assert_succeeds(qrt_model_save(model, "model"));
    qrt_model_release(model);
    qrt_graph_release(graph);
}

static void a_table_is_pushed_updated_and_loaded_with_its_model(void **state)
{
    (void)state;
    qrt_row_cache *cache;
    assert_succeeds(qrt_row_cache_create(10000, &cache));
    start_server(cache);
    const qrt_valkey_params params = {sizeof params, cache, .deadline_seconds = 30};
    qrt_stream *stream;
    assert_succeeds(qrt_stream_create(NULL, "cpu", &stream));
    qrt_table *table = keyed_table(), *remote, *smaller, *updated;
    assert_succeeds(qrt_table_save(table, "table", "items"));
    assert_refused(qrt_valkey_push("table", url, QRT_PARAMS(qrt_push_params, .progress = stop)),
                   QRT_ERR_IO, "the push was stopped");
    assert_refused(qrt_valkey_connect(url, "items", &params, &remote), QRT_ERR_ARGUMENT,
                   "no such table");
    UNTIL_IT_SUCCEEDS(qrt_valkey_push("table", url, NULL));
    UNTIL_IT_SUCCEEDS(qrt_valkey_connect(url, "items", &params, &remote));
    assert_same_rows(stream, keep_table(remote), table);
    save_model_of(remote);

    qrt_delta *delta;
    assert_succeeds(qrt_table_without_keys(table, INT64S(0, 7000), &smaller));
    assert_succeeds(qrt_table_with_packed_rows(
        keep_table(smaller), INT64S(1000, -5),
        keep_table(seeded_table(2, DIM, QRT_UINT8, QRT_FLOAT32, 2)), &updated));
    assert_succeeds(qrt_delta_between(table, keep_table(updated), "items", &delta));
    assert_succeeds(qrt_delta_save(delta, "delta"));
    qrt_delta_release(delta);
    UNTIL_IT_SUCCEEDS(qrt_valkey_push("delta", url, NULL));

    qrt_model *model;
    assert_refused(qrt_model_load("model", &model), QRT_ERR_FORMAT, "refers to table \"items\"");
    UNTIL_IT_SUCCEEDS(qrt_valkey_load_model("model", url, &params, &model));
    for (qrt_value v = 1; v <= 2; v++)
        if (qrt_graph_node(qrt_model_graph(model), v)->table)
            remote = (qrt_table *)qrt_graph_node(qrt_model_graph(model), v)->table;
    assert_same_rows(stream, remote, updated);
    qrt_model_release(model);
    qrt_stream_release(stream);
    qrt_row_cache_release(cache);
    release_kept();
    kill(server, SIGKILL);
    waitpid(server, NULL, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(a_table_is_pushed_updated_and_loaded_with_its_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
