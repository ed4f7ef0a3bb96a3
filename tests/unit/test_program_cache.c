/* Compiled programs on disk. Each test has a cache directory of its own. */
#include "interpose.h"
#include "support_files.h"
#include "support_groups.h"

#include "io/disk_cache.h"

#include <CL/cl.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    int sources, binaries;
    bool refuses_binaries, is_newer;
    size_t devices, built_for; /* If there are several, the answers follow the specification. */
} driver;

INTERPOSED cl_program clCreateProgramWithSource(cl_context context, cl_uint count,
                                                const char **strings, const size_t *lengths,
                                                cl_int *errcode_ret)
{
    driver.sources++;
    return REAL(clCreateProgramWithSource)(context, count, strings, lengths, errcode_ret);
}

INTERPOSED cl_program clCreateProgramWithBinary(cl_context context, cl_uint num_devices,
                                                const cl_device_id *device_list,
                                                const size_t *lengths,
                                                const unsigned char **binaries,
                                                cl_int *binary_status, cl_int *errcode_ret)
{
    driver.binaries++;
    if (driver.refuses_binaries)
        return NULL;
    return REAL(clCreateProgramWithBinary)(context, num_devices, device_list, lengths, binaries,
                                           binary_status, errcode_ret);
}

INTERPOSED cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name,
                                  size_t param_value_size, void *param_value,
                                  size_t *param_value_size_ret)
{
    const cl_int result = REAL(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
                                                param_value_size_ret);
    if (param_name == CL_DRIVER_VERSION && driver.is_newer)
        ++*(char *)param_value;
    return result;
}

/* PoCL answers only for the device that the program was built for. */
INTERPOSED cl_int clGetProgramInfo(cl_program program, cl_program_info param_name,
                                   size_t param_value_size, void *param_value,
                                   size_t *param_value_size_ret)
{
    if (!driver.devices ||
        (param_name != CL_PROGRAM_BINARY_SIZES && param_name != CL_PROGRAM_BINARIES))
        return REAL(clGetProgramInfo)(program, param_name, param_value_size, param_value,
                                      param_value_size_ret);
    const size_t bytes = driver.devices * sizeof(size_t);
    if (param_value_size < bytes)
        return CL_INVALID_VALUE;
    if (param_value_size_ret)
        *param_value_size_ret = bytes;
    if (param_name == CL_PROGRAM_BINARY_SIZES)
        memset(param_value, 0, bytes);
    return REAL(clGetProgramInfo)(program, param_name, sizeof(size_t),
                                  (size_t *)param_value + driver.built_for, NULL);
}

/* Runs a kernel on a device that has built nothing yet, and counts how it got its program. Closes
 * the stream. */
static void assert_stream_builds(void *state, int sources, int binaries)
{
    driver.sources = driver.binaries = 0;
    qrt_stream *s = stream_of(&state);
    qrt_tensor *half = NULL;
    assert_succeeds(qrt_cast(s, FLOATS(1.5f), QRT_FLOAT16, &half));
    assert_int_equal(*(uint16_t *)elements(s, keep(half)), 0x3E00);
    assert_int_equal(close_stream(&state), 0);
    assert_int_equal(driver.sources, sources);
    assert_int_equal(driver.binaries, binaries);
}

static void assert_builds(int sources, int binaries)
{
    void *state = "opencl:0";
    assert_int_equal(open_stream(&state), 0);
    assert_stream_builds(state, sources, binaries);
}

static const char *only_program(void)
{
    static char path[PATH_MAX];
    glob_t found;
    assert_int_equal(glob("cache/programs/*", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    memcpy(path, found.gl_pathv[0], strlen(found.gl_pathv[0]) + 1);
    globfree(&found);
    return path;
}

static void a_program_is_compiled_once_for_each_driver(void **state)
{
    (void)state;
    setenv("QRT_CACHE_DIR", "cache", 1);
    assert_builds(1, 0);
    assert_builds(0, 1);
    driver.is_newer = true;
    assert_builds(1, 0);
    driver.is_newer = false;
    driver.refuses_binaries = true;
    assert_builds(1, 1);
    driver.refuses_binaries = false;
}

static void each_device_of_an_apps_context_keeps_its_program(void **state)
{
    (void)state;
    qrt_context_release(context_with_gpus(2));
    cl_platform_id platforms[16];
    cl_device_id devices[2];
    cl_uint platform_count, count = 0;
    assert_int_equal(clGetPlatformIDs(LENGTH(platforms), platforms, &platform_count), 0);
    for (cl_uint i = 0; i < platform_count && count < 2; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 2, devices, &count);
    cl_context both = clCreateContext(NULL, 2, devices, NULL, NULL, NULL);
    assert_non_null(both);
    /* Each device as PoCL answers, then as the specification says; each time compiled, then loaded.
     */
    for (size_t i = 0; i < 8; i++) {
        qrt_context *context;
        qrt_stream *s;
        driver.built_for = i / 2 % 2;
        driver.devices = i / 4 * 2;
        setenv("QRT_CACHE_DIR", (char[]){(char)('a' + i / 2), '\0'}, 1);
        assert_succeeds(
            qrt_context_create(QRT_PARAMS(qrt_context_params, .opencl_context = both), &context));
        assert_succeeds(qrt_stream_create(context, driver.built_for ? "opencl:1" : "opencl:0", &s));
        qrt_context_release(context);
        assert_stream_builds(s, i % 2 == 0, i % 2 == 1);
    }
    driver.devices = 0;
    clReleaseContext(both);
}

static void a_damaged_program_never_reaches_the_driver(void **state)
{
    (void)state;
    setenv("QRT_CACHE_DIR", "cache", 1);
    assert_builds(1, 0);
    size_t bytes;
    uint8_t *sound = read_file(only_program(), &bytes);
    const size_t cuts[] = {0, 24, bytes - 1};
    for (size_t i = 0; i < LENGTH(cuts); i++) {
        write_file(only_program(), sound, cuts[i]);
        assert_builds(1, 0);
    }
    sound[bytes / 2] ^= 1;
    write_file(only_program(), sound, bytes);
    free(sound);
    assert_builds(1, 0);
    assert_builds(0, 1);

    const char *path = only_program();
    assert_int_equal(unlink(path) || mkfifo(path, 0600), 0);
    assert_builds(1, 0);
}

static void a_cache_that_cannot_be_written_only_costs_time(void **state)
{
    (void)state;
    write_file("file", "", 0);
    const char *const settings[] = {"file", "file/below", "off"};
    for (size_t i = 0; i < LENGTH(settings); i++) {
        setenv("QRT_CACHE_DIR", settings[i], 1);
        assert_builds(1, 0);
    }
    assert_int_equal(count_files(), 1);
}

static void the_oldest_programs_make_room(void **state)
{
    (void)state;
    const char *const names[] = {"./other.txt", "./b.program", "./a.program", "./c.program"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        write_file(names[i], "1234", 4);
        const struct timespec written = {.tv_sec = 1000 + (time_t)i};
        assert_int_equal(utimensat(AT_FDCWD, names[i], (struct timespec[]){written, written}, 0),
                         0);
    }
    qrt_disk_cache_trim(names[3], ".program", 8);
    for (size_t i = 0; i < LENGTH(names); i++)
        assert_int_equal(access(names[i], F_OK) == 0, i != 1);
}

static void assert_cache_is(const char *wanted)
{
    char path[PATH_MAX];
    assert_succeeds(qrt_disk_cache_path("a", "b", path));
    assert_string_equal(path, wanted);
}

/* It comes last, since the driver has a cache under these variables too. */
static void the_directory_follows_the_environment(void **state)
{
    (void)state;
    setenv("HOME", "/h", 1);
    setenv("XDG_CACHE_HOME", "/x", 1);
    setenv("QRT_CACHE_DIR", "/q", 1);
    assert_cache_is("/q/a/b");
    setenv("QRT_CACHE_DIR", "", 1);
    assert_cache_is("/x/qrt/a/b");
    setenv("XDG_CACHE_HOME", "relative", 1);
    assert_cache_is("/h/.cache/qrt/a/b");
    unsetenv("HOME");
    assert_refused(qrt_disk_cache_path("a", "b", (char[PATH_MAX]){0}), QRT_ERR_IO,
                   "set QRT_CACHE_DIR or HOME");
}

int main(void)
{
    ask_for_two_devices();
    const struct CMUnitTest tests[] = {
        FILE_TEST(a_program_is_compiled_once_for_each_driver),
        FILE_TEST(each_device_of_an_apps_context_keeps_its_program),
        FILE_TEST(a_damaged_program_never_reaches_the_driver),
        FILE_TEST(a_cache_that_cannot_be_written_only_costs_time),
        FILE_TEST(the_oldest_programs_make_room),
        cmocka_unit_test(the_directory_follows_the_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
