/* Makes one allocation or driver call fail, and counts what has not been freed. */
#ifndef QRT_TESTS_INJECTION_H
#define QRT_TESTS_INJECTION_H

#include <stdbool.h>

typedef struct injection {
    long countdown;   /* The call that brings it to zero fails. */
    const char *only; /* If not NULL, other functions do not count. */
    long live;        /* Heap blocks, and references to device buffers. */
} injection;

extern injection faults;

bool is_due(const char *function);

/* Declares the real function, and opens the one that the linker calls in its place. */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

#endif
