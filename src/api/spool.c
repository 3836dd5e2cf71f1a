#include "api/spool.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/file.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"

#define ENDING   ".event"
#define PATIENCE MINUTE /* with a file that cannot be read */

/* The daemon's account can put a link in the spool's place. So one link at most is followed, and
 * unless it is root's, only to a folder of the link's owner. */
static int open_past_link(const char *path)
{
    int link = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC), fd = -1;
    char target[PATH_MAX] = ".";
    struct stat own, st;

    if (link < 0)
        return -1;
    if (fstat(link, &own) == 0 &&
        (!S_ISLNK(own.st_mode) || readlinkat(link, "", target, sizeof(target) - 1) > 0))
        fd = openat(link, target, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    close(link);
    if (fd < 0 || own.st_uid == 0 || (fstat(fd, &st) == 0 && st.st_uid == own.st_uid))
        return fd;
    close(fd);
    errno = EPERM;
    return -1;
}

/* Whoever can write in the spool can book jobs. Root may write for a daemon that runs as the owner,
 * but a daemon believes only a folder of its own or root's. */
static int open_folder(const char *folder, bool to_write, struct error *err)
{
    int fd = to_write ? open_past_link(folder) : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat st;

    if (fd < 0)
        return error_errno(err, "cannot open the spool %s", folder);
    if (fstat(fd, &st) == 0 && !(st.st_mode & (S_IWGRP | S_IWOTH)) &&
        (to_write || st.st_uid == 0 || st.st_uid == geteuid()))
        return fd;
    close(fd);
    errno = EPERM;
    return error_set(err, "the spool %s can be written by other users, so it is not used", folder);
}

static int is_event(const struct dirent *entry)
{
    size_t length = strlen(entry->d_name);

    return length > strlen(ENDING) && text_equal(entry->d_name + length - strlen(ENDING), ENDING);
}

static void free_list(struct dirent **list, int count)
{
    for (int i = 0; i < count; i++)
        free(list[i]);
    if (count >= 0)
        free(list);
}

static int write_file(int folder, const char *name, const char *text)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    if (fd < 0)
        return -1;

    bool written = fchmod(fd, 0644) == 0 && file_write_all(fd, text, strlen(text)) == 0;
    int result = written && fsync(fd) == 0 ? 0 : -1;
    int saved = errno;
    close(fd);
    errno = saved;
    return result;
}

static int write_event(int folder, const char *name, const struct job_event *event)
{
    char draft[64];
    json_t *json = event_to_json(event);
    char *text = json_dumps(json, JSON_COMPACT);
    int result = -1;

    snprintf(draft, sizeof(draft), "%020lld-%d.new", (long long)event->wall, (int)getpid());
    errno = ENOMEM;
    if (text && write_file(folder, draft, text) == 0 && renameat(folder, draft, folder, name) == 0)
        result = fsync(folder);

    int saved = errno;
    unlinkat(folder, draft, 0);
    free(text);
    json_decref(json);
    errno = saved;
    return result;
}

int spool_write(const char *folder, const struct job_event *event, struct error *err)
{
    struct dirent **list;
    char name[64], above[PATH_MAX];
    int fd, result = 0;

    TEXT_COPY(above, folder);
    if (file_make_dirs(dirname(above), 0755, err) < 0)
        return -1;
    if (mkdir(folder, 0700) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make the folder %s", folder);
    if ((fd = open_folder(folder, true, err)) < 0)
        return -1;

    int count = scandirat(fd, ".", &list, is_event, NULL);
    free_list(list, count);
    snprintf(name, sizeof(name), "%020lld-%d" ENDING, (long long)event->wall, (int)getpid());
    if (count >= SPOOL_LIMIT)
        result = error_set(err, "the spool %s holds its limit of %d events", folder, SPOOL_LIMIT);
    else if (write_event(fd, name, event) < 0)
        result = error_errno(err, "cannot write to the spool %s", folder);
    close(fd);
    return result;
}

int spool_count(const char *folder, int *waiting, int *bad)
{
    struct dirent **list;
    int count = scandir(folder, &list, NULL, NULL);

    *waiting = *bad = 0;
    for (int i = 0; i < count; i++) {
        *waiting += is_event(list[i]);
        *bad += strstr(list[i]->d_name, ENDING ".bad") != NULL;
    }
    free_list(list, count);
    return count < 0 ? -1 : 0;
}

/* On failure, errno says whether it may_pass(). */
static int read_event(int folder, const char *name, struct job_event *event, struct error *err)
{
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    char text[EVENT_SIZE_LIMIT + 1];
    ssize_t got = fd < 0 ? -1 : read(fd, text, sizeof(text));
    json_error_t why;

    if (got < 0)
        error_errno(err, "cannot read it");
    if (fd >= 0)
        close(fd);
    if (got < 0)
        return -1;
    errno = 0;
    if (got > EVENT_SIZE_LIMIT)
        return error_set(err, "it is larger than the limit of %d bytes", EVENT_SIZE_LIMIT);

    json_t *json = json_parse(text, (size_t)got, &why);
    int result = json ? event_from_json(json, event, err) : error_set(err, "%s", why.text);
    json_decref(json);
    return result;
}

static void set_aside(int folder, const char *name, const char *path, const struct error *why)
{
    char bad[NAME_MAX + 8];

    snprintf(bad, sizeof(bad), "%s.bad", name);
    renameat(folder, name, folder, bad);
    log_warning("%s/%s is not a valid event, and is set aside: %s", path, bad, why->text);
}

struct entry {
    int position; /* among the files, which sort by wall clock */
    bool this_boot;
    usec_t boot;
};

/* Earlier boots first, by the wall clock; then this one, by a clock that cannot have stepped. */
static int by_time(const void *a, const void *b)
{
    const struct entry *x = a, *y = b;

    if (x->this_boot != y->this_boot)
        return x->this_boot - y->this_boot;
    if (x->this_boot && x->boot != y->boot)
        return x->boot < y->boot ? -1 : 1;
    return x->position - y->position;
}

static bool may_pass(int failure)
{
    return failure == EIO || failure == ENOMEM || failure == EMFILE || failure == ENFILE;
}

struct replay {
    const char *path;
    int folder, count;
    struct dirent **files;
    struct entry *entries;
    size_t events;
};

static int put_in_order(struct replay *it, bool patient)
{
    struct job_event event;
    struct error err;

    if (!(it->entries = calloc((size_t)it->count, sizeof(*it->entries))))
        return -1;
    for (int i = 0; i < it->count; i++) {
        if (read_event(it->folder, it->files[i]->d_name, &event, &err) == 0)
            it->entries[it->events++] =
                (struct entry){i, text_equal(event.boot_id, clock_boot_id()), event.boot};
        else if (may_pass(errno) && (patient || errno != EIO))
            return -1;
        else
            set_aside(it->folder, it->files[i]->d_name, it->path, &err);
    }
    qsort(it->entries, it->events, sizeof(*it->entries), by_time);
    return 0;
}

static int apply_in_order(const struct replay *it,
                          int (*apply)(const struct job_event *event, void *arg),
                          int (*commit)(void *arg), void *arg)
{
    struct job_event event;
    size_t done = 0;

    while (done < it->events &&
           read_event(it->folder, it->files[it->entries[done].position]->d_name, &event, NULL) ==
               0 &&
           apply(&event, arg) == 0)
        done++;
    if (done > 0 && commit(arg) == 0)
        for (size_t i = 0; i < done; i++)
            unlinkat(it->folder, it->files[it->entries[i].position]->d_name, 0);
    return done == it->events ? 0 : -1;
}

int spool_replay(const char *folder, int (*apply)(const struct job_event *event, void *arg),
                 int (*commit)(void *arg), void *arg)
{
    static bool warned;
    static usec_t stuck_since;
    struct error err;
    struct replay it = {.path = folder, .folder = open_folder(folder, false, &err)};
    int result = 0;

    if (it.folder < 0) {
        if (errno != ENOENT && !warned)
            log_warning("%s", err.text);
        warned |= errno != ENOENT;
        return 0;
    }
    it.count = scandirat(it.folder, ".", &it.files, is_event, alphasort);
    if (it.count < 0 && errno == ENOMEM)
        result = -1;
    if (it.count > 0) {
        result = put_in_order(&it, !stuck_since || clock_boot() - stuck_since < PATIENCE);
        stuck_since = result == 0 ? 0 : stuck_since ? stuck_since : clock_boot();
        if (result == 0)
            result = apply_in_order(&it, apply, commit, arg);
    }
    free(it.entries);
    free_list(it.files, it.count);
    close(it.folder);
    return result;
}
