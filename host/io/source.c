#include "io/source.h"

#include "core/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

qrt_status qrt_source_open(qrt_source *source, const char *path)
{
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    *source = (qrt_source){path, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), 0};
    struct stat about;
    if (source->descriptor < 0 || fstat(source->descriptor, &about) != 0)
        return qrt_fail_system("open the file");
    if (S_ISDIR(about.st_mode))
        return qrt_fail(QRT_ERR_FORMAT, "this is a directory; name the .safetensors, "
                                        ".safetensors.index.json or .npy file inside it");
    if (!S_ISREG(about.st_mode))
        return qrt_fail(QRT_ERR_FORMAT, "this is a pipe or a device; copy it to a file first");
    source->bytes = (uint64_t)about.st_size;
    return QRT_OK;
}

void qrt_source_close(qrt_source *source)
{
    if (source->descriptor >= 0)
        close(source->descriptor);
    source->descriptor = -1;
}

qrt_status qrt_source_read(const qrt_source *source, uint64_t offset, void *to, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t got =
            pread(source->descriptor, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return qrt_fail(QRT_ERR_FORMAT, "the file is truncated: it has no byte %" PRIu64,
                            offset + done);
        else if (errno != EINTR)
            return qrt_fail_system("read the file");
    }
    return QRT_OK;
}

qrt_status qrt_source_check_range(const qrt_source *source, uint64_t offset, uint64_t bytes,
                                  const char *what)
{
    if (offset <= source->bytes && bytes <= source->bytes - offset)
        return QRT_OK;
    return qrt_fail(QRT_ERR_FORMAT,
                    "the file is truncated: it has %" PRIu64 " bytes, but its %s needs %" PRIu64
                    " from byte %" PRIu64,
                    source->bytes, what, bytes, offset);
}

qrt_status qrt_source_read_header(const qrt_source *source, uint64_t offset, uint64_t bytes,
                                  size_t limit, char **text)
{
    *text = NULL;
    if (bytes > limit)
        return qrt_fail(QRT_ERR_FORMAT, "the header has %" PRIu64 " bytes; the limit is %zu", bytes,
                        limit);
    QRT_TRY(qrt_source_check_range(source, offset, bytes, "header"));
    *text = qrt_calloc((size_t)bytes + 1, 1);
    return *text ? qrt_source_read(source, offset, *text, (size_t)bytes) : QRT_ERR_MEMORY;
}
