#include "sched/slurm/site.h"

#include <stdio.h>

#include "util/hostlist.h"
#include "util/text.h"

#define IN_SERVICE                                                                                 \
    "IDLE MIXED ALLOCATED COMPLETING PLANNED CLOUD DYNAMIC DYNAMIC_NORM DYNAMIC_FUTURE POWER "     \
    "POWER_DOWN POWERED_DOWN POWERING_DOWN POWERING_UP"
#define MOST_DEPTH  8
#define MOST_WISHES 2000

/* "MIXED+DRAIN". Older versions add signs: '*' for a node that does not answer, '$' for
 * maintenance. A node that is reserved and in use may be so only in part. */
static bool is_in_service(const char *shown)
{
    char state[256], *rest = state;

    TEXT_COPY(state, shown);
    for (char *word; (word = strsep(&rest, "+"));) {
        word[strcspn(word, "~#%!-")] = '\0';
        if (!text_in_list(IN_SERVICE, word) &&
            !(text_equal(word, "RESERVED") && !text_after(shown, "IDLE")))
            return false;
    }
    return true;
}

static int count_of(const struct slurm_record *record, const char *key)
{
    return (int)integer_or(slurm_show_value(record, key), 0, RESOURCE_MOST, 0);
}

static void count_supply(struct slurm_host *host, const struct slurm_record *record)
{
    int64_t cpus = count_of(record, "CPUTot"), sockets = max64(count_of(record, "Sockets"), 1);
    int *total = host->supply.total.of, *free = host->supply.free.of;
    struct slurm_request unused = {0};

    host->socket_cpus = cpus / sockets;
    host->threads = max64(host->socket_cpus / max64(count_of(record, "CoresPerSocket"), 1), 1);
    total[RESOURCE_GPUS] = (int)slurm_request_count(host->gres, &unused);
    total[RESOURCE_CPUS] =
        count_of(record, "CPUEfctv")
            ? count_of(record, "CPUEfctv")
            : (int)max64(cpus - count_of(record, "CoreSpecCount") * host->threads, 0);
    total[RESOURCE_MEMORY] =
        (int)max64(count_of(record, "RealMemory") - count_of(record, "MemSpecLimit"), 0);
    free[RESOURCE_GPUS] =
        (int)max64(total[RESOURCE_GPUS] - slurm_request_count(host->gres_used, &unused), 0);
    free[RESOURCE_CPUS] = (int)max64(total[RESOURCE_CPUS] - count_of(record, "CPUAlloc"), 0);
    free[RESOURCE_MEMORY] = (int)max64(total[RESOURCE_MEMORY] - count_of(record, "AllocMem"), 0);
    /* A GPU that is given out in parts is not counted as used. */
    if (!*host->gres_used || slurm_request_others_fit("shard", host->gres_used, "") ||
        slurm_request_others_fit("mps", host->gres_used, ""))
        free[RESOURCE_GPUS] = UNKNOWN;
    host->supply.owned =
        *slurm_show_value(record, "Owner") || *slurm_show_value(record, "MCS_label");
    host->supply.unsure = !cpus || !*slurm_show_value(record, "AllocMem");
}

static int take_node(struct slurm_hardware *hardware, const struct slurm_record *record)
{
    struct slurm_host host = {slurm_show_value(record, "NodeName"),
                              slurm_show_value(record, "Partitions"),
                              slurm_show_value(record, "Gres"),
                              slurm_show_value(record, "GresUsed"),
                              slurm_show_value(record, "AvailableFeatures"),
                              count_of(record, "TmpDisk"),
                              .in_service = is_in_service(slurm_show_value(record, "State"))};

    count_supply(&host, record);
    return host.supply.total.of[RESOURCE_GPUS] ? array_put(&hardware->hosts, host) : 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct slurm_host *)a)->name, ((const struct slurm_host *)b)->name);
}

int slurm_hardware_ask(struct slurm_hardware *hardware, const struct config *config,
                       struct error *err)
{
    char *rest = hardware->text = slurm_show(config, "node", NULL, err);
    struct slurm_record record;
    bool understood = false;

    if (!rest)
        return -1;
    while (slurm_show_next(&rest, "NodeName=", &record)) {
        if (!(understood = *slurm_show_value(&record, "State")))
            break;
        if (take_node(hardware, &record) < 0)
            return error_memory(err);
    }
    if (!understood)
        return error_set(err, "`scontrol show node` does not give each node's state");
    if (hardware->hosts.count > 1)
        qsort(hardware->hosts.at, hardware->hosts.count, sizeof(*hardware->hosts.at), by_name);
    return (hardware->known = json_object()) ? 0 : error_memory(err);
}

void slurm_hardware_free(struct slurm_hardware *hardware)
{
    free(hardware->text);
    array_free(&hardware->hosts);
    array_free(&hardware->choices);
    json_decref(hardware->known);
}

void slurm_hardware_reserve(struct slurm_hardware *hardware, const char *name, usec_t from)
{
    struct slurm_host *host = hardware->hosts.count
                                  ? bsearch(&(struct slurm_host){.name = name}, hardware->hosts.at,
                                            hardware->hosts.count, sizeof(*host), by_name)
                                  : NULL;

    if (host && (!host->supply.reserved_from || from < host->supply.reserved_from))
        host->supply.reserved_from = from;
}

/* Slurm reads a constraint from left to right, with no precedence. Where terms have counts, as in
 * "[a*2&b*1]", each is met by nodes of its own, so any one will do. */
static bool evaluate(const char **at, const char *features, bool counted, int depth)
{
    bool value = true, either = false;

    while (**at && !strchr(")]", **at)) {
        size_t length = strcspn(*at, "&,|()[]*");
        char name[256];
        bool term;

        if (strchr("([", **at) && depth < MOST_DEPTH) {
            bool bracket = *(*at)++ == '[';

            term = evaluate(at, features, counted && bracket, depth + 1);
            *at += **at != '\0';
        } else {
            snprintf(name, sizeof(name), "%.*s", (int)length, *at);
            term = length && text_in_list(features, name);
            *at += length ? length : 1;
        }
        *at += strspn(*at, "*0123456789");
        value = either ? value || term : value && term;
        either = **at == '|' || counted;
        *at += **at && strchr("&,|", **at);
    }
    return value;
}

bool slurm_features_allow(const char *constraint, const char *features)
{
    return evaluate(&constraint, features, strchr(constraint, '*'), 0);
}

static bool has_kind(const char *gres, const char *kind)
{
    char item[SLURM_KIND_SIZE + 8];

    snprintf(item, sizeof(item), "gpu:%s:", kind);
    return !*kind || strcasestr(gres, item);
}

static bool is_in_any(const struct slurm_host *host, const char *partitions)
{
    char name[HOSTLIST_NAME_SIZE];

    for (; *partitions; partitions += strcspn(partitions, ","), partitions += *partitions == ',') {
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(partitions, ","), partitions);
        if (text_in_list(host->partitions, name))
            return true;
    }
    return false;
}

static bool suits(const struct slurm_host *host, const struct slurm_wish *wish)
{
    return host->in_service && is_in_any(host, wish->partitions) && host->disk >= wish->disk &&
           has_kind(host->gres, wish->kind) &&
           slurm_features_allow(wish->features, host->features) &&
           (!*wish->named || hostlist_contains(wish->named, host->name)) &&
           !hostlist_contains(wish->shunned, host->name) &&
           slurm_request_others_fit(wish->others, host->gres, host->gres_used);
}

static int work_out(const struct slurm_hardware *hardware, const struct slurm_wish *wish,
                    struct listing *listing, struct slurm_choice *choice)
{
    const char *comma = "";
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    *choice = (struct slurm_choice){0};
    if (!out)
        return -1;
    ARRAY_FOREACH(host, &hardware->hosts) {
        if (!suits(host, wish))
            continue;
        fprintf(out, "%s%s", comma, host->name);
        comma = ",";
        for (int r = 0; r < RESOURCES; r++)
            choice->most.of[r] = (int)max64(choice->most.of[r], host->supply.total.of[r]);
        choice->threads = max64(choice->threads, host->threads);
        choice->socket_cpus = max64(choice->socket_cpus, host->socket_cpus);
    }
    if (fclose(out) == 0)
        choice->hosts = listing_keep(listing, text);
    free(text);
    return choice->hosts ? 0 : -1;
}

int slurm_hardware_choose(struct slurm_hardware *hardware, const struct slurm_wish *wish,
                          struct listing *listing, struct slurm_choice *choice)
{
    json_int_t next = (json_int_t)hardware->choices.count;
    int result = 0;
    char *key;

    if (asprintf(&key, "%s\n%s\n%s\n%s\n%s\n%s\n%lld", wish->partitions, wish->kind, wish->features,
                 wish->named, wish->shunned, wish->others, (long long)wish->disk) < 0)
        return -1;

    const json_t *index = json_object_get(hardware->known, key);
    if (index)
        *choice = hardware->choices.at[json_integer_value(index)];
    else if (next >= MOST_WISHES)
        *choice = (struct slurm_choice){.hosts = LISTED_NOWHERE};
    else if (work_out(hardware, wish, listing, choice) < 0 ||
             array_put(&hardware->choices, *choice) < 0)
        result = -1;
    else
        result = json_object_set_new_nocheck(hardware->known, key, json_integer(next));
    free(key);
    return result;
}
