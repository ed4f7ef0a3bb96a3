/* The limits of the host's memory. */
#include "limits/device.h"
#include "limits/multiply.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define LINE ((size_t)64)
#define PAGE ((size_t)4096)
#define HUGE_PAGE ((size_t)2 << 20)
#define READ_RUNS 4

/* How many cache lines ahead each variant prefetches, and whether only as far as the L2 cache,
 * which on some processors allows more misses in flight. */
static const struct prefetching {
    size_t lines;
    bool outer;
} variants[] = {{0, false},   {24, false}, {48, false}, {96, false},
                {192, false}, {48, true},  {128, true}};

typedef struct shared_job shared_job;

typedef struct worker {
    shared_job *job;
    size_t rank;
    pthread_t thread;
    double begin, end;
    unsigned sum; /* Keeps the loads alive. */
} worker;

struct shared_job {
    unsigned (*work)(const shared_job *job, size_t rank);
    size_t threads;
    atomic_size_t absent;
    uint8_t *to;
    const uint8_t *from;
    size_t bytes, products;
    qrt_limits_products kind;
    const qrt_limits_lookup *lookups;
    size_t lookup_count;
    struct prefetching prefetching;
};

typedef struct host_limits {
    qrt_limits base;
    size_t threads;
    uint8_t *memory;
    size_t capacity;
    worker workers[];
} host_limits;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void *run_worker(void *arg)
{
    worker *self = arg;
    atomic_fetch_sub(&self->job->absent, 1);
    while (atomic_load(&self->job->absent))
        sched_yield();
    self->begin = now();
    self->sum = self->job->work(self->job, self->rank);
    self->end = now();
    return NULL;
}

/* Times the job from the first thread's start to the last one's end. */
static double run(host_limits *host, shared_job *job)
{
    job->threads = host->threads;
    atomic_init(&job->absent, host->threads);
    for (size_t i = 0; i < host->threads; i++)
        host->workers[i] = (worker){.job = job, .rank = i};
    size_t started = 1;
    while (started < host->threads && !pthread_create(&host->workers[started].thread, NULL,
                                                      run_worker, &host->workers[started]))
        started++;
    atomic_fetch_sub(&job->absent, host->threads - started);
    run_worker(&host->workers[0]);

    double begin = host->workers[0].begin, end = host->workers[0].end;
    for (worker *other = host->workers + 1; other < host->workers + started; other++) {
        pthread_join(other->thread, NULL);
        begin = other->begin < begin ? other->begin : begin;
        end = other->end > end ? other->end : end;
    }
    return started == host->threads ? end - begin : CANNOT_MEASURE;
}

/* Where a thread's share of `count` items begins. */
static size_t share(const shared_job *job, size_t rank, size_t count)
{
    return rank == job->threads ? count : count / job->threads * rank;
}

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static bool reserve(host_limits *host, size_t bytes)
{
    if (bytes <= host->capacity)
        return true;
    free(host->memory);
    host->capacity = round_up(bytes, HUGE_PAGE);
    host->memory = aligned_alloc(HUGE_PAGE, host->capacity);
    if (!host->memory) {
        host->capacity = 0;
        return false;
    }
    madvise(host->memory, host->capacity, MADV_HUGEPAGE);
    memset(host->memory, 1, host->capacity);
    return true;
}

static unsigned copy_share(const shared_job *job, size_t rank)
{
    const size_t begin = share(job, rank, job->bytes);
    memcpy(job->to + begin, job->from + begin, share(job, rank + 1, job->bytes) - begin);
    return 0;
}

static double host_copy(qrt_limits *limits, size_t bytes)
{
    host_limits *host = (host_limits *)limits;
    /* Half a page apart, so that loads are not mistaken for the stores just before them. */
    const size_t distance = round_up(bytes, PAGE) + PAGE / 2;
    if (!reserve(host, distance + bytes))
        return CANNOT_MEASURE;
    return run(host, &(shared_job){.work = copy_share,
                                   .from = host->memory,
                                   .to = host->memory + distance,
                                   .bytes = bytes});
}

/* Hardware prefetchers keep more lines in flight for several runs than for one. */
static unsigned read_share(const shared_job *job, size_t rank)
{
    const size_t begin = share(job, rank, job->bytes), end = share(job, rank + 1, job->bytes);
    const size_t run_bytes = (end - begin) / (READ_RUNS * LINE) * LINE;
    const uint8_t *from = job->from;
    unsigned sum = 0;
    for (size_t at = begin; at < begin + run_bytes; at += LINE)
        for (size_t i = 0; i < READ_RUNS; i++)
            sum += from[at + i * run_bytes];
    for (size_t at = begin + READ_RUNS * run_bytes; at < end; at += LINE)
        sum += from[at];
    return sum;
}

static double host_read(qrt_limits *limits, size_t bytes)
{
    host_limits *host = (host_limits *)limits;
    if (!reserve(host, bytes))
        return CANNOT_MEASURE;
    return run(host, &(shared_job){.work = read_share, .from = host->memory, .bytes = bytes});
}

static inline void prefetch_line(const uint8_t *line, bool outer)
{
    if (outer)
        __builtin_prefetch(line, 0, 2);
    else
        __builtin_prefetch(line, 0, 3);
}

/* Every row takes the same steps wherever it starts, a line at a time and then its last byte, so
 * that no branch depends on an index. */
static inline __attribute__((always_inline)) unsigned
touch_rows(const qrt_limits_lookup *lookup, size_t begin, size_t end, size_t ahead, bool outer)
{
    const uint8_t *rows = lookup->rows;
    const size_t last = lookup->row_bytes - 1;
    unsigned sum = 0;
    for (size_t i = begin; i < end; i++) {
        const uint8_t *row = rows + row_offset(lookup, i);
        if (i + ahead < end && ahead) {
            const uint8_t *next = rows + row_offset(lookup, i + ahead);
            for (size_t at = 0; at < last; at += LINE) {
                prefetch_line(next + at, outer);
                sum += row[at];
            }
            prefetch_line(next + last, outer);
        } else {
            for (size_t at = 0; at < last; at += LINE)
                sum += row[at];
        }
        sum += row[last];
    }
    return sum;
}

/* Each thread takes a part of every table, since some tables fit a cache and others do not. */
static unsigned touch_share(const shared_job *job, size_t rank)
{
    unsigned sum = 0;
    for (size_t t = 0; t < job->lookup_count; t++) {
        const qrt_limits_lookup lookup = job->lookups[t];
        const size_t begin = share(job, rank, lookup.index_count);
        const size_t end = share(job, rank + 1, lookup.index_count);
        const size_t row_lines = lookup.row_bytes / LINE + 1;
        const size_t ahead = (job->prefetching.lines + row_lines - 1) / row_lines;
        sum += job->prefetching.outer ? touch_rows(&lookup, begin, end, ahead, true)
                                      : touch_rows(&lookup, begin, end, ahead, false);
    }
    return sum;
}

static double host_touch(qrt_limits *limits, const qrt_limits_lookup *lookups, size_t count,
                         int variant)
{
    return run((host_limits *)limits, &(shared_job){.work = touch_share,
                                                    .lookups = lookups,
                                                    .lookup_count = count,
                                                    .prefetching = variants[variant]});
}

static unsigned multiply_share(const shared_job *job, size_t rank)
{
    (void)rank;
    multiply_in_registers(job->products / job->threads, job->kind);
    return 0;
}

static double host_multiply(qrt_limits *limits, size_t products, qrt_limits_products kind)
{
    return run((host_limits *)limits,
               &(shared_job){.work = multiply_share, .products = products, .kind = kind});
}

static void host_release(qrt_limits *limits)
{
    free(((host_limits *)limits)->memory);
    free(limits);
}

qrt_limits *qrt_limits_on_host(int threads)
{
    if (threads < 1)
        return NULL;
    host_limits *host = calloc(1, sizeof *host + (size_t)threads * sizeof(worker));
    if (!host)
        return NULL;
    host->base = (qrt_limits){host_copy,
                              host_read,
                              host_touch,
                              host_release,
                              sizeof variants / sizeof *variants,
                              can_multiply() ? host_multiply : NULL};
    host->threads = (size_t)threads;
    return &host->base;
}
