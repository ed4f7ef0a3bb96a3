/* What the processor and the operating system offer. */
#ifndef QRT_BACKENDS_CPU_MACHINE_H
#define QRT_BACKENDS_CPU_MACHINE_H

#include "cpu_kernels/kernels.h"

#include <qrt/status.h>

/* The processors that this process may use: its affinity, capped by its cgroup's quota. */
int qrt_usable_processors(void);

/* Overrides the scalar `kernels` for the named ISA, or for the best one if `*name` is NULL. Points
 * `*name` to a static copy of the name. */
qrt_status qrt_choose_kernels(const char **name, qrt_kernels *kernels);

/* Whether a few small int8 layers give the oracle's results. It fails only for lack of memory. */
qrt_status qrt_check_int8_kernels(const qrt_kernels *kernels, bool *agree);

#endif
