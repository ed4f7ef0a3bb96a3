/* For a test's own definition of an OpenCL function, which then stands before the loader's. */
#ifndef QRT_TESTS_INTERPOSE_H
#define QRT_TESTS_INTERPOSE_H

#include <dlfcn.h>

#define INTERPOSED __attribute__((visibility("default")))
#define REAL(name) (__extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name))

#endif
