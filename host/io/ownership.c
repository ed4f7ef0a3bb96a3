#include "io/ownership.h"

#include <sys/xattr.h>
#include <unistd.h>

/* Many file systems have no attributes, and most files have none of these. */
static void copy_attribute(const char *old_path, int descriptor, const char *name)
{
    char value[4096]; /* An ACL of 500 entries. */
    const ssize_t bytes = getxattr(old_path, name, value, sizeof value);
    if (bytes > 0)
        (void)fsetxattr(descriptor, name, value, (size_t)bytes, 0);
}

qrt_status qrt_copy_ownership(const char *old_path, const struct stat *old, int descriptor)
{
    /* First, as only the file's owner may set them. Some file systems have no modes. */
    copy_attribute(old_path, descriptor, "system.posix_acl_access");
    copy_attribute(old_path, descriptor, "security.selinux");
    (void)fchmod(descriptor, old->st_mode & 0777);

    /* Root may give a file away. Other users may only choose one of their own groups. */
    if (fchown(descriptor, old->st_uid, old->st_gid) == 0)
        return QRT_OK;
    struct stat now;
    if (fstat(descriptor, &now) != 0)
        return qrt_fail_system("replace the file");
    const bool keeps_group =
        now.st_gid == old->st_gid || fchown(descriptor, (uid_t)-1, old->st_gid) == 0;

    /* An owner who shares a file with a group is taken to belong to it. */
    const bool readers_stay = old->st_mode & S_IRGRP ? keeps_group : now.st_uid == old->st_uid;
    if (readers_stay || old->st_mode & S_IROTH)
        return QRT_OK;
    return qrt_fail(QRT_ERR_IO,
                    "the file belongs to user %u and group %u, with mode %03o. User %u cannot give "
                    "a new file to them, and they could not read it; save as its owner or as root",
                    old->st_uid, old->st_gid, old->st_mode & 0777, geteuid());
}
