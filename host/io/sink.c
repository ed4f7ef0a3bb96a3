#include "io/sink.h"

#include "io/ownership.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static qrt_status open_directory(qrt_sink *sink, char *path)
{
    char *slash = strrchr(path, '/');
    char *name = slash ? slash + 1 : path;
    const size_t name_bytes = strlen(name) + 1;
    if (name_bytes == 1 || name_bytes > sizeof sink->name)
        return qrt_fail(QRT_ERR_IO, "the path must end in a file name of 1 to %d bytes", NAME_MAX);
    memcpy(sink->name, name, name_bytes);
    *name = '\0';
    sink->directory = open(slash ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return sink->directory < 0 ? qrt_fail_system("open its directory") : QRT_OK;
}

/* How an open file is reached when it has no name. */
typedef struct descriptor_path {
    char text[32];
} descriptor_path;

static descriptor_path path_of(int descriptor)
{
    descriptor_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

/* Names the open file, or else creates one. Not mkstemp(), whose files ignore the umask. */
static qrt_status take_temporary_name(qrt_sink *sink, mode_t mode)
{
    uint64_t unique = 0;
    if (getentropy(&unique, sizeof unique) != 0)
        return qrt_fail_system("name a temporary file");
    char name[sizeof sink->temporary_name];
    (void)snprintf(name, sizeof name, "qrt-%016" PRIx64 ".tmp", unique);
    const int result =
        sink->descriptor >= 0
            ? linkat(AT_FDCWD, path_of(sink->descriptor).text, sink->directory, name,
                     AT_SYMLINK_FOLLOW)
            : (sink->descriptor =
                   openat(sink->directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (result < 0)
        return qrt_fail_system("create a file in its directory");
    memcpy(sink->temporary_name, name, sizeof name);
    return QRT_OK;
}

/* A file with no name goes when its process does, however that ends. NFS has no such files, and
 * without /proc one could never be given a name. */
static qrt_status create_temporary(qrt_sink *sink, mode_t mode)
{
    if (access(path_of(sink->directory).text, F_OK) == 0)
        sink->descriptor = openat(sink->directory, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    return sink->descriptor >= 0 ? QRT_OK : take_temporary_name(sink, mode);
}

/* Gives the end of a chain of symbolic links. Unlike for realpath(), it need not exist. */
static qrt_status follow_links(const char *path, char target[PATH_MAX])
{
    enum { MAX_LINKS = 40 }; /* The kernel's limit. */
    (void)snprintf(target, PATH_MAX, "%s", path);
    for (int links = 0; links <= MAX_LINKS; links++) {
        char link[PATH_MAX];
        const ssize_t bytes = readlink(target, link, sizeof link);
        if (bytes <= 0)
            return QRT_OK;
        const char *slash = strrchr(target, '/');
        const size_t kept = link[0] == '/' || !slash ? 0 : (size_t)(slash + 1 - target);
        if (kept + (size_t)bytes >= PATH_MAX)
            break;
        memcpy(target + kept, link, (size_t)bytes);
        target[kept + (size_t)bytes] = '\0';
    }
    return qrt_fail(QRT_ERR_IO, "its links are more than %d, or make a path of over %d bytes",
                    MAX_LINKS, PATH_MAX - 1);
}

qrt_status qrt_sink_open(qrt_sink *sink, const char *path)
{
    *sink = QRT_CLOSED_SINK;
    struct stat old;
    const bool replacing = stat(path, &old) == 0;
    if (!replacing && errno != ENOENT)
        return qrt_fail_system("write the file");
    if (replacing && !S_ISREG(old.st_mode))
        return qrt_fail(QRT_ERR_IO, "this is %s; name a file to write",
                        S_ISDIR(old.st_mode) ? "a directory" : "a pipe or a device");

    /* As a plain write would: follow links, respect a read-only file, and keep who may use it. */
    char target[PATH_MAX];
    QRT_TRY(follow_links(path, target));
    if (replacing && faccessat(AT_FDCWD, target, W_OK, AT_EACCESS) != 0)
        return qrt_fail_system("replace the file");
    QRT_TRY(open_directory(sink, target));
    QRT_TRY(create_temporary(sink, replacing ? old.st_mode & 0700 : 0666));
    return replacing ? qrt_copy_ownership(path, &old, sink->descriptor) : QRT_OK;
}

qrt_status qrt_sink_reserve(qrt_sink *sink, uint64_t bytes)
{
    /* Passing this limit raises a signal that ends the process. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
        return qrt_fail(QRT_ERR_IO, "the file needs %" PRIu64 " bytes; ulimit -f allows %" PRIu64,
                        bytes, (uint64_t)limit.rlim_cur);
    if (fallocate(sink->descriptor, 0, 0, (off_t)bytes) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return qrt_fail(QRT_ERR_IO, "cannot write %" PRIu64 " bytes: %s", bytes, strerror(errno));
    return QRT_OK;
}

qrt_status qrt_sink_write(qrt_sink *sink, uint64_t offset, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t put = pwrite(sink->descriptor, (const char *)data + done, bytes - done,
                                   (off_t)(offset + done));
        if (put > 0)
            done += (size_t)put;
        else if (put == 0 || errno != EINTR)
            return qrt_fail_system("write the file");
    }
    /* Start the disk on each finished stretch, so that the commit has little left to wait for. */
    const uint64_t stretch = 8 << 20;
    const uint64_t first = offset / stretch * stretch, last = (offset + bytes) / stretch * stretch;
    if (last > first)
        (void)sync_file_range(sink->descriptor, (off_t)first, (off_t)(last - first),
                              SYNC_FILE_RANGE_WRITE);
    return QRT_OK;
}

qrt_status qrt_sink_sync(qrt_sink *sink)
{
    return fsync(sink->descriptor) == 0 ? QRT_OK : qrt_fail_system("write the file");
}

qrt_status qrt_sink_commit(qrt_sink *sink)
{
    QRT_TRY(qrt_sink_sync(sink));
    if (!sink->temporary_name[0])
        QRT_TRY(take_temporary_name(sink, 0));
    if (renameat(sink->directory, sink->temporary_name, sink->directory, sink->name) != 0)
        return qrt_fail_system("replace the file");
    sink->temporary_name[0] = '\0';
    /* EINVAL: this file system does not sync directories. */
    if (fsync(sink->directory) != 0 && errno != EINVAL)
        return qrt_fail_system("sync its directory");
    return QRT_OK;
}

void qrt_sink_close(qrt_sink *sink)
{
    if (sink->descriptor >= 0)
        close(sink->descriptor);
    if (sink->temporary_name[0])
        unlinkat(sink->directory, sink->temporary_name, 0);
    if (sink->directory >= 0)
        close(sink->directory);
    *sink = QRT_CLOSED_SINK;
}
