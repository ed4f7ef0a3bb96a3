#ifndef QRT_TESTS_CONFORMANCE_SUPPORT_H
#define QRT_TESTS_CONFORMANCE_SUPPORT_H

#include "cases/case.h"
#include "qconform/run.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Skips the test if there is no OpenCL device, or fails it if the build has OpenCL and
 * QRT_REQUIRE_OPENCL is 1. */
void need_opencl(void);

void assert_contains(const char *text, const char *part);

#endif
