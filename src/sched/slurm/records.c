#include "sched/slurm/slurm.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"

/* The struct as it is in memory, so one of another version is not read. */
struct stored {
    char version[32];
    struct job_event record;
};

static int open_folder(const char *socket, bool make)
{
    char path[PATH_MAX];
    struct stat st;

    snprintf(path, sizeof(path), "%s.slurm", socket);
    if (make && mkdir(path, 0700) < 0 && errno == ENOENT)
        file_make_dirs(path, 0700, NULL);

    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (fstat(fd, &st) == 0 && st.st_uid == geteuid() && !(st.st_mode & 077)))
        return fd;
    close(fd);
    return -1;
}

void slurm_record_save(const char *socket, const char *name, const struct job_event *record)
{
    struct stored stored = {GPUTALLY_VERSION, *record};
    int folder = open_folder(socket, true);
    char draft[32];

    if (folder < 0)
        return;
    snprintf(draft, sizeof(draft), "%d.new", (int)getpid());

    int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0) {
        if (file_write_all(fd, &stored, sizeof(stored)) < 0 ||
            renameat(folder, draft, folder, name) < 0)
            unlinkat(folder, draft, 0);
        close(fd);
    }
    close(folder);
}

bool slurm_record_load(const char *socket, const char *name, struct job_event *record)
{
    struct stored stored[2];
    int folder = open_folder(socket, false);
    int fd = folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    bool good = fd >= 0 && read(fd, stored, sizeof(stored)) == sizeof(*stored) &&
                text_equal(stored->version, GPUTALLY_VERSION) &&
                text_equal(stored->record.boot_id, clock_boot_id());

    if (good)
        *record = stored->record;
    if (fd >= 0)
        close(fd);
    if (folder >= 0)
        close(folder);
    return good;
}

static void remove_file(const char *socket, const char *name)
{
    int folder = open_folder(socket, false);

    if (folder < 0)
        return;
    unlinkat(folder, name, 0);
    close(folder);
}

void slurm_record_drop(const char *socket, const char *name)
{
    if (!slurm_record_is_claimed(socket, name))
        remove_file(socket, name);
}

/* A claim is an empty file beside the record. */
static const char *claim_of(const char *name, char claim[NAME_MAX])
{
    snprintf(claim, NAME_MAX, "%s.claim", name);
    return claim;
}

void slurm_record_claim(const char *socket, const char *name)
{
    int folder = open_folder(socket, true);
    char claim[NAME_MAX];

    if (folder < 0)
        return;
    mknodat(folder, claim_of(name, claim), S_IFREG | 0600, 0);
    close(folder);
}

bool slurm_record_is_claimed(const char *socket, const char *name)
{
    int folder = open_folder(socket, false);
    char claim[NAME_MAX];

    if (folder < 0)
        return false;

    bool found = faccessat(folder, claim_of(name, claim), F_OK, 0) == 0;
    close(folder);
    return found;
}

void slurm_record_release(const char *socket, const char *name)
{
    char claim[NAME_MAX];

    remove_file(socket, claim_of(name, claim));
    remove_file(socket, name);
}
