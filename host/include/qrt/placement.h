/* How "auto" chooses a device: the lowest predicted time, with launch and transfers. */
#ifndef QRT_PLACEMENT_H
#define QRT_PLACEMENT_H

#include <qrt/status.h>

QRT_BEGIN_DECLS

/* One device's costs. For "cpu" the rates are those of one thread. Zero keeps the default, which
 * for a GPU's memory, rows and values is measured on first use. */
typedef struct qrt_costs {
    size_t size;
    double launch_seconds;            /* To start an op and wait for it. */
    double transfer_seconds;          /* To start one copy to or from the host. */
    double transfer_bytes_per_second; /* The bandwidth of such a copy. */
    double memory_bytes_per_second;
    double rows_per_second;   /* Table rows reached at random. */
    double values_per_second; /* Elements computed. */
} qrt_costs;

/* This call and qrt_context_load_profile() are not thread-safe: make them before the context's
 * streams run. They override the times in the device's saved profile. */
QRT_API qrt_status qrt_context_set_costs(qrt_context *context, const char *device,
                                         const qrt_costs *costs);

/* Reads JSON of the form {"opencl:0": {"launch_seconds": 1e-5, ...}, ...}. */
QRT_API qrt_status qrt_context_load_profile(qrt_context *context, const char *path);

typedef struct qrt_placement {
    const char *device; /* Valid as long as the context. */
    char reason[256];
} qrt_placement;

/* Where the stream's latest op ran, and why. */
QRT_API qrt_status qrt_stream_placement(const qrt_stream *stream, qrt_placement *out);

QRT_END_DECLS

#endif
