#include "output_files.h"

#include "common/cli.h"

#include <qrt/file.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Bytes are escaped as in a URL. Only a name that was cut has "%-", so no two are alike. */
static char *path_of(const char *directory, const char *name, size_t index)
{
    enum { LONGEST_STEM = 200 };
    char stem[LONGEST_STEM + 32] = "";
    const unsigned char *c = (const unsigned char *)name;
    size_t used = 0;
    for (; *c && (used < LONGEST_STEM || ((*c & 0xc0) == 0x80 && used < LONGEST_STEM + 3)); c++) {
        const bool plain = *c >= ' ' && !strchr("/%\x7f", *c) && (used || !strchr(".-", *c));
        used += (size_t)snprintf(stem + used, sizeof stem - used, plain ? "%c" : "%%%02X", *c);
    }
    if (*c || !used)
        (void)snprintf(stem + used, sizeof stem - used, "%%-%zu", index);
    return cli_format("%s%s%s.npy", directory, directory[strlen(directory) - 1] == '/' ? "" : "/",
                      stem);
}

output_files name_output_files(const char *directory, const qrt_graph_info *graph)
{
    output_files files = {directory, (char **)cli_calloc(graph->output_count, sizeof(char *)),
                          graph->output_count};
    struct stat about;
    if (stat(directory, &about) == 0 && !S_ISDIR(about.st_mode))
        cli_fail("%s: this is a file; -o names a directory", directory);
    for (size_t i = 0; i < files.count; i++) {
        files.paths[i] = path_of(directory, graph->outputs[i].name, i);
        if (lstat(files.paths[i], &about) == 0 && S_ISDIR(about.st_mode))
            cli_fail("%s: a directory is in the way of this output", files.paths[i]);
    }
    return files;
}

void refuse_to_replace(const output_files *files, const char *source)
{
    for (size_t i = 0; i < files->count; i++)
        if (cli_is_same_file(files->paths[i], source))
            cli_fail("%s: an output would replace this input; name another directory", source);
}

static void make_directories(const char *directory)
{
    char *path = cli_format("%s/", directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            cli_fail("%s: cannot make the directory: %s", path, strerror(errno));
        *slash = '/';
    }
    free(path);
}

/* Gives the message of the first failure, or NULL. */
static char *write_and_rename(const output_files *files, char *const *staged,
                              qrt_tensor *const *tensors)
{
    for (size_t i = 0; i < files->count; i++)
        if (qrt_tensor_save_npy(tensors[i], staged[i]) != QRT_OK)
            return cli_format("no output was written: %s", qrt_last_error());
    for (size_t i = 0; i < files->count; i++)
        if (rename(staged[i], files->paths[i]) != 0)
            return cli_format("%s: cannot replace the file: %s", files->paths[i], strerror(errno));
    return NULL;
}

void write_output_files(const output_files *files, qrt_tensor *const *tensors)
{
    make_directories(files->directory);
    /* The work is done, so finishing beats leaving half of it behind. */
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN);
    char *stage = cli_format("%s/qrt-XXXXXX", files->directory);
    if (!mkdtemp(stage))
        cli_fail("%s: cannot write into the directory: %s", files->directory, strerror(errno));
    char **staged = (char **)cli_calloc(files->count, sizeof *staged);
    for (size_t i = 0; i < files->count; i++)
        staged[i] = cli_format("%s%s", stage, strrchr(files->paths[i], '/'));
    const char *failure = write_and_rename(files, staged, tensors);
    for (size_t i = 0; i < files->count; i++) {
        (void)unlink(staged[i]);
        free(staged[i]);
    }
    (void)rmdir(stage);
    free((void *)staged);
    free(stage);
    if (failure)
        cli_fail("%s", failure);
}

void output_files_release(output_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->paths[i]);
    free((void *)files->paths);
}
