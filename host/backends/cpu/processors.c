#include "backends/cpu/machine.h"
#include "core/memory.h"

#include <qrt/context.h>

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

/* A group is also bound by those above it. */
static int quota_of_group(const char *root, const char *mount, const char *group)
{
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s%s%s", root, mount, group);
    int least = quota_in(directory);
    for (char *slash; (slash = strrchr(directory + strlen(root) + strlen(mount), '/'));) {
        *slash = '\0';
        const int quota = quota_in(directory);
        least = QRT_MIN(least, quota);
    }
    return least;
}

/* Version 1 lists a hierarchy's controllers with commas, in no fixed order. */
static bool has_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* A line is "ID:CONTROLLERS:GROUP", and version 2 has no controllers there. */
static int quota_of_line(const char *root, char *line)
{
    /* The directory's name need not follow the order in the line, and may have no link "cpu". */
    static const char *const mounts[] = {"/cpu", "/cpu,cpuacct", "/cpuacct,cpu"};
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    const char *group = strsep(&line, "\n");
    if (!group)
        return INT_MAX;
    if (!controllers[0])
        return quota_of_group(root, "", group);
    if (!has_cpu(controllers))
        return INT_MAX;
    int least = INT_MAX;
    for (size_t i = 0; i < QRT_COUNTOF(mounts); i++) {
        const int quota = quota_of_group(root, mounts[i], group);
        least = QRT_MIN(least, quota);
    }
    return least;
}

int qrt_cgroup_quota(const char *root, const char *memberships)
{
    int least = INT_MAX;
    FILE *file = fopen(memberships, "re");
    char line[PATH_MAX];
    while (file && fgets(line, sizeof line, file)) {
        const int quota = quota_of_line(root, line);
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
    const int quota = qrt_cgroup_quota("/sys/fs/cgroup", "/proc/self/cgroup");
    return QRT_MIN(QRT_MIN(count, quota), QRT_MAX_THREADS);
}
