#include "policy/warned.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/text.h"

static bool is_ours_alone(int fd)
{
    struct stat st;

    return fstat(fd, &st) == 0 && (st.st_uid == geteuid() || st.st_uid == 0) &&
           (geteuid() != 0 || !(st.st_mode & (S_IWGRP | S_IWOTH))) &&
           (S_ISDIR(st.st_mode) || st.st_nlink == 1);
}

static int open_file(const char *state_dir, struct error *err)
{
    int folder = open(state_dir, O_PATH | O_DIRECTORY | O_CLOEXEC), fd = -1;

    if (folder >= 0 && !is_ours_alone(folder)) {
        error_set(err, "users other than root can write in %s, so no job is stopped", state_dir);
    } else if (folder < 0 || (fd = openat(folder, WARNED_FILE,
                                          O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) < 0) {
        error_errno(err, "cannot open %s/warned", state_dir);
    } else if (!is_ours_alone(fd)) {
        close(fd);
        fd = error_set(err, "users other than root can write %s/warned; delete it", state_dir);
    }
    if (folder >= 0)
        close(folder);
    return fd;
}

/* A stop counts toward the hourly limit after its job has gone. */
static bool is_over(const struct warned_run *run, const struct listing *listing)
{
    const struct listed_job *job = listing_find(listing, run->scope, run->id);

    return clock_wall() - run->acted_at > HOUR &&
           (job ? job->start != run->start : listing_covers(listing, run->scope));
}

int warned_open(struct warned *warned, const char *state_dir, const struct listing *listing,
                struct error *err)
{
    struct warned_run run;
    ssize_t got;

    if (warned->fd >= 0)
        return 0;
    if ((warned->fd = open_file(state_dir, err)) < 0)
        return -1;
    while ((got = read(warned->fd, &run, sizeof(run))) == sizeof(run) &&
           array_reserve(&warned->runs, 1) == 0) {
        run.scope[sizeof(run.scope) - 1] = run.id[sizeof(run.id) - 1] = '\0';
        warned->runs.at[warned->runs.count++] =
            is_over(&run, listing) ? (struct warned_run){0} : run;
    }
    if (got >= 0 && got < (ssize_t)sizeof(run))
        return 0;
    error_errno(err, "cannot read %s/warned", state_dir);
    warned_close(warned);
    return -1;
}

void warned_close(struct warned *warned)
{
    if (warned->fd >= 0)
        close(warned->fd);
    warned->fd = -1;
    array_free(&warned->runs);
}

struct warned_run *warned_find(const struct warned *warned, const struct listed_job *job)
{
    ARRAY_FOREACH(run, &warned->runs)
        if (run->start && run->start == job->start && text_equal(run->id, job->id) &&
            text_equal(run->scope, job->scope))
            return run;
    return NULL;
}

int warned_add(struct warned *warned, const struct listed_job *job, usec_t deadline,
               struct error *err)
{
    struct warned_run *run = warned_find(warned, job);

    ARRAY_FOREACH(place, &warned->runs)
        run = run || place->start ? run : place;
    if (!run && !(run = array_push(&warned->runs)))
        return error_memory(err);
    *run = (struct warned_run){job->start, clock_wall(), deadline, run->acted_at, "", ""};
    TEXT_COPY(run->scope, job->scope);
    TEXT_COPY(run->id, job->id);
    return warned_save(warned, run, err);
}

int warned_save(const struct warned *warned, const struct warned_run *run, struct error *err)
{
    off_t at = (run - warned->runs.at) * (off_t)sizeof(*run);

    errno = ENOSPC; /* for a short write */
    return pwrite(warned->fd, run, sizeof(*run), at) == sizeof(*run)
               ? 0
               : error_errno(err, "cannot write the record of warnings");
}
