#include "backends/backend.h"
#include "backends/cpu/cgroups.h"
#include "backends/cpu/machine.h"

#include <sched.h>
#include <unistd.h>

int qrt_usable_processors(void)
{
    cpu_set_t allowed;
    const int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : (int)sysconf(_SC_NPROCESSORS_ONLN);
    const int quota = qrt_cgroup_quota(QRT_CGROUP_ROOT, QRT_OWN_CGROUPS);
    return QRT_MIN(QRT_MIN(count, quota), QRT_MAX_THREADS);
}

size_t qrt_usable_memory(const qrt_device *cpu)
{
    const uint64_t limit = (uint64_t)qrt_cgroup_memory(QRT_CGROUP_ROOT, QRT_OWN_CGROUPS);
    return (size_t)QRT_MIN(cpu->info.memory_bytes, limit);
}
