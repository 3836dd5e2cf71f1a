#include "util/account.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"

#define LOOKUP_WAIT (30 * SECOND)
#define NOBODY      65534

/* Whether this user namespace has that uid. Without the file there are no such namespaces. */
static bool is_mapped(uid_t uid)
{
    char map[8192], *next = map;

    if (file_read("/proc/self/uid_map", map, sizeof(map)) < 0)
        return true;
    for (;;) {
        unsigned long long first = strtoull(next, &next, 10);

        strtoull(next, &next, 10);

        unsigned long long count = strtoull(next, &next, 10);
        if (count == 0 || (uid >= first && uid - first < count))
            return count > 0;
    }
}

static void take_bare_uid(struct account *account, uid_t uid, gid_t gid)
{
    *account = (struct account){uid, gid, uid, "", ""};
    snprintf(account->name, sizeof(account->name), "uid %u", (unsigned)uid);
}

/* user_find() goes first because it has a deadline, which getpwuid() has not. */
static int take_named(struct account *account, const char *name, struct error *err)
{
    struct user user;

    if (user_find(name, LOOKUP_WAIT, &user, err) < 0)
        return -1;

    const struct passwd *entry = getpwuid(user.uid);
    if (!entry)
        return error_set(err, "%s has no account", user.name);
    *account = (struct account){user.uid, entry->pw_gid, user.uid, "", ""};
    TEXT_COPY(account->name, user.name);
    TEXT_COPY(account->home, entry->pw_dir);
    return 0;
}

int account_find(struct account *account, const char *wanted, const char *usual, uid_t service_uid,
                 struct error *err)
{
    uid_t starter = geteuid();

    take_bare_uid(account, starter, getegid());
    if (*wanted && take_named(account, wanted, err) < 0)
        return -1;
    if (starter != 0)
        return account->uid == starter ? 0 : error_set(err, "only root can become %s", wanted);
    /* A name service that does not answer must not change who owns the books. */
    if (!*wanted && take_named(account, usual, err) < 0 && errno == ETIMEDOUT)
        return -1;
    if (!*wanted && (account->uid == 0 || !is_mapped(account->uid))) {
        /* A container often has only the first 65,536 uids. */
        uid_t bare = is_mapped(service_uid) ? service_uid : is_mapped(NOBODY) ? NOBODY : 0;

        take_bare_uid(account, bare, bare);
    }
    account->service_uid = is_mapped(service_uid) ? service_uid : account->uid;
    return 0;
}

/* One name at a time, since another user may own a folder on the way, and swap it for a link. */
static int open_past_roots_links(const char *path)
{
    char names[PATH_MAX], *rest = NULL;
    int at = open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);

    TEXT_COPY(names, path);
    for (char *name = strtok_r(names, "/", &rest); name && at >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        int next = openat(at, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        char target[PATH_MAX] = "";
        struct stat st;

        if (next >= 0 && fstat(next, &st) == 0 && S_ISLNK(st.st_mode) && st.st_uid == 0 &&
            readlinkat(next, "", target, sizeof(target) - 1) > 0) {
            close(next);
            next = openat(at, target, O_PATH | O_CLOEXEC);
        }
        close(at);
        at = next;
    }

    int fd = at < 0 ? -1 : openat(at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (at >= 0)
        close(at);
    return fd;
}

/* A file that root has copied in has whatever mode its umask gave. `fd` is only a path. */
static int give_file(const struct account *account, int fd, const struct stat *st)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (st->st_uid != account->uid && chmod(path, 0600) < 0)
        return -1;
    return fchownat(fd, "", account->uid, account->gid, AT_EMPTY_PATH);
}

/* The folder goes last, so that the next start finishes what a crash has left half done. */
static int give_files(const struct account *account, DIR *folder, uid_t owner)
{
    struct dirent *entry;
    int result = 0;

    while (result == 0 && (entry = readdir(folder))) {
        int fd = openat(dirfd(folder), entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat st;

        if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_nlink == 1 &&
            (st.st_uid == owner || st.st_uid == 0))
            result = give_file(account, fd, &st);
        if (fd >= 0)
            close(fd);
    }
    return result < 0 ? -1 : fchown(dirfd(folder), account->uid, account->gid);
}

int account_give_folder(const struct account *account, const char *folder, struct error *err)
{
    struct stat st;

    if (account->uid == geteuid())
        return 0;

    int fd = open_past_roots_links(folder), result = -1;
    DIR *entries = fd >= 0 && fstat(fd, &st) == 0 ? fdopendir(fd) : NULL;
    if (!entries && errno == ENOTDIR)
        error_set(err, "%s is not a folder, or its path has a link that root does not own", folder);
    else if (entries && (st.st_mode & S_ISVTX))
        error_set(err, "%s is shared, so it is not given to %s; use a folder of its own", folder,
                  account->name);
    else if (!entries || (result = give_files(account, entries, st.st_uid)) < 0)
        error_errno(err, "cannot give %s to %s", folder, account->name);
    if (entries)
        closedir(entries);
    else if (fd >= 0)
        close(fd);
    return result;
}

/* Any change of the effective ids makes the kernel forget the signal for the parent's death. */
static int set_ids(gid_t gid, uid_t real, uid_t effective, uid_t saved)
{
    pid_t parent = getppid();
    int number = 0;

    prctl(PR_GET_PDEATHSIG, &number);
    if (setresgid(gid, gid, gid) < 0 || setresuid(real, effective, saved) < 0)
        return -1;
    if (number && prctl(PR_SET_PDEATHSIG, number) == 0 && getppid() != parent)
        _exit(1);
    return 0;
}

int account_become(const struct account *account, const char *folder, struct error *err)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    bool changes = account->uid != geteuid();

    if (account->uid == 0)
        return 0;
    if (changes &&
        ((*account->home ? initgroups(account->name, account->gid) : setgroups(0, NULL)) < 0 ||
         set_ids(account->gid, account->uid, account->uid, account->service_uid) < 0))
        return error_errno(err, "cannot become %s", account->name);
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot give up the capabilities");
    /* libpq looks there for a password. */
    if (changes && setenv("HOME", *account->home ? account->home : "/", 1) < 0)
        return error_memory(err);
    if (changes && folder && access(folder, R_OK | W_OK | X_OK) < 0)
        return error_errno(err,
                           "%s, as which this runs, must be able to enter each folder above %s, "
                           "and to write in it",
                           account->name, folder);
    return 0;
}

uid_t account_enter_service(void)
{
    uid_t real, effective, saved;

    if (getresuid(&real, &effective, &saved) < 0 || saved == effective)
        return NO_UID;
    return set_ids((gid_t)-1, NO_UID, saved, NO_UID) < 0 ? NO_UID : effective;
}

void account_leave_service(uid_t own)
{
    if (own != NO_UID && set_ids((gid_t)-1, NO_UID, own, NO_UID) < 0)
        abort();
}
