/* What the harnesses that run ops share. They link with --wrap=mmap64, and every array of 2 MiB or
 * more is then out of memory, so that a valid call cannot take long. */
#ifndef QRT_FUZZ_HARNESS_H
#define QRT_FUZZ_HARNESS_H

#include "cases/compare.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

typedef struct outcome {
    qrt_status status;
    verdict message;
    qrt_tensor *output;
} outcome;

/* Lasts for ever. "reference" for 0; otherwise "cpu", with the kernels for Intel or for AMD. */
qrt_stream *fuzz_stream(unsigned which);

/* Takes the message of a failure, which must have one. */
outcome outcome_of(qrt_status status, qrt_tensor *output);

__attribute__((noreturn)) void report_finding(const char *what, const char *why);

/* Aborts unless both failed alike or gave the same tensor. Running out of memory excuses either. */
void expect_same(const char *what, const outcome *got, const outcome *want);

#endif
