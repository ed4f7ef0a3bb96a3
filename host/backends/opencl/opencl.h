/* The OpenCL backend's devices, queues and launches. */
#ifndef QRT_BACKENDS_OPENCL_OPENCL_H
#define QRT_BACKENDS_OPENCL_OPENCL_H

#include "backends/backend.h"

#include <CL/cl.h>

/* The instructions that 8-bit products are made with. */
typedef enum qrt_cl_product_kind {
    QRT_CL_PORTABLE,
    QRT_CL_DP4A,
    QRT_CL_MMA,
    QRT_CL_PRODUCT_KINDS
} qrt_cl_product_kind;

/* PCI vendor ids. */
enum { QRT_CL_NVIDIA = 0x10DE, QRT_CL_INTEL = 0x8086 };

typedef enum qrt_cl_verdict { QRT_CL_UNTRIED, QRT_CL_RIGHT, QRT_CL_WRONG } qrt_cl_verdict;

typedef struct qrt_cl_device {
    qrt_device base;
    struct qrt_cl_device *next; /* In the list of live devices. */
    cl_device_id id;
    uint32_t vendor;
    size_t group_size, largest_group;
    size_t launch_items; /* The most work-items in one launch: a multiple of every group size. */
    cl_context apps_context; /* The app's context, if it gave one: then equal to `context`. */
    bool divides_exactly;
    bool has_untried_assembly, has_product[QRT_CL_PRODUCT_KINDS]; /* Guarded by `prepare_lock`. */
    bool clblast_is_prepared;                                     /* Guarded by `prepare_lock`. */
    _Atomic qrt_cl_verdict clblast_verdict; /* Whether large GEMMs are correct. */
    atomic_bool used_clblast;
    pthread_mutex_t lock;        /* Guards the two below. */
    _Atomic(cl_context) context; /* Made on first use: on a GPU it takes time and memory. */
    struct qrt_cl_program *programs;
    char name[32], hardware[256], driver[256];
} qrt_cl_device;

#define QRT_CL_TIMED_EVENTS 64

typedef struct qrt_cl_timed {
    cl_event event, since; /* Without `since`, the time is that of `event` alone. */
    double *total;         /* NULL if the command is only traced. */
    qrt_span span;
} qrt_cl_timed;

typedef struct qrt_cl_pinned {
    struct qrt_cl_pinned *older;
    cl_mem memory;
    char *data;
    size_t bytes, used;
} qrt_cl_pinned;

typedef struct qrt_cl_queue {
    qrt_queue base;
    cl_command_queue handle;
    /* A second queue, for work that need not wait for `handle`: uploads, and pinning. */
    cl_command_queue side;
    bool is_shared;             /* The app may have work of its own on `handle`. */
    bool side_has_inputs;       /* `side` has uploaded inputs for `handle` since the last finish. */
    bool upload_barrier_failed; /* Waiting for `handle` does not cover the uploads. */
    bool has_lost_work;         /* A wait before the finish has failed. */
    _Atomic(cl_event) overdue;  /* While stalled: what the queue has yet to reach. */
    atomic_bool has_launched;   /* A kernel was launched since the last finish. */
    struct qrt_cl_queue *next_stalled, *next_open;
    qrt_cl_pinned *staging;
    struct qrt_cl_kernel *kernels;
    cl_mem records, scratch;
    size_t record_capacity, scratch_bytes;
    qrt_demand scratch_demand, staging_demand;
    bool records_are_stale; /* `records` must be cleared before the next kernel. */
    qrt_cl_timed timed[QRT_CL_TIMED_EVENTS];
    size_t timed_count;
    double traced_until[QRT_SPAN_KINDS];
} qrt_cl_queue;

static inline qrt_cl_device *qrt_cl_device_of(const qrt_queue *queue)
{
    return (qrt_cl_device *)queue->device;
}

extern const qrt_device_ops qrt_cl_device_ops;

/* Whether this is the child of a fork that came after the drivers had started. */
bool qrt_cl_is_forked(void);

/* False in such a forked child, and after qrt_opencl_stop(). No OpenCL call is then safe, not even
 * a release. */
bool qrt_cl_usable(void);

/* Call these around calls that start a driver or may compile, so that qrt_opencl_stop() can wait
 * for them. Entering fails unless the drivers are usable. */
qrt_status qrt_cl_enter_driver(void);
void qrt_cl_leave_driver(void);

/* qrt_opencl_stop() also waits for the kernels of the queues that it is told of here. */
void qrt_cl_remember_queue(qrt_cl_queue *queue);
void qrt_cl_forget_queue(const qrt_cl_queue *queue);

/* For when no platform is NVIDIA's: adds a line if its driver is installed all the same. */
void qrt_cl_explain_missing_nvidia(qrt_text *skipped);

/* Fails if the device is NVIDIA's, and the library that holds its compiler is missing. */
qrt_status qrt_cl_check_nvidia_compiler(const qrt_cl_device *device);

/* Takes a device that is being destroyed off the list of live ones. */
void qrt_cl_forget_device(const qrt_cl_device *device);

/* Turns the result of the OpenCL function `call` into a status. */
qrt_status qrt_cl_check(const qrt_cl_device *device, const char *call, cl_int result);

/* As qrt_cl_check(), for a call that waits for the device. */
qrt_status qrt_cl_check_wait(const qrt_cl_device *device, const char *call, cl_int result);

/* Passes on `status`, which says that the device has no working kernel for the present op. */
static inline qrt_status qrt_cl_lack_kernel(qrt_queue *queue, qrt_status status)
{
    queue->lacks_kernel = true;
    return status;
}

qrt_status qrt_cl_context(qrt_cl_device *device, cl_context *out);

/* `initial`, if not NULL, is copied in. */
qrt_status qrt_cl_alloc(qrt_cl_device *device, size_t bytes, const void *initial, cl_mem *out);
void qrt_cl_free(cl_mem memory);

qrt_status qrt_cl_open_queue(qrt_device *base, qrt_queue **out);
void qrt_cl_close_queue(qrt_queue *base);
void qrt_cl_review_memory(qrt_queue *base, qrt_review review);
qrt_status qrt_cl_upload(qrt_queue *base, const void *from, const qrt_buffer *to, size_t offset,
                         size_t bytes, bool ahead);
qrt_status qrt_cl_download(qrt_queue *base, const qrt_buffer *from, size_t offset, void *to,
                           size_t bytes);
qrt_status qrt_cl_copy(qrt_queue *queue, const qrt_tensor *from, const qrt_tensor *to);
qrt_status qrt_cl_count_ends(qrt_queue *queue, const qrt_end_count *count, size_t first_record);
qrt_status qrt_cl_finish(qrt_queue *base);
qrt_status qrt_cl_adopt_queue(qrt_queue *base, void *native_queue);
qrt_status qrt_cl_check_device(qrt_device *base);
qrt_status qrt_cl_measure_rates(qrt_device *device, double deadline_seconds, qrt_costs *costs);
qrt_status qrt_cl_pin(qrt_queue *base, size_t bytes, void **out);
void qrt_cl_unpin(qrt_queue *base);

qrt_status qrt_cl_pin_block(qrt_cl_queue *queue, size_t bytes, qrt_cl_pinned **out);
/* Releases `block`, which may be NULL, and all older blocks. */
void qrt_cl_release_blocks(qrt_cl_queue *queue, qrt_cl_pinned *block);

/* Waits for one of the queue's two handles until its deadline. Nothing else may block. */
qrt_status qrt_cl_wait(qrt_cl_queue *queue, cl_command_queue handle);
qrt_status qrt_cl_wait_for_side(qrt_cl_queue *queue);

/* Gives the queue `seconds` to become idle. Any thread may call it, and it changes nothing. */
void qrt_cl_drain(const qrt_cl_queue *queue, double seconds);

/* Reads the start of a buffer after the queue's earlier work, and waits. */
qrt_status qrt_cl_read(qrt_cl_queue *queue, cl_mem memory, size_t bytes, void *to);

bool qrt_cl_any_stalled(void);

/* If a device of the context is stalled, puts off release(object) and returns true. */
bool qrt_cl_park(cl_context context, void (*release)(void *object), void *object);

/* Where the next command's event goes, or NULL when nobody is timing or tracing. */
cl_event *qrt_cl_time(qrt_cl_queue *queue, qrt_span_kind kind, const char *name, size_t bytes);

/* Releases the timing events, and records their times if the queue has `finished`. */
void qrt_cl_collect_times(qrt_cl_queue *queue, bool finished);

/* For timing kernels that a library enqueues: gives where the last one's event goes, or NULL. */
qrt_status qrt_cl_time_kernels(qrt_queue *base, cl_event **last);

/* CLBlast keeps its programs, and with them their contexts, until this clears its cache. */
void qrt_cl_clear_clblast(void);

/* The device's side of the queue's records. */
qrt_status qrt_cl_records(qrt_queue *base, cl_mem *out);

/* Working memory for the launches of one op. */
qrt_status qrt_cl_scratch(qrt_queue *base, size_t bytes, cl_mem *out);

/* The files of cl_kernels/. */
extern const unsigned char qrt_cl_source_common[], qrt_cl_source_bag_layout[], qrt_cl_source_bags[],
    qrt_cl_source_lengths[], qrt_cl_source_channel_map[], qrt_cl_source_convert[],
    qrt_cl_source_row_fit[], qrt_cl_source_packing[], qrt_cl_source_statistics[];
extern const unsigned char qrt_cl_source_lines[], qrt_cl_source_map[], qrt_cl_source_pool[];
extern const unsigned char qrt_cl_source_checked_quantize[], qrt_cl_source_count_ends[];

/* Names a kernel, and the program that it is compiled in after common.cl. */
typedef struct qrt_cl_variant {
    const unsigned char *header, *source; /* The header may be NULL. */
    const char *kernel;
    char options[128];
} qrt_cl_variant;

/* For a kernel that takes its dtype as an argument, and has float64 in a program of its own. */
static inline qrt_cl_variant qrt_cl_typed_variant(const unsigned char *source, const char *kernel,
                                                  bool float64)
{
    return float64 ? (qrt_cl_variant){NULL, source, kernel, "-DFLOAT64"}
                   : (qrt_cl_variant){NULL, source, kernel, ""};
}

/* The queue's own kernel object. Its program is built once per device. */
qrt_status qrt_cl_kernel_for(qrt_cl_queue *queue, const qrt_cl_variant *variant, cl_kernel *out);
void qrt_cl_release_kernels(qrt_cl_queue *queue);
void qrt_cl_release_programs(qrt_cl_device *device);

typedef struct qrt_cl_arg {
    size_t size;
    const void *value;
} qrt_cl_arg;

#define QRT_CL_ARG(type, value) ((qrt_cl_arg){sizeof(type), &(type){(type)(value)}})
#define QRT_CL_STRUCT(object) ((qrt_cl_arg){sizeof(object), &(object)})
/* A tensor's buffer, then its offset in units of `size` bytes. */
#define QRT_CL_TENSOR(tensor, size)                                                                \
    QRT_CL_ARG(cl_mem, (tensor)->buffer->memory), QRT_CL_ARG(cl_ulong, (tensor)->offset / (size))

/* Runs `items` work-items or a few more, in groups of the device's `group_size`. */
qrt_status qrt_cl_launch(qrt_queue *base, const qrt_cl_variant *variant, const qrt_cl_arg *args,
                         size_t arg_count, size_t items);

/* As qrt_cl_launch(), with an explicit work-group size. */
qrt_status qrt_cl_launch_in_groups(qrt_queue *base, const qrt_cl_variant *variant,
                                   const qrt_cl_arg *args, size_t arg_count, size_t items,
                                   size_t group);

qrt_status qrt_cl_prepare_channel_map(qrt_queue *queue, const qrt_op *op, qrt_cached **out);
qrt_status qrt_cl_run_channel_map(qrt_queue *queue, const qrt_launch *launch);

#endif
