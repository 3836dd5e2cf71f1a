/* A cluster with a scheduler of its own and a given clock, for whole rounds of policy. It lies in
 * shared memory, so that a round can be run in a child and killed at any action. */
#ifndef GPUTALLY_TESTS_TOY_H
#define GPUTALLY_TESTS_TOY_H

#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/live.h"
#include "policy/answers.h"
#include "policy/round.h"
#include "unit.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define TOY_JOBS 40
#define DIED     42

struct toy_job {
    const char *user, *kind, *hosts;
    const char *partition, *account, *qos;
    enum listed_state state;
    bool gone, marked, works, stale, guest, outside, requeued;
    bool unseen; /* by its node */
    int gpu, extra_nodes, extra_gpus;
    usec_t start, idle_from;
    int tellings, signals, stops;
    int percent; /* at which it has worked since its start, if that is known */
    bool spins;
    const char *name;
    char output[4096];
};

static struct toy {
    char folder[64];
    struct config config;
    usec_t now;
    int gpus, count;
    bool has_worked; /* every job, before it turned idle */
    int h100s;       /* the first GPUs are; the rest are A100s */
    struct toy_job jobs[TOY_JOBS];
    bool unreadable, refuses, mute, no_output, dies_slowly;
    const char *hosts; /* the scheduler's own */
    int fuse;          /* the process ends at this many starts and ends of actions from now */
} * toy;

static inline void toy_edge(void)
{
    if (toy->fuse > 0 && --toy->fuse == 0)
        _exit(DIED);
}

static inline struct toy_job *toy_job_of(const struct listed_job *listed)
{
    return &toy->jobs[strtol(listed->handle, NULL, 10)];
}

static inline int toy_list(const struct config *config, struct listing *listing, struct error *err)
{
    (void)config;
    if (toy->unreadable)
        return error_set(err, "no controller");
    for (int i = 0; i < toy->count; i++) {
        const struct toy_job *job = &toy->jobs[i];
        char id[16];

        snprintf(id, sizeof(id), "%d", i);
        if (!job->gone && listing_add(listing,
                                      &(struct listed_job){.scope = "c",
                                                           .id = id,
                                                           .handle = id,
                                                           .user = job->user,
                                                           .kind = job->kind,
                                                           .partition = job->partition,
                                                           .account = job->account,
                                                           .qos = job->qos,
                                                           .hosts = job->hosts,
                                                           .uid = UNKNOWN,
                                                           .gpus = 1 + job->extra_gpus,
                                                           .nodes = 1 + job->extra_nodes,
                                                           .start = job->start,
                                                           .state = job->state,
                                                           .requeued = job->requeued,
                                                           .marked = job->marked},
                                      err) < 0)
            return -1;
    }
    listing->hosts = toy->hosts;
    listing_sort(listing);
    return 0;
}

static inline int toy_tell(const struct config *config, const struct listed_job *job,
                           const char *text, struct error *err)
{
    (void)config;
    if (toy->no_output)
        return 1;
    toy_edge();
    toy_job_of(job)->tellings += !toy->mute;
    text_append(toy_job_of(job)->output, sizeof(toy->jobs->output), "%s\n", toy->mute ? "" : text);
    toy_edge();
    return toy->mute ? error_set(err, "cannot write") : 0;
}

static inline int toy_read_back(const struct config *config, const struct listed_job *job,
                                const char *text, struct error *err)
{
    (void)config;
    return strstr(toy_job_of(job)->output, text) ? 0 : error_set(err, "it is gone");
}

static inline int toy_signal(const struct config *config, const struct listed_job *job, int number,
                             struct error *err)
{
    (void)config;
    (void)number;
    (void)err;
    toy_edge();
    toy_job_of(job)->signals++;
    return 0;
}

static inline int toy_stop(const struct config *config, const struct listed_job *job,
                           enum policy_stop how, const char *reason, struct error *err)
{
    (void)config;
    (void)how;
    assert_true(strstr(reason, "no work for") || strstr(reason, " been "));
    toy_edge();
    toy_job_of(job)->stops++;
    if (toy->refuses)
        return error_set(err, "access denied");
    toy_job_of(job)->state = LISTED_IN_BETWEEN;
    toy_edge();
    return 0;
}

static inline int toy_hold(const struct config *config, const struct listed_job *const jobs[],
                           size_t count, const char *reason, struct error *err)
{
    (void)config;
    (void)reason;
    for (size_t i = 0; i < count && !toy->refuses; i++) {
        toy_edge();
        toy_job_of(jobs[i])->state = LISTED_HELD_BY_US;
        toy_job_of(jobs[i])->marked = true;
    }
    toy_edge();
    return toy->refuses ? error_set(err, "access denied") : 0;
}

static inline int toy_release(const struct config *config, const struct listed_job *const jobs[],
                              size_t count, struct error *err)
{
    (void)config;
    for (size_t i = 0; i < count && !toy->refuses; i++) {
        struct toy_job *job = toy_job_of(jobs[i]);

        toy_edge();
        job->state = job->state == LISTED_RUNNING ? LISTED_RUNNING : LISTED_WAITING;
        toy_edge();
        job->marked = false;
    }
    toy_edge();
    return toy->refuses ? error_set(err, "access denied") : 0;
}

static inline struct policy_host toy_host(void)
{
    static const struct scheduler scheduler = {"slurm",
                                               .list = toy_list,
                                               .tell = toy_tell,
                                               .read_back = toy_read_back,
                                               .signal = toy_signal,
                                               .stop = toy_stop,
                                               .hold = toy_hold,
                                               .release = toy_release};

    return (struct policy_host){&toy->config, toy->folder, &scheduler, .is_node = false};
}

static inline struct policy_books toy_books(void)
{
    struct policy_books books = {.config = &toy->config};

    TEXT_COPY(books.state_dir, toy->folder);
    return books;
}

static inline struct toy_job *toy_on(int gpu)
{
    for (struct toy_job *job = toy->jobs; job < toy->jobs + toy->count; job++)
        if ((!job->gone || job->stale) && job->state >= LISTED_RUNNING && job->gpu == gpu)
            return job;
    return NULL;
}

static inline json_t *toy_tenants(const struct toy_job *job)
{
    usec_t since = job->works ? toy->now : job->idle_from;
    json_t *tenants =
        json_pack("[{so ss ss ss sb ss sf s{sb sb ss sf ss sf}}]", "id",
                  json_sprintf("%d", (int)(job - toy->jobs)), "scheduler", "slurm", "scope", "c",
                  "user", job->user, "holds", 1, "start", time_format(job->start).text,
                  "idle_seconds", clock_seconds(toy->now - since), "evidence", "assigned", 1,
                  "used", job->works || toy->has_worked, "idle_since", time_format(since).text,
                  "idle_seconds", clock_seconds(toy->now - since), "cpu_idle_since",
                  time_format(since).text, "cpu_idle_seconds", clock_seconds(toy->now - since));

    json_object_set_new(json_object_get(json_array_get(tenants, 0), "evidence"), "outside_process",
                        json_boolean(job->outside));
    if (job->name)
        json_object_set_new(json_object_get(json_array_get(tenants, 0), "evidence"), "name",
                            json_string(job->name));
    if (job->percent) {
        json_t *evidence = json_object_get(json_array_get(tenants, 0), "evidence");
        long long life = (toy->now - job->start) / MSEC + 1;

        json_object_set_new(evidence, "recent_use",
                            json_sprintf("%lld:%lld", life, life * job->percent / 100));
        json_object_set_new(evidence, "stalled_seconds",
                            job->spins ? json_real((double)life / 1000) : json_null());
    }
    if (job->guest)
        json_array_append_new(tenants, json_pack("{sb}", "holds", 0));
    return tenants;
}

/* As a hub has them from its nodes. They last until the next call. */
static inline const gpu_statuses *toy_status(void)
{
    static gpu_statuses read;
    json_t *gpus = json_array();

    for (int i = 0; i < toy->gpus; i++) {
        const struct toy_job *job = toy_on(i) && !toy_on(i)->unseen ? toy_on(i) : NULL;

        json_array_append_new(
            gpus,
            json_pack("{si so so ss ss so}", "index", i % 4, "uuid", json_sprintf("GPU-%d", i),
                      "node", json_sprintf("n%d.example", i / 4), "name",
                      i < toy->h100s ? "NVIDIA H100 80GB HBM3" : "NVIDIA A100-SXM4", "state",
                      !job         ? "free"
                      : job->stale ? "stale"
                                   : "held",
                      "tenants", job ? toy_tenants(job) : json_array()));
    }
    gpu_statuses_free(&read);
    assert_int_equal(gpu_statuses_read(gpus, &read, NULL), 0);
    json_decref(gpus);
    return &read;
}

/* First come, first served. A job that names a kind or hosts is never started. */
static inline void toy_schedule(void)
{
    for (struct toy_job *job = toy->jobs; job < toy->jobs + toy->count; job++)
        job->gone |= job->state == LISTED_IN_BETWEEN && !toy->dies_slowly;
    for (struct toy_job *job = toy->jobs; job < toy->jobs + toy->count; job++) {
        for (int gpu = 0; gpu < toy->gpus && job->state == LISTED_WAITING; gpu++) {
            if (toy_on(gpu) || job->gone || job->kind || job->hosts)
                continue;
            job->state = LISTED_RUNNING;
            job->gpu = gpu;
            job->start = job->idle_from = toy->now;
        }
    }
}

static inline struct toy_job *toy_submit(const char *user, bool works)
{
    toy->jobs[toy->count] = (struct toy_job){user, .works = works};
    return &toy->jobs[toy->count++];
}

static inline int toy_try_round(struct error *err)
{
    struct policy_host host = toy_host();
    struct listing listing = {0};
    const gpu_statuses *status = toy_status();
    struct error why;
    bool listed = toy_list(NULL, &listing, &why) == 0;
    int result = policy_round(&host, status, listed ? &listing : NULL, listed ? NULL : why.text,
                              toy->now, err);

    listing_free(&listing);
    return result;
}

/* That much later, the scheduler takes a turn, and then policy. */
static inline void toy_round(usec_t later)
{
    struct error err;

    toy->now += later;
    toy_schedule();
    if (toy_try_round(&err) < 0)
        fail_msg("%s", err.text);
}

static inline void toy_set_in(const char *section, const char *key, const char *value)
{
    assert_int_equal(config_set(&toy->config, section, key, value, NULL), 0);
}

static inline void toy_set(const char *key, const char *value)
{
    toy_set_in("policy", key, value);
}

/* The entries of those actions, oldest first, as "ACTION ID OUTCOME;". */
static inline const char *toy_log(const char *actions)
{
    static char text[4096];
    struct policy_books books = toy_books();
    json_t *log = policy_log(
        &books, &(struct log_filter){.window.until = FOREVER, .actions = actions, .limit = 100},
        NULL);
    const json_t *entries = json_object_get(log, "entries");

    assert_non_null(log);
    *text = '\0';
    for (size_t i = json_array_size(entries); i-- > 0;) {
        const json_t *entry = json_array_get(entries, i), *id = json_object_get(entry, "id");

        text_append(text, sizeof(text), "%s %s %s;",
                    json_string_value(json_object_get(entry, "action")),
                    json_string_value(json_is_string(id) ? id : json_object_get(entry, "reason")),
                    json_string_value(json_object_get(entry, "outcome")));
    }
    json_decref(log);
    return text;
}

static inline const char *toy_path(const char *name)
{
    static char path[128];

    snprintf(path, sizeof(path), "%s/%s", toy->folder, name);
    return path;
}

static inline void toy_write(const char *name, const char *text)
{
    FILE *file = fopen(toy_path(name), "w");

    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file) | chmod(toy_path(name), 0755), 0);
}

/* Messages pile up in a file, each after a line "== USER KIND SUBJECT". */
static inline void toy_use_mail(void)
{
    toy_write("notify",
              "#!/bin/sh\ncd \"${0%/*}\" && ! test -e down || exit 3\n"
              "{ echo \"== $GPUTALLY_USER $GPUTALLY_KIND $GPUTALLY_SUBJECT\"; cat; } >>mail\n");
    toy_set("notify_command", toy_path("notify"));
}

static inline const char *toy_mail(void)
{
    static char text[32768];

    return file_read(toy_path("mail"), text, sizeof(text)) < 0 ? "" : text;
}

static inline int toy_count(const char *text, const char *part)
{
    int count = 0;

    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static inline int toy_set_up(void **state)
{
    (void)state;
    log_setup("test", LOG_LEVEL_NONE);
    toy = mmap(NULL, sizeof(*toy), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    TEXT_COPY(toy->folder, "/tmp/gputally-policy.XXXXXX");
    config_defaults(&toy->config);
    toy_set("scheduler", "slurm");
    toy_set("mode", "enforce");
    toy->now = 20000 * DAY;
    toy->gpus = 4;
    if (!mkdtemp(toy->folder))
        return -1;
    toy_set("texts_dir", toy->folder);
    return 0;
}

static inline int toy_remove(const char *path, const struct stat *st, int kind, struct FTW *at)
{
    (void)st;
    (void)kind;
    (void)at;
    return remove(path);
}

static inline int toy_tear_down(void **state)
{
    (void)state;
    return nftw(toy->folder, toy_remove, 4, FTW_DEPTH | FTW_PHYS) | munmap(toy, sizeof(*toy));
}

#define TOY_TEST(test) cmocka_unit_test_setup_teardown(test, toy_set_up, toy_tear_down)

#endif
