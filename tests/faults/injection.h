/* Makes allocations and driver calls fail, makes kernels hang, and counts what is not freed. */
#ifndef QRT_TESTS_INJECTION_H
#define QRT_TESTS_INJECTION_H

#include <stdbool.h>

typedef struct injection {
    long countdown; /* The call that brings it to zero fails. */
    bool for_good;  /* So does every later one, until `has_struck` is cleared. */
    bool has_struck;
    const char *only;   /* If not NULL, only names that start with it count: "alloc", or "cl". */
    long seen;          /* Calls that have counted. */
    bool breaks_device; /* A failed driver call says that, and not that memory ran out. */
    bool loses_kernels; /* They do not run, which shows only in the next clFinish. */
    long live;          /* Heap blocks, mapped bytes, and references to OpenCL objects. */
} injection;

extern injection faults;

bool is_due(const char *function);

/* Keeps `live`. */
void clear_faults(void);

/* From now on kernels are enqueued, but do not start. */
void hold_kernels(void);
/* Starts them, and waits until their queues are empty. */
void free_kernels(void);

typedef struct driver_state {
    int held_kernels;
    int calls_that_would_hang; /* Waits and releases, in a context with a held kernel. */
} driver_state;

extern driver_state driver;

/* True if the latest upload ends, within a few seconds. */
bool latest_upload_ends(void);

/* Declares the real function, and opens the one that the linker calls in its place. */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

#endif
