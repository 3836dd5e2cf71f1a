#include "owner/cgroup.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/array.h"
#include "util/file.h"
#include "util/text.h"

/* A longest path in each hierarchy. */
#define TEXT_LIMIT (16 * (size_t)PATH_MAX)
/* A job's owner may be able to make folders without end. */
#define MOST_FOLDERS 256
#define MOST_DEPTH   8
#define MOST_NUMBER  ((int64_t)1 << 54) /* so that those of all the folders can be added up */

static bool is_octal(char c)
{
    return c >= '0' && c <= '7';
}

static void unescape(char *text)
{
    char *out = text;

    for (; *text; text++) {
        if (text[0] == '\\' && is_octal(text[1]) && is_octal(text[2]) && is_octal(text[3])) {
            *out++ = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
            text += 3;
        } else {
            *out++ = *text;
        }
    }
    *out = '\0';
}

static bool split_words(char *text, char **word, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(word[i] = strsep(&text, " \n")))
            return false;
    return true;
}

int cgroupfs_match_mount(char *line, const struct cgroup *cgroup, char *folder, size_t size)
{
    char *dash = strstr(line, " - "), *mount[5], *kind[3];
    char controller[sizeof(cgroup->controllers)];

    if (!dash)
        return -1;
    *dash = '\0';
    if (!split_words(line, mount, COUNT_OF(mount)) || !split_words(dash + 3, kind, COUNT_OF(kind)))
        return -1;
    TEXT_COPY(controller, cgroup->controllers);
    controller[strcspn(controller, ",")] = '\0';
    if (*controller ? !text_equal(kind[0], "cgroup") || !text_in_list(kind[2], controller)
                    : !text_equal(kind[0], "cgroup2"))
        return -1;

    /* A container may have only a subtree mounted. */
    char *root = mount[3], *point = mount[4];
    unescape(root);
    unescape(point);
    const char *below = text_after(cgroup->path, text_equal(root, "/") ? "" : root);
    if (!below || *below != '/' || text_after(below, "/../"))
        return -1;
    return snprintf(folder, size, "%s%s", point, below) < (int)size ? 0 : -1;
}

int cgroupfs_folder(const struct cgroup *cgroup, char *folder, size_t size)
{
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    char *line = NULL;
    size_t room = 0;
    int result = -1;

    if (!mounts)
        return -1;
    while (result < 0 && getline(&line, &room, mounts) > 0)
        result = cgroupfs_match_mount(line, cgroup, folder, size);
    free(line);
    fclose(mounts);
    return result;
}

/* Every folder above the cgroup, within its file system, must be closed to all but root. */
static bool made_by_root(const struct cgroup *cgroup)
{
    char folder[PATH_MAX], *slash;
    struct stat own, st;

    if (cgroupfs_folder(cgroup, folder, sizeof(folder)) < 0 || stat(folder, &own) < 0)
        return false;
    while ((slash = strrchr(folder, '/')) && slash != folder) {
        *slash = '\0';
        if (stat(folder, &st) < 0)
            return false;
        if (st.st_dev != own.st_dev)
            break;
        if (st.st_uid != 0 || (st.st_mode & S_IWOTH) || ((st.st_mode & S_IWGRP) && st.st_gid != 0))
            return false;
    }
    return true;
}

static void read_place(pid_t pid, struct cgroup_place *place)
{
    char *text = proc_load(pid, "cgroup", TEXT_LIMIT);

    cgroup_parse(text ? text : "", made_by_root, place);
    free(text);
}

/* v1 shows a thread that has ended as being in no cgroup, so ask one that has not. */
static pid_t living_thread(pid_t pid)
{
    proc_pids threads = proc_list(pid);
    pid_t thread = threads.count > 1 ? threads.at[1] : pid;

    array_free(&threads);
    return thread;
}

void cgroupfs_place(const struct proc *proc, struct cgroup_place *place)
{
    pid_t pid = proc->headless ? living_thread(proc->id.pid) : proc->id.pid;
    struct cgroup_place own;

    read_place(pid, place);
    if (place->kind != OWNER_CONTAINER)
        return;
    read_place(getpid(), &own);
    if (own.kind == OWNER_CONTAINER && text_equal(own.id, place->id))
        cgroup_parse("", made_by_root, place);
}

ssize_t cgroupfs_read(const char *folder, const char *file, char *text, size_t size)
{
    char path[PATH_MAX];

    if (snprintf(path, sizeof(path), "%s/%s", folder, file) >= (int)sizeof(path))
        return -1;
    return file_read(path, text, size);
}

int64_t cgroupfs_find_number(const char *text, const char *key)
{
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        const char *rest = text_after(line, key);

        if (rest && (!*key || *rest++ == ' ') && strspn(rest, DIGITS))
            return min64(strtoll(rest, NULL, 10), MOST_NUMBER);
    }
    return -1;
}

int64_t cgroupfs_number(const char *folder, const char *file, const char *key)
{
    char text[256];

    return cgroupfs_read(folder, file, text, sizeof(text)) > 0 ? cgroupfs_find_number(text, key)
                                                               : -1;
}

int cgroupfs_sum_below(const char *folder, const char *pattern, const char *file, int64_t *sum)
{
    DIR *dir = opendir(folder);
    const struct dirent *entry;
    char path[2 * NAME_MAX];
    int count = 0;

    *sum = 0;
    for (int visits = 0; dir && visits < MOST_FOLDERS && (entry = readdir(dir));) {
        if (entry->d_type != DT_DIR || fnmatch(pattern, entry->d_name, FNM_PERIOD) != 0)
            continue;
        visits++;
        snprintf(path, sizeof(path), "%s/%s", entry->d_name, file);

        int64_t number = cgroupfs_number(folder, path, "");
        *sum += max64(number, 0);
        count += number >= 0;
    }
    if (dir)
        closedir(dir);
    return count;
}

usec_t cgroupfs_cpu(const char *folder, bool v2, ino_t *identity)
{
    char text[64];
    struct stat st;

    if (stat(folder, &st) < 0 ||
        cgroupfs_read(folder, v2 ? "cpu.stat" : "cpuacct.usage", text, sizeof(text)) <= 0)
        return -1;
    *identity = st.st_ino;

    const char *figure = v2 ? text_after(text, "usage_usec ") : text;
    return figure ? strtoll(figure, NULL, 10) / (v2 ? 1 : 1000) : -1;
}

static bool has_tasks(const char *folder, int depth, int *visits)
{
    const struct dirent *entry;
    char path[PATH_MAX];
    bool found = false;

    if (cgroupfs_read(folder, "tasks", path, 2) > 0)
        return true;
    DIR *dir = depth < MOST_DEPTH ? opendir(folder) : NULL;
    if (!dir)
        return false;
    while (!found && *visits < MOST_FOLDERS && (entry = readdir(dir))) {
        if (entry->d_type != DT_DIR || text_equal(entry->d_name, ".") ||
            text_equal(entry->d_name, ".."))
            continue;
        ++*visits;
        if (snprintf(path, sizeof(path), "%s/%s", folder, entry->d_name) < (int)sizeof(path))
            found = has_tasks(path, depth + 1, visits);
    }
    closedir(dir);
    return found;
}

bool cgroupfs_populated(const char *folder, bool v2)
{
    char text[64];
    int visits = 0;

    if (!v2)
        return has_tasks(folder, 0, &visits);
    return cgroupfs_read(folder, "cgroup.events", text, sizeof(text)) > 0 &&
           strstr(text, "populated 1");
}
