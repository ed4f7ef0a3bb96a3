/* Watches a directory for delta files, and swaps in a model with the tables that they lead to. */
#include "backend.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define POLL_NS 250000000
#define SUFFIX ".safetensors"

struct delta_watcher {
    served_model *served;
    char *directory;
    qrt_model *model; /* With every delta so far. */
    /* By file name: the file's size and time when it was last tried. A refused one is tried again
     * when it changes, or after another has been applied, since it may have come too early. */
    json_t *applied, *refused;
    pthread_t thread;
    bool has_thread, is_stopping;
    pthread_mutex_t lock;
    pthread_cond_t stops;
};

static triton_error *apply(delta_watcher *w, const qrt_delta *delta)
{
    qrt_model *model;
    TRY(error_of(qrt_model_apply(w->model, delta, &model)));
    qrt_model_release(w->model);
    w->model = model;
    return NULL;
}

static bool has_stamp(const json_t *stamps, const char *name, const char *stamp)
{
    const char *known = json_string_value(json_object_get(stamps, name));
    return known && strcmp(known, stamp) == 0;
}

/* True if it was applied. */
static bool try_file(delta_watcher *w, const char *path, bool retries)
{
    struct stat file;
    char stamp[80];
    if (stat(path, &file) != 0)
        return false;
    (void)snprintf(stamp, sizeof stamp, "%jd %jd.%ld", (intmax_t)file.st_size,
                   (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    const bool was_refused = has_stamp(w->refused, path, stamp);
    if (has_stamp(w->applied, path, stamp) || (was_refused && !retries))
        return false;
    qrt_delta *delta;
    triton_error *error = error_of(qrt_delta_load(path, &delta));
    if (!error)
        error = apply(w, delta);
    qrt_delta_release(delta);
    json_object_set_new_nocheck(error ? w->refused : w->applied, path, json_string(stamp));
    if (!error) {
        log_line(TRITON_INFO, "%s: applied %s", w->served->name, path);
        return true;
    }
    if (!was_refused) {
        log_line(TRITON_WARNING, "%s: %s is not applied: %s", w->served->name, path,
                 TRITONSERVER_ErrorMessage(error));
        report_delta(w->served, false);
    }
    TRITONSERVER_ErrorDelete(error);
    return false;
}

static int is_delta_name(const struct dirent *entry)
{
    const size_t length = strlen(entry->d_name);
    return entry->d_name[0] != '.' && length > strlen(SUFFIX) &&
           strcmp(entry->d_name + length - strlen(SUFFIX), SUFFIX) == 0;
}

/* Gives the number that were applied. A missing directory holds none. */
static size_t try_files(delta_watcher *w, bool retries)
{
    struct dirent **entries = NULL;
    const int count = scandir(w->directory, &entries, is_delta_name, versionsort);
    size_t applied = 0;
    for (int i = 0; i < count; i++) {
        char *path;
        if (asprintf(&path, "%s/%s", w->directory, entries[i]->d_name) >= 0) {
            applied += try_file(w, path, retries);
            free(path);
        }
        free(entries[i]);
    }
    free((void *)entries);
    return applied;
}

static size_t apply_new_files(delta_watcher *w)
{
    size_t applied = 0;
    for (size_t more = try_files(w, false); more; more = try_files(w, true))
        applied += more;
    return applied;
}

static void report_applied(const delta_watcher *w, size_t count)
{
    for (size_t i = 0; i < count; i++)
        report_delta(w->served, true);
}

/* Uploads the new rows, so that no request waits for that. If it fails, the requests meet the same
 * fault and get past it. */
static void warm_up(const delta_watcher *w)
{
    qrt_stream *stream = NULL;
    qrt_session *session = NULL;
    if (qrt_stream_create(w->served->context, w->served->settings.device, &stream) == QRT_OK &&
        qrt_session_create(w->model, stream, &session) == QRT_OK)
        qrt_session_warm_up(session);
    qrt_session_release(session);
    qrt_stream_release(stream);
}

static void *watch(void *argument)
{
    delta_watcher *w = argument;
    pthread_mutex_lock(&w->lock);
    while (!w->is_stopping) {
        const size_t applied = apply_new_files(w);
        if (applied && w->served->device_count > 2)
            warm_up(w);
        if (applied)
            log_error(error_of(qrt_live_model_swap(w->served->live, w->model)));
        report_applied(w, applied);
        wait_until(&w->stops, &w->lock, now_ns() + POLL_NS);
    }
    pthread_mutex_unlock(&w->lock);
    return NULL;
}

triton_error *apply_first_deltas(served_model *served, qrt_model **model)
{
    delta_watcher *w = served->watcher = malloc(sizeof *w);
    if (!w)
        return out_of_memory();
    *w = (delta_watcher){.served = served,
                         .model = *model,
                         .applied = json_object(),
                         .refused = json_object(),
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .stops = PTHREAD_COND_INITIALIZER};
    *model = NULL;
    const char *given = served->settings.deltas;
    char *directory;
    if (!w->applied || !w->refused ||
        asprintf(&directory, "%s%s%s", *given == '/' ? "" : served->directory,
                 *given == '/' ? "" : "/", given) < 0)
        return out_of_memory();
    w->directory = directory;
    report_applied(w, apply_new_files(w));
    *model = qrt_model_retain(w->model);
    return NULL;
}

triton_error *start_watcher(served_model *served)
{
    const int error = pthread_create(&served->watcher->thread, NULL, watch, served->watcher);
    served->watcher->has_thread = !error;
    return error ? new_error(TRITON_UNAVAILABLE, "cannot start a thread: %s", strerror(error))
                 : NULL;
}

void release_watcher(delta_watcher *watcher)
{
    if (!watcher)
        return;
    if (watcher->has_thread) {
        pthread_mutex_lock(&watcher->lock);
        watcher->is_stopping = true;
        pthread_cond_signal(&watcher->stops);
        pthread_mutex_unlock(&watcher->lock);
        pthread_join(watcher->thread, NULL);
    }
    qrt_model_release(watcher->model);
    json_decref(watcher->applied);
    json_decref(watcher->refused);
    free(watcher->directory);
    free(watcher);
}
