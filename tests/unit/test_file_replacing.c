/* A save changes a file's contents, and not its links or who may read it. */
#include "support_files.h"

#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { SERVICE = 5001, DEPLOYER = 5002, TEAM = 6001 };

static qrt_status save(const char *path, int32_t value)
{
    return qrt_tensor_save_npy(INT32S(value), path);
}

static void assert_holds(const char *path, int32_t value)
{
    qrt_file *file;
    int32_t got = 0;
    assert_succeeds(qrt_file_open(path, &file));
    assert_succeeds(qrt_file_read_rows(file, NULL, 0, 1, &got, sizeof got));
    qrt_file_release(file);
    assert_int_equal(got, value);
}

static struct stat about(const char *path)
{
    struct stat result;
    assert_int_equal(lstat(path, &result), 0);
    return result;
}

static void a_dangling_link_is_followed(void **state)
{
    (void)state;
    assert_int_equal(mkdir("models", 0700), 0);
    assert_true(symlink("models/latest", "link") == 0 && symlink("v2", "models/latest") == 0);
    assert_succeeds(save("link", 1));
    assert_true(S_ISLNK(about("link").st_mode) && S_ISLNK(about("models/latest").st_mode));
    assert_holds("models/v2", 1);

    assert_true(symlink("absent/v3", "lost") == 0 && symlink("loop", "loop") == 0);
    assert_refused(save("lost", 1), QRT_ERR_IO, "directory");
    assert_refused(save("loop", 1), QRT_ERR_IO, "symbolic links");
    assert_true(S_ISLNK(about("lost").st_mode) && S_ISLNK(about("loop").st_mode));
}

/* Only root can set up files of other users. */
static void make_the_services_file(mode_t mode)
{
    assert_succeeds(save("t", 1));
    if (chown("t", SERVICE, TEAM) != 0)
        skip();
    assert_true(chmod("t", mode) == 0 && chmod(".", 0777) == 0);
}

static void root_keeps_the_owner_and_group(void **state)
{
    (void)state;
    make_the_services_file(0640);
    assert_succeeds(save("t", 2));
    const struct stat now = about("t");
    assert_true(now.st_uid == SERVICE && now.st_gid == TEAM && (now.st_mode & 0777) == 0640);
    assert_holds("t", 2);
}

static qrt_status save_as(uid_t user, gid_t second_group, int32_t value)
{
    assert_true(setgroups(1, &second_group) == 0 && seteuid(user) == 0);
    const qrt_status status = save("t", value);
    assert_true(seteuid(0) == 0 && setgroups(0, NULL) == 0);
    return status;
}

static void another_user_keeps_the_group_or_is_refused(void **state)
{
    (void)state;
    make_the_services_file(0660);
    assert_succeeds(save_as(DEPLOYER, TEAM, 2));
    assert_true(about("t").st_uid == DEPLOYER && about("t").st_gid == TEAM);
    assert_refused(save_as(DEPLOYER, TEAM + 1, 3), QRT_ERR_IO, "group 6001");
    assert_holds("t", 2);
    assert_int_equal(count_files(), 1);

    make_the_services_file(0620);
    assert_refused(save_as(DEPLOYER, TEAM, 3), QRT_ERR_IO, "user 5001");
    make_the_services_file(0666);
    assert_succeeds(save_as(DEPLOYER, TEAM + 1, 3));
}

static void an_acl_is_kept(void **state)
{
    (void)state;
    const char *name = "system.posix_acl_access";
    const uint32_t none = (uint32_t)ACL_UNDEFINED_ID;
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[5];
    } got, acl = {{POSIX_ACL_XATTR_VERSION},
                  {{ACL_USER_OBJ, ACL_READ | ACL_WRITE, none},
                   {ACL_USER, ACL_READ, SERVICE},
                   {ACL_GROUP_OBJ, 0, none},
                   {ACL_MASK, ACL_READ, none},
                   {ACL_OTHER, 0, none}}};
    assert_succeeds(save("t", 1));
    if (setxattr("t", name, &acl, sizeof acl, 0) != 0)
        skip();
    assert_succeeds(save("t", 2));
    assert_int_equal(getxattr("t", name, &got, sizeof got), sizeof got);
    assert_memory_equal(&got, &acl, sizeof acl);
}

static void several_files_are_replaced_together(void **state)
{
    (void)state;
    const qrt_tensor *tensors[] = {INT32S(2), INT32S(3)};
    assert_succeeds(save("a", 1));
    assert_refused(qrt_tensors_save_npy(tensors, (const char *[]){"a", "absent/b"}, 2), QRT_ERR_IO,
                   "absent/b");
    assert_holds("a", 1);
    assert_int_equal(count_files(), 1);
    assert_succeeds(qrt_tensors_save_npy(tensors, (const char *[]){"a", "b"}, 2));
    assert_holds("a", 2);
    assert_holds("b", 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(a_dangling_link_is_followed),
        FILE_TEST(root_keeps_the_owner_and_group),
        FILE_TEST(another_user_keeps_the_group_or_is_refused),
        FILE_TEST(an_acl_is_kept),
        FILE_TEST(several_files_are_replaced_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
