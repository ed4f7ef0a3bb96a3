#include "backends/cpu/machine.h"
#include "core/memory.h"

#include <qrt/context.h>

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Reads up to two numbers. "max" and a missing file give zeros. */
static void read_numbers(const char *directory, const char *name, long numbers[2])
{
    char path[PATH_MAX + 32], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    numbers[0] = strtol(line, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

static int quota_in(const char *directory)
{
    long limit[2], period[2];
    read_numbers(directory, "cpu.max", limit);
    if (limit[0] <= 0) { /* Version 1 of cgroups has two files. */
        read_numbers(directory, "cpu.cfs_quota_us", limit);
        read_numbers(directory, "cpu.cfs_period_us", period);
        limit[1] = period[0];
    }
    if (limit[0] <= 0 || limit[1] <= 0)
        return INT_MAX;
    return (int)QRT_MIN(QRT_MAX(limit[0] / limit[1], 1), INT_MAX);
}

int qrt_cgroup_quota(const char *root, const char *group)
{
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s%s", root, group);
    int least = quota_in(directory);
    for (char *slash; (slash = strrchr(directory + strlen(root), '/'));) {
        *slash = '\0';
        const int quota = quota_in(directory);
        least = QRT_MIN(least, quota);
    }
    return least;
}

static int own_quota(void)
{
    int least = INT_MAX;
    FILE *file = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    while (file && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strstr(line, ":/");
        const bool unified = strncmp(line, "0::", 3) == 0;
        if (!group || !(unified || strstr(line, ":cpu,") || strstr(line, ":cpu:")))
            continue;
        const int quota = qrt_cgroup_quota(unified ? CGROUP_ROOT : CGROUP_ROOT "/cpu", group + 1);
        least = QRT_MIN(least, quota);
    }
    if (file)
        fclose(file);
    return least;
}

int qrt_usable_processors(void)
{
    cpu_set_t allowed;
    const int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : (int)sysconf(_SC_NPROCESSORS_ONLN);
    const int quota = own_quota();
    return QRT_MIN(QRT_MIN(count, quota), QRT_MAX_THREADS);
}
