#include "io/disk_cache.h"

#include "io/sink.h"
#include "io/source.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Compiled programs are code, so a set-user-ID program takes no path from its caller. */
static const char *folder_setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value ? value : "";
}

qrt_status qrt_disk_cache_path(const char *folder, const char *name, char path[PATH_MAX])
{
    const char *base = folder_setting("QRT_CACHE_DIR"), *below = "";
    if (strcmp(base, "off") == 0)
        return qrt_fail(QRT_ERR_IO, "there is no cache directory: QRT_CACHE_DIR is \"off\"");
    if (!*base) {
        const bool has_xdg = *folder_setting("XDG_CACHE_HOME") == '/';
        base = folder_setting(has_xdg ? "XDG_CACHE_HOME" : "HOME");
        below = has_xdg ? "/qrt" : "/.cache/qrt";
    }
    if (!*base)
        return qrt_fail(QRT_ERR_IO, "there is no cache directory: set QRT_CACHE_DIR or HOME");
    if (snprintf(path, PATH_MAX, "%s%s/%s/%s", base, below, folder, name) >= PATH_MAX)
        return qrt_fail(QRT_ERR_IO, "the cache directory's path is longer than %d bytes", PATH_MAX);
    return QRT_OK;
}

bool qrt_disk_cache_is_named(void)
{
    return *folder_setting("QRT_CACHE_DIR");
}

qrt_status qrt_disk_cache_read(const char *path, size_t limit, char **data, size_t *bytes)
{
    *data = NULL;
    qrt_source source;
    qrt_status status = qrt_source_open(&source, path);
    if (status == QRT_OK)
        status = qrt_source_read_header(&source, 0, source.bytes, limit, data);
    *bytes = (size_t)source.bytes;
    qrt_source_close(&source);
    return status;
}

/* Only the owner may write to the new folders, whatever the umask allows. */
static qrt_status make_folders(const char *path)
{
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(folder, F_OK) != 0 && mkdir(folder, 0755) != 0 && errno != EEXIST)
            return qrt_fail_system("make its directory");
        *slash = '/';
    }
    return QRT_OK;
}

static qrt_status fill(qrt_sink *sink, const char *path, const void *data, size_t bytes)
{
    QRT_TRY(qrt_sink_open(sink, path));
    QRT_TRY(qrt_sink_reserve(sink, bytes));
    QRT_TRY(qrt_sink_write(sink, 0, data, bytes));
    return qrt_sink_commit(sink);
}

qrt_status qrt_disk_cache_write(const char *path, const void *data, size_t bytes)
{
    QRT_TRY(qrt_blame(make_folders(path), path));
    qrt_sink sink;
    const qrt_status status = fill(&sink, path, data, bytes);
    qrt_sink_close(&sink);
    return qrt_blame(status, path);
}

/* Returns the bytes of all the files with that suffix. */
static uint64_t find_oldest(DIR *folder, const char *suffix, char oldest[NAME_MAX + 1])
{
    uint64_t total = 0;
    time_t earliest = 0;
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *ending = strrchr(entry->d_name, '.');
        struct stat about;
        if (!ending || strcmp(ending, suffix) != 0 ||
            fstatat(dirfd(folder), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(about.st_mode))
            continue;
        if (!total || about.st_mtime < earliest) {
            earliest = about.st_mtime;
            (void)snprintf(oldest, NAME_MAX + 1, "%s", entry->d_name);
        }
        total += (uint64_t)about.st_size;
    }
    return total;
}

void qrt_disk_cache_trim(const char *path, const char *suffix, uint64_t limit)
{
    char parent[PATH_MAX], oldest[NAME_MAX + 1];
    (void)snprintf(parent, sizeof parent, "%.*s", (int)(strrchr(path, '/') - path), path);
    DIR *folder = opendir(parent);
    if (!folder)
        return;
    while (find_oldest(folder, suffix, oldest) > limit && unlinkat(dirfd(folder), oldest, 0) == 0)
        continue;
    closedir(folder);
}
