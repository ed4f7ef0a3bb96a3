#include "core/row_source.h"

#include "core/process.h"
#include "core/sourced_table.h"

#include <math.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#define DEFAULT_POLL_SECONDS 0.25
#define MAX_POLL_SECONDS 86400.0
#define NANOSECONDS 1000000000

/* Rows offered to a cache or removed from it under one hold of its lock. */
#define ROWS_PER_HOLD ((size_t)4096)

struct qrt_row_source {
    qrt_refs refs;
    qrt_row_source_params params;
    size_t row_bytes;
    qrt_cache_member *member;
    qrt_rows *mapping, *keys; /* With `default_row`, the lookup settings at creation. */
    int64_t default_row;

    pthread_mutex_t
        lock; /* Keeps the version with its cached rows, and guards the thread's start. */
    uint64_t version;
    _Atomic uint64_t invalidations;

    /* The bits of positive floats, which order as the floats do. */
    _Atomic uint64_t least_magnitude, greatest_magnitude;
    _Atomic uint64_t hits, misses, rows_fetched, fetches, failed_fetches, fetch_ns,
        longest_fetch_ns;

    atomic_bool is_outdated;

    bool has_thread;
    unsigned thread_generation; /* The child of a fork needs a thread of its own. */
    pthread_t thread;
    sem_t stop;

    char texts[]; /* The location and the name. */
};

qrt_status qrt_report_error(qrt_status status, const char *format, ...)
{
    char text[QRT_MESSAGE_BYTES] = "";
    va_list values;
    va_start(values, format);
    if (format)
        (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    return qrt_fail(status, "%s", text);
}

static void *poll_until_stopped(void *arg)
{
    qrt_row_source *source = arg;
    for (;;) {
        struct timespec wake;
        clock_gettime(CLOCK_MONOTONIC, &wake);
        const int64_t ns = wake.tv_nsec + (int64_t)(source->params.poll_seconds * NANOSECONDS);
        wake = (struct timespec){wake.tv_sec + ns / NANOSECONDS, ns % NANOSECONDS};
        if (sem_clockwait(&source->stop, CLOCK_MONOTONIC, &wake) == 0)
            return NULL;
        source->params.poll(source->params.user, source);
    }
}

static bool is_polling(const qrt_row_source *source)
{
    return source->has_thread && source->thread_generation == qrt_fork_generation();
}

/* The caller holds the lock. */
static qrt_status keep_polling(qrt_row_source *source)
{
    if (!source->params.poll || is_polling(source))
        return QRT_OK;
    /* The app's signals are for its own threads. */
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    sem_init(&source->stop, 0, 0);
    const int error = pthread_create(&source->thread, NULL, poll_until_stopped, source);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (error)
        return qrt_fail(QRT_ERR_MEMORY, "cannot start the thread that polls a row source: %s",
                        strerror(error));
    pthread_setname_np(source->thread, "qrt poll");
    source->has_thread = true;
    source->thread_generation = qrt_fork_generation();
    return QRT_OK;
}

static qrt_status check_params(qrt_row_source_params *p)
{
    QRT_TRY(qrt_settle_table_dtypes(&p->dtype, &p->scale_dtype));
    QRT_TRY(qrt_check_table_size(p->rows, p->dim));
    if (!p->fetch || !p->cache)
        return qrt_fail(QRT_ERR_ARGUMENT, "a row source needs params.%s",
                        p->fetch ? "cache" : "fetch");
    if (p->poll_seconds == 0)
        p->poll_seconds = DEFAULT_POLL_SECONDS;
    if (!(p->poll_seconds > 0 && p->poll_seconds <= MAX_POLL_SECONDS))
        return qrt_fail(QRT_ERR_ARGUMENT, "poll_seconds is %g; it must be above 0, and at most %g",
                        p->poll_seconds, MAX_POLL_SECONDS);
    return QRT_OK;
}

static uint64_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static qrt_status create(qrt_row_source_params p, qrt_row_source **out)
{
    const size_t location_bytes = p.location ? strlen(p.location) + 1 : 0;
    const size_t name_bytes = p.name ? strlen(p.name) + 1 : 0;
    qrt_row_source *source = *out = qrt_calloc(1, sizeof *source + location_bytes + name_bytes);
    if (!source)
        return QRT_ERR_MEMORY;
    if (p.location)
        p.location = memcpy(source->texts, p.location, location_bytes);
    if (p.name)
        p.name = memcpy(source->texts + location_bytes, p.name, name_bytes);
    atomic_init(&source->refs, 1);
    atomic_init(&source->least_magnitude, bits_of(1));
    pthread_mutex_init(&source->lock, NULL);
    source->params = p;
    source->params.lookup = NULL;
    source->params.close = NULL; /* A failed creation must not call `close`. */
    source->row_bytes = qrt_row_bytes(p.dtype, p.scale_dtype, p.dim);
    source->version = p.version;
    return qrt_row_cache_join(p.cache, source->row_bytes, p.rows, &source->member);
}

static qrt_status make_table(qrt_row_source *source, const qrt_lookup_params *lookup,
                             qrt_table **out)
{
    const qrt_row_source_params *p = &source->params;
    qrt_table parts = {.info = {.dim = p->dim, .dtype = p->dtype, .scale_dtype = p->scale_dtype}};
    const size_t code_bytes = qrt_code_bytes(p->dtype, p->dim);
    QRT_TRY(qrt_rows_over_source(p->rows, code_bytes, source->row_bytes - code_bytes, source,
                                 &parts.rows));
    qrt_table *plain = NULL;
    qrt_status status = qrt_table_assemble(&parts, &plain);
    qrt_rows_release(parts.rows);
    if (status == QRT_OK)
        status = qrt_table_with_lookup(plain, lookup, out);
    qrt_table_release(plain);
    QRT_TRY(status);
    source->mapping = qrt_rows_retain((*out)->mapping);
    source->keys = qrt_rows_retain((*out)->keys.by_row);
    source->default_row = (*out)->info.default_row;
    return QRT_OK;
}

bool qrt_source_lookup_unchanged(const qrt_table *table)
{
    const qrt_row_source *source = table->rows->source;
    return table->mapping == source->mapping && table->keys.by_row == source->keys &&
           table->info.default_row == source->default_row;
}

qrt_status qrt_table_from_source(const qrt_row_source_params *params, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(params);
    qrt_row_source_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(check_params(&p));
    qrt_row_source *source = NULL;
    qrt_table *table = NULL;
    qrt_status status = create(p, &source);
    if (status == QRT_OK)
        status = make_table(source, p.lookup, &table);
    if (status == QRT_OK) {
        pthread_mutex_lock(&source->lock);
        status = keep_polling(source);
        pthread_mutex_unlock(&source->lock);
    }
    if (status == QRT_OK) {
        source->params.close = p.close;
        *out = table;
    } else {
        qrt_table_release(table);
    }
    qrt_row_source_release(source);
    return status;
}

qrt_row_source *qrt_table_source(const qrt_table *table)
{
    return table ? table->rows->source : NULL;
}

const qrt_row_source_params *qrt_row_source_describe(const qrt_row_source *source)
{
    return source ? &source->params : NULL;
}

qrt_row_source *qrt_row_source_retain(qrt_row_source *source)
{
    if (source)
        qrt_refs_add(&source->refs);
    return source;
}

void qrt_row_source_release(qrt_row_source *source)
{
    if (!source || !qrt_refs_drop(&source->refs))
        return;
    if (is_polling(source)) {
        sem_post(&source->stop);
        pthread_join(source->thread, NULL);
    }
    if (source->params.close)
        source->params.close(source->params.user);
    if (source->member)
        qrt_row_cache_part(source->member);
    qrt_rows_release(source->mapping);
    qrt_rows_release(source->keys);
    pthread_mutex_destroy(&source->lock);
    free(source);
}

qrt_status qrt_visit_begin(qrt_row_source *source, qrt_source_visit *visit)
{
    pthread_mutex_lock(&source->lock);
    *visit = (qrt_source_visit){
        .source = source, .version = source->version, .invalidations = source->invalidations};
    qrt_status status = keep_polling(source);
    if (status == QRT_OK)
        status = qrt_row_cache_slots(source->member, &visit->slots, &visit->first_key);
    pthread_mutex_unlock(&source->lock);
    return status;
}

void qrt_visit_end(qrt_source_visit *visit)
{
    qrt_slots_release(visit->slots);
}

qrt_status qrt_row_source_replace(qrt_row_source *source, uint64_t version)
{
    QRT_REQUIRE(source);
    pthread_mutex_lock(&source->lock);
    qrt_row_cache_forget(source->member);
    source->version = version;
    source->invalidations++;
    pthread_mutex_unlock(&source->lock);
    return QRT_OK;
}

qrt_status qrt_row_source_invalidate(qrt_row_source *source, const int32_t *rows, size_t count)
{
    QRT_REQUIRE(source);
    if (count)
        QRT_REQUIRE(rows);
    for (size_t i = 0; i < count; i++)
        if (rows[i] < 0 || rows[i] >= source->params.rows)
            return qrt_fail(QRT_ERR_INDEX, "rows[%zu] is %d; the table has %" PRId64 " rows", i,
                            rows[i], source->params.rows);
    /* From here on, the requests that are already fetching keep their rows out of the cache. */
    source->invalidations++;
    qrt_source_visit visit;
    QRT_TRY(qrt_visit_begin(source, &visit));
    for (size_t first = 0; first < count; first += ROWS_PER_HOLD) {
        pthread_mutex_lock(&visit.slots->lock);
        for (size_t i = first; i < QRT_MIN(count, first + ROWS_PER_HOLD); i++)
            qrt_slots_remove(visit.slots, visit.first_key + (uint64_t)rows[i]);
        pthread_mutex_unlock(&visit.slots->lock);
    }
    qrt_visit_end(&visit);
    return QRT_OK;
}

static void raise_to(_Atomic uint64_t *greatest, uint64_t value)
{
    uint64_t seen = *greatest;
    while (value > seen && !atomic_compare_exchange_weak(greatest, &seen, value))
        continue;
}

static void lower_to(_Atomic uint64_t *least, uint64_t value)
{
    uint64_t seen = *least;
    while (value < seen && !atomic_compare_exchange_weak(least, &seen, value))
        continue;
}

void qrt_source_magnitudes(const qrt_row_source *source, float *least, float *greatest)
{
    *least = qrt_float_from_bits((uint32_t)source->least_magnitude);
    *greatest = qrt_float_from_bits((uint32_t)source->greatest_magnitude);
}

/* The kernels rely on finite rows, and on knowing their range. */
static qrt_status measure(const qrt_source_visit *visit)
{
    const qrt_row_source_params *p = &visit->source->params;
    const qrt_table_info form = {.rows = (int64_t)visit->count,
                                 .dim = p->dim,
                                 .dtype = p->dtype,
                                 .scale_dtype = p->scale_dtype};
    qrt_table_view view;
    qrt_table_view_over(&form, visit->to, &view);
    qrt_table_measure(&view.table, 0, form.rows);
    if (isfinite(view.rows.max_param)) {
        lower_to(&visit->source->least_magnitude, bits_of(view.rows.min_param));
        raise_to(&visit->source->greatest_magnitude, bits_of(view.rows.max_param));
        return QRT_OK;
    }
    int64_t i = -1;
    view.rows.max_param = 0;
    do
        qrt_table_measure(&view.table, ++i, 1);
    while (isfinite(view.rows.max_param));
    return qrt_fail(QRT_ERR_FORMAT, "%s: row %d has a %s that is not finite",
                    p->location ? p->location : "the row source", visit->rows[i],
                    view.rows.param_bytes ? "scale or bias" : "value");
}

static void offer(const qrt_source_visit *v)
{
    for (size_t first = 0; first < v->count; first += ROWS_PER_HOLD) {
        pthread_mutex_lock(&v->slots->lock);
        if (v->invalidations == v->source->invalidations)
            qrt_slots_offer(v->slots, v->first_key, v->rows + first, v->uses + first,
                            v->to + first * v->source->row_bytes,
                            QRT_MIN(v->count - first, ROWS_PER_HOLD));
        pthread_mutex_unlock(&v->slots->lock);
    }
}

static bool fetches_with(const qrt_source_visit *visit, const qrt_row_source_params *other)
{
    const qrt_row_source_params *own = &visit->source->params;
    return visit->count && own->fetch == other->fetch && own->store == other->store;
}

static qrt_row_fetch fetch_of(const qrt_source_visit *v)
{
    return (qrt_row_fetch){v->source->params.user, v->version, v->rows, v->count, v->to};
}

/* The runtime gives other statuses a meaning of its own, such as a failed device. */
static qrt_status call_fetch(const qrt_row_source_params *p, const qrt_row_fetch *fetches,
                             size_t count)
{
    qrt_set_error("a row source failed, and did not say why");
    const qrt_status status = p->fetch(p->store, fetches, count);
    const bool as_is = status == QRT_OK || status == QRT_ERR_MEMORY || status == QRT_ERR_FORMAT;
    return as_is ? status : QRT_ERR_IO;
}

/* Fetches for the first visit, and for later visits of the same store. */
static qrt_status fetch_from_store(const qrt_source_visit *visits, size_t count,
                                   qrt_row_fetch *fetches)
{
    const qrt_row_source_params *first = &visits->source->params;
    size_t listed = 0;
    for (const qrt_source_visit *v = visits; v < visits + count; v++)
        if (fetches_with(v, first))
            fetches[listed++] = fetch_of(v);
    const double begun = qrt_seconds();
    qrt_status status = call_fetch(first, fetches, listed);
    const uint64_t ns = (uint64_t)((qrt_seconds() - begun) * NANOSECONDS);
    for (const qrt_source_visit *v = visits; v < visits + count; v++) {
        if (!fetches_with(v, first))
            continue;
        if (status == QRT_OK)
            status = measure(v);
        qrt_row_source *source = v->source;
        source->fetches++;
        source->fetch_ns += ns;
        raise_to(&source->longest_fetch_ns, ns);
        if (status == QRT_OK) {
            source->rows_fetched += v->count;
            offer(v);
        } else {
            source->failed_fetches++;
        }
    }
    return status;
}

qrt_status qrt_fetch_misses(const qrt_source_visit *visits, size_t count)
{
    qrt_row_fetch *fetches = qrt_malloc(count, sizeof *fetches);
    qrt_status status = fetches ? QRT_OK : QRT_ERR_MEMORY;
    for (size_t i = 0; status == QRT_OK && i < count; i++) {
        bool is_done = !visits[i].count;
        for (size_t earlier = 0; !is_done && earlier < i; earlier++)
            is_done = fetches_with(&visits[earlier], &visits[i].source->params);
        if (!is_done)
            status = fetch_from_store(visits + i, count - i, fetches);
    }
    free(fetches);
    return status;
}

qrt_status qrt_fetch_uncached(const qrt_source_visit *visit)
{
    const qrt_row_fetch fetch = fetch_of(visit);
    QRT_TRY(call_fetch(&visit->source->params, &fetch, 1));
    return measure(visit);
}

void qrt_count_lookups(qrt_row_source *source, const qrt_slot_counts *counts)
{
    atomic_fetch_add_explicit(&source->hits, counts->hits, memory_order_relaxed);
    if (counts->misses)
        atomic_fetch_add_explicit(&source->misses, counts->misses, memory_order_relaxed);
}

qrt_status qrt_row_source_set_outdated(qrt_row_source *source, bool is_outdated)
{
    QRT_REQUIRE(source);
    source->is_outdated = is_outdated;
    return QRT_OK;
}

qrt_status qrt_row_source_read_stats(const qrt_row_source *source, qrt_row_source_stats *out)
{
    QRT_REQUIRE(source);
    QRT_REQUIRE(out);
    *out = (qrt_row_source_stats){.hits = source->hits,
                                  .misses = source->misses,
                                  .rows_fetched = source->rows_fetched,
                                  .fetches = source->fetches,
                                  .failed_fetches = source->failed_fetches,
                                  .fetch_seconds = (double)source->fetch_ns / NANOSECONDS,
                                  .longest_fetch_seconds =
                                      (double)source->longest_fetch_ns / NANOSECONDS,
                                  .is_outdated = source->is_outdated};
    return QRT_OK;
}
