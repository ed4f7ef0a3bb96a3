/* What an OpenCL device costs besides its kernels. */
#include "common/cli.h"
#include "qbench/calibrate.h"
#include "qbench/ladder.h"
#include "qbench/race.h"
#include "qbench/samples.h"

#include <math.h>
#include <string.h>

/* Every prediction holds these, so they get more samples than an op's sizes do. */
#define TIME_FACTOR 10
#define MIN_BYTES 64
#define MAX_BYTES ((int64_t)64 << 20)
/* For a difference that noise has made negative. */
#define NEXT_TO_NO_SECONDS 1e-9

/* A transfer adds less to an op than it takes alone, since the two share one wait. */
static qrt_costs time_smallest_op(const command *c, qrt_context *context, const char *device)
{
    static const case_shape shape = {.dtype = QRT_FLOAT32, .extents = {2, {1, MIN_BYTES / 4}}};
    ladder l;
    ladder_start_at(&l, c, context, case_generator_find("cast"), &shape);
    runner *runners = cli_calloc(2, sizeof *runners);
    runners[0] = (runner){.b = &l.b, .device = device, .memory = device};
    runners[1] = (runner){.b = &l.b, .device = device};
    race(runners, 2, TIME_FACTOR * c->seconds);
    const double in_place = runners[0].seconds, from_host = runners[1].seconds;
    release_runners(runners, 2);
    ladder_release(&l);
    if (!in_place || !from_host)
        cli_fail("%s cannot run the smallest op", device);
    return (qrt_costs){.size = sizeof(qrt_costs),
                       .launch_seconds = in_place,
                       .transfer_seconds = fmax((from_host - in_place) / 2, NEXT_TO_NO_SECONDS)};
}

/* The mean of an upload and a download. */
static double time_copy(const command *c, qrt_stream *stream, const char *device, int64_t bytes)
{
    qrt_tensor *host = NULL, *there = NULL;
    cli_check(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_UINT8, .rank = 1, .shape = &bytes), &host));
    memset(qrt_tensor_describe(host)->data, 1, (size_t)bytes);
    cli_check(qrt_tensor_to(stream, host, device, &there));
    samples times = samples_start(c->repeats, TIME_FACTOR * c->seconds);
    while (samples_wanted(&times)) {
        const double begin = cli_seconds();
        cli_check(qrt_tensor_copy(stream, host, there));
        cli_check(qrt_tensor_copy(stream, there, host));
        samples_add(&times, (cli_seconds() - begin) / 2);
    }
    qrt_tensor_release(host);
    qrt_tensor_release(there);
    return samples_finish(&times);
}

static int64_t largest_buffer(qrt_context *context, const char *device)
{
    size_t index = 0;
    while (strcmp(qrt_device_describe(context, index)->name, device) != 0)
        index++;
    return (int64_t)qrt_device_describe(context, index)->max_buffer_bytes;
}

/* The rate changes with the size, as the bytes outgrow the host's caches. */
qrt_costs measure_overheads(const command *c, qrt_context *context, const char *device,
                            qrt_profile *profile)
{
    qrt_costs costs = time_smallest_op(c, context, device);
    qrt_stream *stream = cli_open_stream(context, device);
    const double waiting = time_copy(c, stream, device, MIN_BYTES);
    const int64_t most = least_of(MAX_BYTES, largest_buffer(context, device) / 4);
    for (int64_t bytes = 16 << 10; bytes <= most; bytes *= 4) {
        const double moving =
            fmax(time_copy(c, stream, device, bytes) - waiting, NEXT_TO_NO_SECONDS);
        cli_check(
            qrt_profile_add_transfer(profile, (size_t)bytes, costs.transfer_seconds + moving));
        costs.transfer_bytes_per_second = (double)bytes / moving;
    }
    qrt_stream_release(stream);
    cli_check(qrt_profile_set_costs(profile, &costs));
    return costs;
}
