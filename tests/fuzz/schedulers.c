/* What schedulers print, and their configuration files. */
#include "sched/schedulers.h"
#include <unistd.h>

#include "fuzz.h"
#include "sched/condor/classad.h"
#include "sched/condor/discovery.h"
#include "sched/condor/hooks.h"
#include "sched/condor/monitor.h"
#include "sched/gridengine/job.h"
#include "sched/lsf/cli.h"
#include "sched/lsf/jobs.h"
#include "sched/lsf/site.h"
#include "sched/slurm/environment.h"
#include "sched/slurm/slurm.h"
#include "util/array.h"
#include "util/text.h"

static void check_facts(const struct job_facts *facts)
{
    json_t *json = facts_to_json(facts);

    CHECK(json && facts->start >= 0 && facts->end >= 0);
    json_decref(json);
}

/* The part "environment" has a hook's variables, one to a line. */
static void parse_hook_environment(const struct config *config)
{
    static struct slurm_numbering numbering;
    static struct job_facts facts;
    char *variables[32] = {NULL}, **own = environ, *rest = fuzz_part("environment");
    struct error err;

    /* No entry may be empty: glibc's getenv() reads two bytes of each. */
    for (size_t i = 0; i + 1 < COUNT_OF(variables); i++)
        variables[i] = strtok_r(rest, "\n", &rest);
    slurm_numbering_read(&numbering, config, "n1");
    facts_init(&facts);
    environ = variables;
    slurm_environment_context();
    CHECK(slurm_environment_gid() >= UNKNOWN);
    if (slurm_environment_facts(&numbering, &facts, &err) == 0) {
        json_t *json = facts_to_json(&facts);

        /* Or the daemon would refuse the job. */
        CHECK(json && facts_from_json(json, &facts, &err) == 0);
        json_decref(json);
    }
    environ = own;
}

void fuzz_slurm(const char *input, size_t size)
{
    static struct config config;
    static struct job_facts facts;
    struct error err;

    (void)input;
    config_defaults(&config);
    TEXT_COPY(config.node.name, "n1");
    TEXT_COPY(config.slurm.conf, "/etc/slurm/slurm.conf");
    facts_init(&facts);
    TEXT_COPY(facts.label.id, size % 2 ? "7" : "8");
    facts.het_leader = 7;
    if (slurm_lookup(&config, &facts, NULL, &err) == 0)
        check_facts(&facts);
    parse_hook_environment(&config);
}

static void parse_flags(char *line)
{
    static struct discovery_flags flags;
    char *argv[17] = {line};
    struct error err;
    int argc = 1;

    while (line && argc < 16)
        argv[argc++] = strsep(&line, " \n");
    if (discovery_flags_parse(&flags, argc, argv, &err) == 0)
        discovery_flags_want(&flags, 1, "GPU-a0000001-0000-0000-0000-000000000000");
}

void fuzz_condor(const char *input, size_t size)
{
    static struct machine machine;
    struct condor_settings settings;
    struct condor_slots slots = {0};
    char gpus[JOB_GPU_LIST_SIZE], quoted[40];
    struct error err;

    (void)size;
    if (condor_settings_read(&settings, NULL, &err) == 0)
        condor_settings_free(&settings);
    condor_slots_ask(&slots, &settings, &err);
    ARRAY_FOREACH(slot, &slots.all)
        condor_ids_to_gpus(slot->gpus, gpus);
    machine.count = machine.sets = 0;
    machine_take(&machine, fuzz_json("poll"), "no answer");
    machine_print_health(&machine, &slots, false, fuzz_sink());
    machine_print_sets(&machine, &slots, fuzz_sink());
    array_free(&slots.all);
    job_ad_print_post(fuzz_part("job.ad"), "/bin/gputally", "/run/sock", false, fuzz_sink());
    parse_flags(fuzz_part("flags"));
    classad_quote(quoted, sizeof(quoted), input);
    CHECK(strcspn(quoted + 1, "\"\\\n") == strlen(quoted) - 2);
}

static void check_rusage(const char *text)
{
    struct lsf_selection rest = {"gpu", 2, 4, ""};
    struct lsf_rusage rusage;
    struct error err;

    if (lsf_selection_add(&rest, text))
        CHECK(!strpbrk(rest.text, "[]$;\"\\\n"));
    if (lsf_rusage_parse(text, "gpu", &rusage, &err) == 0)
        CHECK(lsf_rusage_gpus(&rusage, 1 << 20, false) >= 0);
}

/* And Grid Engine, which has one small parser. */
void fuzz_lsf(const char *input, size_t size)
{
    static struct lsf_indices indices;
    static struct lsf_site site;
    char line[LSF_REPORT_SIZE];
    struct error err;
    int64_t gpus;

    check_rusage(lsf_rusage_in_bjobs(fuzz_part("bjobs")));
    lsf_queue_setting(fuzz_part("bqueues"), "RES_REQ", line, sizeof(line));
    check_rusage(line);
    lsf_site_read(&site, "gpu", &err);
    ARRAY_FOREACH(queue, &site.queues)
        check_rusage(queue->res_req);
    lsf_site_free(&site);

    memset(&indices, 0, sizeof(indices));
    if (lsf_indices_feed(&indices, input, size / 2, &err) == 0)
        lsf_indices_feed(&indices, input + size / 2, size - size / 2, &err);
    CHECK(line[lsf_indices_report(&indices, "gpu", 8, line) - 1] == '\n');
    if (gridengine_request_parse(input, 4, &gpus, &err) == 0)
        CHECK(gpus >= 0);
}

/* A job that could be acted on has a handle that can be taken for nothing else. */
void fuzz_queues(const char *input, size_t size)
{
    static const char *const names[] = {"slurm", "condor", "lsf", "gridengine"};
    static struct config config;
    struct error err;

    (void)input;
    (void)size;
    config_defaults(&config);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct scheduler *scheduler = scheduler_find(names[i]);
        struct listing listing = {0};

        scheduler->list(&config, &listing, &err);
        ARRAY_FOREACH(job, &listing.jobs) {
            CHECK(job->gpus >= 0 && job->submit >= 0 && job->start >= 0);
            CHECK(!scheduler->stop ||
                  (*job->handle && !job->handle[strspn(job->handle, "0123456789._+[]")]));
        }
        listing_free(&listing);
    }
}
