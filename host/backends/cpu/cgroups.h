/* The limits that control groups put on a process.
 *
 * Each function gives the least limit of the groups that the file `memberships` lists, in the
 * format of /proc/self/cgroup. The cgroup file systems are under `root`. */
#ifndef QRT_BACKENDS_CPU_CGROUPS_H
#define QRT_BACKENDS_CPU_CGROUPS_H

#include <stdint.h>

#define QRT_CGROUP_ROOT "/sys/fs/cgroup"
#define QRT_OWN_CGROUPS "/proc/self/cgroup"

/* The CPU quota, in whole processors. INT_MAX if there is none. */
int qrt_cgroup_quota(const char *root, const char *memberships);

/* The memory limit, in bytes. INT64_MAX if there is none. */
int64_t qrt_cgroup_memory(const char *root, const char *memberships);

#endif
