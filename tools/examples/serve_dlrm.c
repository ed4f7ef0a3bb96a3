/* Serves a saved DLRM from several threads. Its inputs are those of models/dlrm.py: dense
 * [batch, 13], then indices.0 and offsets.0 for the first table, and so on.
 * Usage: serve_dlrm [MODEL_FILE] */
#include <qrt/qrt.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4, REQUESTS = 100, DENSE = 13, BAG = 2 };

static qrt_context *context;
static qrt_model *model;

static void check(qrt_status status)
{
    if (status != QRT_OK) {
        (void)fprintf(stderr, "serve_dlrm: %s\n", qrt_last_error());
        exit(1);
    }
}

static void *serve(void *scores)
{
    qrt_stream *stream;
    qrt_session *session;
    check(qrt_stream_create(context, "auto", &stream));
    check(qrt_session_create(model, stream, &session));

    float dense[DENSE] = {0};
    int64_t indices[BAG] = {0}, offsets[1] = {0};
    check(qrt_session_bind_data(session, "dense", dense, (int64_t[]){1, DENSE}));
    for (size_t i = 0; i < qrt_graph_describe(qrt_model_graph(model))->input_count / 2; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "indices.%zu", i);
        check(qrt_session_bind_data(session, name, indices, (int64_t[]){BAG}));
        (void)snprintf(name, sizeof name, "offsets.%zu", i);
        check(qrt_session_bind_data(session, name, offsets, (int64_t[]){1}));
    }
    for (int request = 0; request < REQUESTS; request++) {
        dense[0] = (float)request / 128; /* A server reads these from its client. */
        indices[1] = request % 2;
        const qrt_tensor *score;
        check(qrt_session_run(session));
        check(qrt_session_output(session, NULL, &score));
        ((float *)scores)[request] = *(const float *)qrt_tensor_describe(score)->data;
    }
    qrt_session_release(session);
    qrt_stream_release(stream);
    return NULL;
}

int main(int argc, char **argv)
{
    check(qrt_model_load(argc > 1 ? argv[1] : "dlrm.safetensors", &model));
    check(qrt_context_create(NULL, &context));
    static float scores[THREADS][REQUESTS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, serve, scores[i]) != 0)
            return 1;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        printf("thread %d: first score %.9g, last %.9g\n", i, scores[i][0],
               scores[i][REQUESTS - 1]);
    }
    qrt_context_release(context);
    qrt_model_release(model);
    return 0;
}
