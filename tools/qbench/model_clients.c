/* Clients that call one model at the same time, each as fast as it is answered. */
#include "common/cli.h"
#include "qbench/model.h"
#include "qbench/samples.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct client {
    const model_bench *b;
    pthread_barrier_t *ready;
    pthread_t thread;
    qrt_session *session;
    case_rng rng;
    samples calls;
    double begin, end;
} client;

static void *run_client(void *argument)
{
    client *c = argument;
    const model_bench *b = c->b;
    qrt_tensor **inputs = generate_inputs(&b->plan, &c->rng);
    call_model(b, c->session, inputs, NULL);
    cli_check(qrt_stream_set_trace(qrt_session_stream(c->session), b->command->trace));
    pthread_barrier_wait(c->ready);
    c->calls = samples_start(b->command->repeats, b->command->seconds);
    c->begin = cli_seconds();
    while (samples_wanted(&c->calls)) {
        renew_indices(&b->plan, &c->rng, inputs);
        samples_add(&c->calls, call_model(b, c->session, inputs, NULL));
    }
    c->end = cli_seconds();
    release_tensors(inputs, b->plan.count);
    return NULL;
}

static void sum_up(client *clients, model_load *load)
{
    double begin = clients[0].begin, end = clients[0].end;
    for (const client *c = clients; c < clients + load->clients; c++) {
        load->calls += c->calls.count;
        begin = c->begin < begin ? c->begin : begin;
        end = c->end > end ? c->end : end;
    }
    samples all = samples_start(load->calls, 0);
    for (client *c = clients; c < clients + load->clients; c++) {
        for (int64_t i = 0; i < c->calls.count; i++)
            samples_add(&all, c->calls.seconds[i]);
        free(c->calls.seconds);
    }
    load->calls_per_second = (double)load->calls / (end - begin);
    load->p99 = samples_percentile(&all, 99);
    load->p50 = samples_finish(&all);
}

model_load measure_clients(const model_bench *b, const char *device)
{
    model_load load = {.clients = b->command->clients ? b->command->clients : 1};
    load.threads = (int)most_of(qrt_context_threads(b->context) / load.clients, 1);
    client *clients = cli_calloc((size_t)load.clients, sizeof *clients);
    pthread_barrier_t ready;
    int error = pthread_barrier_init(&ready, NULL, (unsigned)load.clients);
    case_rng seeds = {(uint64_t)b->command->seed};
    for (client *c = clients; !error && c < clients + load.clients; c++) {
        *c = (client){b, &ready, .session = open_session(b, device), .rng = {draw_bits(&seeds)}};
        cli_check(qrt_stream_set_threads(qrt_session_stream(c->session), load.threads));
        error = pthread_create(&c->thread, NULL, run_client, c);
    }
    if (error)
        cli_fail("cannot start %d clients: %s", load.clients, strerror(error));
    for (client *c = clients; c < clients + load.clients; c++)
        pthread_join(c->thread, NULL);
    sum_up(clients, &load);
    for (client *c = clients; c < clients + load.clients; c++)
        qrt_session_release(c->session);
    pthread_barrier_destroy(&ready);
    free(clients);
    return load;
}
