#include "gpu/amd/amdgpu_clients.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "gpu/amd/amdgpu_kfd.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_CLIENTS     4096
#define MOST_DESCRIPTORS 16384 /* looked at in one process */
/* A walk through every process's descriptors is dear. After one, for this many times its length,
 * only processes that are new to us are looked into. */
#define THRIFT       100
#define NEW_FOR      (30 * SECOND)
#define LONGEST_WALK (500 * MSEC) /* in one call, which must not seem to hang; the next goes on */
/* Opening a node to ask what it is takes a few pages. */
#define SURELY_IN_USE (4 << 20)
/* A newcomer takes memory, and that is looked at this often on a device in use. */
#define LATEST_NOTICE (5 * SECOND)
#define SAME_ROUND    (10 * MSEC) /* one look at the processes serves all devices */
#define MARKS         8

/* One open file, however many descriptors are copies of it. */
struct client {
    struct amdgpu_fdinfo info;
    pid_t pid;
    int fd;
    struct {
        usec_t at;
        int64_t shader_ns, video_ns;
    } marks[MARKS]; /* the latest first; `at` is 0 where there is none */
};

struct acquaintance {
    pid_t pid;
    usec_t since;
};

static ARRAY(struct client) clients;

static struct {
    ARRAY(struct acquaintance) known; /* in order of PID */
    pid_t resume;                     /* where an unfinished walk goes on; else 0 */
    usec_t next;                      /* when the next whole walk is due */
    usec_t looked;                    /* when any device was last listed */
    usec_t finished;                  /* when the last whole walk ended; 0 if none has */
} walk;

static bool read_fdinfo(pid_t pid, int fd, struct amdgpu_fdinfo *info)
{
    char path[64], text[4096];

    snprintf(path, sizeof(path), "/proc/%d/fdinfo/%d", (int)pid, fd);
    return file_read(path, text, sizeof(text)) > 0 && amdgpu_parse_fdinfo(text, info);
}

static bool is_same(const struct amdgpu_fdinfo *a, const struct amdgpu_fdinfo *b)
{
    return a->client == b->client && text_equal(a->address, b->address);
}

/* Reads the device's clients again, and drops those that have closed. */
static void refresh(const struct amdgpu_device *device)
{
    for (size_t i = clients.count; i-- > 0;) {
        struct client *client = &clients.at[i];
        struct amdgpu_fdinfo info;

        if (!text_equal(client->info.address, device->address))
            continue;
        if (read_fdinfo(client->pid, client->fd, &info) && is_same(&info, &client->info)) {
            /* A counter may step back for a moment. */
            info.shader_ns = max64(info.shader_ns, client->info.shader_ns);
            info.video_ns = max64(info.video_ns, client->info.video_ns);
            client->info = info;
        } else {
            array_remove(&clients, i, 1);
            walk.next = 0; /* another process may have a copy */
        }
    }
}

static void note_descriptor(pid_t pid, int fd, usec_t began)
{
    struct amdgpu_fdinfo info;
    struct client *client;

    if (!read_fdinfo(pid, fd, &info))
        return;
    /* Init and the login manager keep copies of what they open for a session, and come earlier. */
    ARRAY_FOREACH(known, &clients) {
        if (!is_same(&known->info, &info))
            continue;
        if (pid > known->pid && known->marks[0].at >= began) {
            known->pid = pid;
            known->fd = fd;
        }
        return;
    }
    if (clients.count == MOST_CLIENTS || !(client = array_push(&clients)))
        return;
    *client = (struct client){info, pid, fd, {{clock_boot(), info.shader_ns, info.video_ns}}};
    /* If the last walk did not find it, all of its work was done since. */
    client->marks[1].at = walk.finished ? max64(walk.finished, began - LATEST_NOTICE) : 0;
}

/* Reads the links only: following one could wake a file system that hangs. */
static void look_into(pid_t pid, usec_t began)
{
    const struct dirent *entry;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/fd", (int)pid);

    DIR *folder = opendir(path);
    for (int n = 0; folder && n < MOST_DESCRIPTORS && (entry = readdir(folder)); n++) {
        char target[sizeof("/dev/dri/")] = "";
        int64_t fd;

        if (integer_parse(entry->d_name, 0, INT32_MAX, &fd, NULL) == 0 &&
            readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) > 0 &&
            text_equal(target, "/dev/dri/"))
            note_descriptor(pid, (int)fd, began);
    }
    if (folder)
        closedir(folder);
}

/* Brings walk.known up to date. /proc lists processes in order. */
static void list_processes(usec_t now)
{
    __typeof__(walk.known) fresh = {0};
    DIR *processes = opendir("/proc");
    const struct dirent *entry;
    size_t old = 0;

    while (processes && (entry = readdir(processes))) {
        struct acquaintance *it;
        int64_t pid;

        if (integer_parse(entry->d_name, 1, INT32_MAX, &pid, NULL) < 0 ||
            !(it = array_push(&fresh)))
            continue;
        while (old < walk.known.count && walk.known.at[old].pid < pid)
            old++;
        if (old < walk.known.count && walk.known.at[old].pid == pid)
            *it = walk.known.at[old];
        else
            *it = (struct acquaintance){(pid_t)pid, walk.known.count ? now : now - NEW_FOR};
    }
    if (processes)
        closedir(processes);
    array_free(&walk.known);
    walk.known = fresh;
}

static void find_clients(void)
{
    usec_t began = clock_boot();
    bool whole = began >= walk.next;

    list_processes(began);
    ARRAY_FOREACH(process, &walk.known) {
        if (whole ? process->pid < walk.resume : began - process->since >= NEW_FOR)
            continue;
        if (clock_boot() - began > LONGEST_WALK) {
            walk.resume = whole ? process->pid : 0;
            return;
        }
        look_into(process->pid, began);
    }
    if (!whole)
        return;
    walk.resume = 0;
    walk.finished = clock_boot();
    walk.next = walk.finished + min64(THRIFT * (walk.finished - began), NEW_FOR);
}

static int64_t bytes_of(const struct amdgpu_device *device, const struct amdgpu_fdinfo *info)
{
    return info->vram == UNKNOWN ? UNKNOWN
                                 : info->vram + (device->integrated ? max64(info->gtt, 0) : 0);
}

/* ROCm opens every device's node, and whether fdinfo shows its memory varies: that is KFD's to say.
 */
static bool is_tenant(const struct amdgpu_device *device, const struct client *client)
{
    return text_equal(client->info.address, device->address) &&
           (client->info.has_worked ||
            (bytes_of(device, &client->info) >= SURELY_IN_USE && !amdgpu_kfd_knows(client->pid)));
}

size_t amdgpu_clients_list(const struct amdgpu_device *device,
                           struct gpu_process found[GPU_MAX_ITEMS])
{
    size_t count = 0;

    refresh(device);
    if (clock_boot() - walk.looked > SAME_ROUND || clock_boot() >= walk.next)
        find_clients();
    walk.looked = clock_boot();
    ARRAY_FOREACH(client, &clients) {
        int64_t bytes = bytes_of(device, &client->info);
        size_t i = 0;

        if (!is_tenant(device, client))
            continue;
        while (i < count && found[i].pid != client->pid)
            i++;
        if (i == count && count < GPU_MAX_ITEMS)
            found[count++] = (struct gpu_process){client->pid, bytes};
        else if (i < count && bytes != UNKNOWN)
            found[i].bytes = max64(found[i].bytes, 0) + bytes;
    }
    return count;
}

void amdgpu_clients_mark(const struct amdgpu_device *device)
{
    refresh(device);
    ARRAY_FOREACH(client, &clients) {
        if (!text_equal(client->info.address, device->address))
            continue;
        memmove(client->marks + 1, client->marks, (MARKS - 1) * sizeof(*client->marks));
        client->marks[0].at = clock_boot();
        client->marks[0].shader_ns = client->info.shader_ns;
        client->marks[0].video_ns = client->info.video_ns;
    }
}

static int64_t percent_since(const struct client *client, usec_t after, bool video)
{
    int from = 1;

    while (from < MARKS - 1 && client->marks[from].at > after && client->marks[from + 1].at)
        from++;

    /* One that came during the window is weighed against the whole of it. */
    usec_t start = after ? min64(after, client->marks[from].at) : client->marks[from].at;
    usec_t span = client->marks[0].at - start;
    int64_t busy = (video ? client->marks[0].video_ns - client->marks[from].video_ns
                          : client->marks[0].shader_ns - client->marks[from].shader_ns) /
                   1000;

    return client->marks[from].at && span > 0 ? (100 * busy + span / 2) / span : 0;
}

size_t amdgpu_clients_rows(const struct amdgpu_device *device, usec_t after, bool video,
                           struct gpu_row rows[GPU_MAX_ITEMS])
{
    size_t count = 0;

    ARRAY_FOREACH(client, &clients) {
        int64_t percent = is_tenant(device, client) ? percent_since(client, after, video) : 0;
        size_t i = 0;

        while (i < count && rows[i].pid != client->pid)
            i++;
        if (i == count && percent > 0 && count < GPU_MAX_ITEMS)
            rows[count++] = (struct gpu_row){client->pid, clock_boot(), 0};
        /* Engines overlap, so their times can add up to more than the window. */
        if (i < count)
            rows[i].percent = min64(rows[i].percent + percent, 100);
    }
    return count;
}
