#include "backends/cpu/cgroups.h"

#include "core/memory.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

typedef struct controller {
    const char *name;
    /* Where cgroup v1 may have mounted the controller. The name need not follow the order of the
     * controllers in the list of memberships, and there may be no link to it. Ends with NULL. */
    const char *mounts[4];
    /* Reads a directory's limit: 0 or less if there is none. */
    int64_t (*limit_in)(const char *directory);
} controller;

/* Reads up to two numbers. "max" and a missing file give zeros. */
static void read_numbers(const char *directory, const char *name, int64_t numbers[2])
{
    char path[PATH_MAX + 32], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t processors_in(const char *directory)
{
    int64_t limit[2], period[2];
    read_numbers(directory, "cpu.max", limit);
    if (limit[0] <= 0) { /* Version 1 has two files. */
        read_numbers(directory, "cpu.cfs_quota_us", limit);
        read_numbers(directory, "cpu.cfs_period_us", period);
        limit[1] = period[0];
    }
    return limit[0] <= 0 || limit[1] <= 0 ? 0 : QRT_MAX(limit[0] / limit[1], 1);
}

static int64_t bytes_in(const char *directory)
{
    int64_t limit[2];
    read_numbers(directory, "memory.max", limit);
    if (limit[0] <= 0) /* Version 1. */
        read_numbers(directory, "memory.limit_in_bytes", limit);
    return limit[0];
}

/* A group is also bound by those above it. */
static void apply_group(const controller *c, const char *root, const char *mount, const char *group,
                        int64_t *least)
{
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s%s%s", root, mount, group);
    for (;;) {
        const int64_t limit = c->limit_in(directory);
        if (limit > 0 && limit < *least)
            *least = limit;
        char *slash = strrchr(directory + strlen(root) + strlen(mount), '/');
        if (!slash)
            return;
        *slash = '\0';
    }
}

/* Version 1 lists a hierarchy's controllers with commas, in no fixed order. */
static bool is_listed(const controller *c, char *names)
{
    for (const char *name; (name = strsep(&names, ","));)
        if (strcmp(name, c->name) == 0)
            return true;
    return false;
}

/* A line is "ID:CONTROLLERS:GROUP", and version 2 has no controllers there. */
static void apply_line(const controller *c, const char *root, char *line, int64_t *least)
{
    strsep(&line, ":");
    char *names = strsep(&line, ":");
    const char *group = strsep(&line, "\n");
    if (!group)
        return;
    if (!names[0])
        apply_group(c, root, "", group, least);
    else if (is_listed(c, names))
        for (const char *const *mount = c->mounts; *mount; mount++)
            apply_group(c, root, *mount, group, least);
}

static int64_t least_limit(const controller *c, const char *root, const char *memberships,
                           int64_t least)
{
    FILE *file = fopen(memberships, "re");
    char line[PATH_MAX];
    while (file && fgets(line, sizeof line, file))
        apply_line(c, root, line, &least);
    if (file)
        fclose(file);
    return least;
}

int qrt_cgroup_quota(const char *root, const char *memberships)
{
    static const controller cpu = {"cpu", {"/cpu", "/cpu,cpuacct", "/cpuacct,cpu"}, processors_in};
    return (int)least_limit(&cpu, root, memberships, INT_MAX);
}

int64_t qrt_cgroup_memory(const char *root, const char *memberships)
{
    static const controller memory = {"memory", {"/memory"}, bytes_in};
    return least_limit(&memory, root, memberships, INT64_MAX);
}
