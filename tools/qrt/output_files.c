#include "output_files.h"

#include "common/cli.h"

#include <qrt/file.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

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

/* Every output's file is open at once, and a model may have more than the usual soft limit. */
static void allow_many_open_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

void write_output_files(const output_files *files, qrt_tensor *const *tensors)
{
    make_directories(files->directory);
    /* The work is done, so finishing beats leaving half of it behind. */
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN);
    allow_many_open_files();
    cli_check(qrt_tensors_save_npy((const qrt_tensor *const *)tensors,
                                   (const char *const *)files->paths, files->count));
}

void output_files_release(output_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->paths[i]);
    free((void *)files->paths);
}
