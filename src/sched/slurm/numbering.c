#include "sched/slurm/environment.h"

#include <stdio.h>
#include <strings.h>

#include "sched/slurm/conf.h"
#include "util/hostlist.h"
#include "util/text.h"
#include "util/units.h"

#define MAX_MINOR      999
#define MAX_CAPABILITY 99999

_Static_assert(SLURM_MAX_GPUS * sizeof("minor:999") < JOB_GPU_LIST_SIZE, "every list fits");

struct survey {
    const char *node;
    struct slurm_numbering *numbering;
    bool task_cgroup, constrain_devices;
    bool nvml, detect_is_local; /* AutoDetect on a line for this node outranks the general one */
    bool unusable;
    bool by_card; /* those nodes have no minor that we know, but are in the order of our indices */
};

static int add_number(const char *name, void *arg)
{
    struct slurm_gpus *gpus = arg;
    int64_t number;

    if (integer_parse(name, 0, SLURM_MAX_GPUS - 1, &number, NULL) < 0)
        return -1;
    gpus->has[number] = true;
    return 0;
}

int slurm_gpus_add(struct slurm_gpus *gpus, const char *list)
{
    char bracketed[4 * SLURM_MAX_GPUS + 3];

    if (list[strspn(list, "0123456789,-")] ||
        snprintf(bracketed, sizeof(bracketed), "[%s]", list) >= (int)sizeof(bracketed))
        return -1;
    return hostlist_each(bracketed, add_number, gpus, NULL);
}

static void see_slurm_conf(const struct slurm_line *line, void *arg)
{
    struct survey *survey = arg;
    const char *plugins = slurm_conf_value(line, "TaskPlugin");

    if (plugins)
        survey->task_cgroup =
            slurm_conf_has(plugins, "task/cgroup") || slurm_conf_has(plugins, "cgroup");
}

static void see_cgroup_conf(const struct slurm_line *line, void *arg)
{
    struct survey *survey = arg;
    const char *value = slurm_conf_value(line, "ConstrainDevices");

    if (value)
        survey->constrain_devices = slurm_conf_has("yes,true,up,1", value);
}

static int add_file(const char *path, void *arg)
{
    struct slurm_numbering *numbering = arg;
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    /* An AMD GPU's minor number is that of its render node. */
    const char *digits = text_after(name, text_after(name, "renderD") ? "renderD" : "nvidia");
    int64_t minor;

    if (!digits || integer_parse(digits, 0, MAX_MINOR, &minor, NULL) < 0 ||
        numbering->files == SLURM_MAX_GPUS)
        return -1;
    numbering->minor[numbering->files++] = (int)minor;
    return 0;
}

/* "/dev/nvidia0,/dev/nvidia-caps/nvidia-cap12,/dev/nvidia-caps/nvidia-cap13" is one MIG instance,
 * which its last capability names most closely. */
static int add_instance(const char *files, struct slurm_numbering *numbering)
{
    const char *digits = NULL;
    char number[8];
    int64_t capability;

    for (const char *at = files; (at = strstr(at, "/nvidia-cap")); at++)
        digits = text_after(at, "/nvidia-caps/") ? digits : at + strlen("/nvidia-cap");
    if (!digits || numbering->files == SLURM_MAX_GPUS)
        return -1;
    snprintf(number, sizeof(number), "%.*s", (int)strcspn(digits, ","), digits);
    if (integer_parse(number, 0, MAX_CAPABILITY, &capability, NULL) < 0)
        return -1;
    numbering->instance[numbering->files] = true;
    numbering->minor[numbering->files++] = (int)capability;
    return 0;
}

static int add_any_file(const char *path, void *numbering)
{
    return strstr(path, "/nvidia-cap") ? add_instance(path, numbering) : add_file(path, numbering);
}

static bool lists_instances(const struct slurm_numbering *numbering)
{
    for (int i = 0; i < numbering->files; i++)
        if (numbering->instance[i])
            return true;
    return false;
}

static void see_gres_conf(const struct slurm_line *line, void *arg)
{
    struct survey *survey = arg;
    const char *nodes = slurm_conf_value(line, "NodeName");
    const char *detect = slurm_conf_value(line, "AutoDetect");
    const char *name = slurm_conf_value(line, "Name");
    const char *files = slurm_conf_value(line, "File");
    const char *several = slurm_conf_value(line, "MultipleFiles");

    if (nodes && !hostlist_contains(nodes, survey->node))
        return;
    if (detect && (nodes || !survey->detect_is_local)) {
        survey->nvml = slurm_conf_has("nvml,rsmi,full", detect);
        survey->detect_is_local = nodes != NULL;
    }
    if (!name || strcasecmp(name, "gpu") != 0)
        return;
    if (!files)
        files = slurm_conf_value(line, "Files");
    /* A line that names no cards leaves the positions of the others in doubt. */
    if (several ? add_instance(several, survey->numbering) < 0
                : !files || hostlist_each(files, add_any_file, survey->numbering, NULL) != 0)
        survey->unusable = true;
    survey->by_card |= files && strstr(files, "/dri/card");
}

void slurm_numbering_init(struct slurm_numbering *numbering, const struct config *config)
{
    *numbering = (struct slurm_numbering){.by_file = config->slurm.gpu_numbering == NUMBERING_FILE};
}

void slurm_numbering_read(struct slurm_numbering *numbering, const struct config *config,
                          const char *node)
{
    struct survey survey = {.node = node, .numbering = numbering};
    char conf[PATH_MAX], path[PATH_MAX];

    slurm_numbering_init(numbering, config);
    if (!slurm_conf_find(config, conf))
        return;
    slurm_conf_beside(conf, "gres.conf", path);
    if (slurm_conf_read(path, see_gres_conf, &survey, NULL) < 0 || survey.unusable)
        numbering->files = 0;
    /* Nothing but its files says which instance a number means. */
    if (lists_instances(numbering) && !survey.nvml) {
        numbering->by_file = true;
        return;
    }
    if (config->slurm.gpu_numbering != NUMBERING_AUTO || survey.nvml || survey.by_card)
        return;

    /* A confined job can open only the files it was given. Any other job is steered by
     * CUDA_VISIBLE_DEVICES, whose numbers CUDA reads as its own indices. */
    slurm_conf_beside(conf, "cgroup.conf", path);
    slurm_conf_read(path, see_cgroup_conf, &survey, NULL);
    if (survey.constrain_devices)
        slurm_conf_read(conf, see_slurm_conf, &survey, NULL);
    numbering->by_file = survey.constrain_devices && survey.task_cgroup;
}

void slurm_numbering_apply(const struct slurm_numbering *numbering, const struct slurm_gpus *gpus,
                           struct job_facts *facts)
{
    char *indices = numbering->by_file ? facts->other_gpus : facts->gpus;
    char *minors = numbering->by_file ? facts->gpus : facts->other_gpus;

    *indices = *minors = '\0';
    for (int number = 0; number < SLURM_MAX_GPUS; number++) {
        const char *comma = *indices ? "," : "";

        if (!gpus->has[number])
            continue;
        text_append(indices, JOB_GPU_LIST_SIZE, "%s%d", comma, number);
        text_append(minors, JOB_GPU_LIST_SIZE, "%s%s:%d", comma,
                    number < numbering->files && numbering->instance[number] ? "cap" : "minor",
                    number < numbering->files ? numbering->minor[number] : number);
    }
    if (numbering->by_file && lists_instances(numbering))
        *indices = '\0';
    facts->gpus_known = true;
}
