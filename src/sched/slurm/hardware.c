#include "sched/slurm/pending.h"

#include <stdio.h>

#include "sched/slurm/commands.h"
#include "util/hostlist.h"
#include "util/text.h"

#define FORMAT      "NodeList:|,PartitionName:|,StateLong:|,Gres:|,Features:|"
#define IN_SERVICE  "idle mixed allocated completing planned"
#define MOST_DEPTH  8
#define MOST_WISHES 2000

/* Signs follow the state: '*' for a node that does not answer, '$' for maintenance. */
static bool is_in_service(char *state)
{
    size_t length = strspn(state, "abcdefghijklmnopqrstuvwxyz_");
    bool away = strpbrk(state + length, "*$@^");

    state[length] = '\0';
    return !away && text_in_list(IN_SERVICE, state);
}

static int take_line(struct slurm_hardware *hardware, char *line, struct error *err)
{
    struct slurm_request unused = {0};
    char *field[5];

    for (size_t i = 0; i < COUNT_OF(field); i++) {
        field[i] = strsep(&line, "|");
        if (!line)
            return error_set(err, "sinfo did not print the fields that it was asked for");
    }
    if (!slurm_request_count(field[3], &unused))
        return 0;

    struct slurm_host *host = array_push(&hardware->hosts);
    if (!host)
        return error_memory(err);
    *host = (struct slurm_host){field[0], field[1], field[3], field[4], is_in_service(field[2])};
    return 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct slurm_host *)a)->name, ((const struct slurm_host *)b)->name);
}

int slurm_hardware_ask(struct slurm_hardware *hardware, const struct config *config,
                       struct error *err)
{
    static const char *const args[] = {"sinfo", "-h", "-a", "-N", "-O", FORMAT, NULL};
    struct command_result result;

    if (slurm_tools_run(config, args, NULL, true, &result, err) < 0)
        return -1;
    if (result.status != 0)
        return slurm_tools_fail("sinfo", &result, err);
    hardware->text = result.out;
    for (char *line, *rest = result.out; (line = strsep(&rest, "\n"));)
        if (*line && take_line(hardware, line, err) < 0)
            return -1;
    if (hardware->hosts.count > 1)
        qsort(hardware->hosts.at, hardware->hosts.count, sizeof(*hardware->hosts.at), by_name);
    return (hardware->known = json_object()) ? 0 : error_memory(err);
}

void slurm_hardware_free(struct slurm_hardware *hardware)
{
    free(hardware->text);
    array_free(&hardware->hosts);
    array_free(&hardware->lists);
    json_decref(hardware->known);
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

static bool suits(const struct slurm_host *host, const struct slurm_wish *wish)
{
    return host->in_service && text_in_list(wish->partitions, host->partition) &&
           has_kind(host->gres, wish->kind) &&
           slurm_features_allow(wish->features, host->features) &&
           (!*wish->named || hostlist_contains(wish->named, host->name)) &&
           !hostlist_contains(wish->shunned, host->name);
}

static const char *work_out(const struct slurm_hardware *hardware, const struct slurm_wish *wish,
                            struct listing *listing)
{
    const char *last = "", *kept = NULL;
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    ARRAY_FOREACH(host, &hardware->hosts)
        if (!text_equal(host->name, last) && suits(host, wish)) {
            fprintf(out, "%s%s", *last ? "," : "", host->name);
            last = host->name;
        }
    if (fclose(out) == 0)
        kept = listing_keep(listing, text);
    free(text);
    return kept;
}

const char *slurm_hardware_choose(struct slurm_hardware *hardware, const struct slurm_wish *wish,
                                  struct listing *listing)
{
    const char *list = NULL;
    char *key;

    if (asprintf(&key, "%s\n%s\n%s\n%s\n%s", wish->partitions, wish->kind, wish->features,
                 wish->named, wish->shunned) < 0)
        return NULL;

    const json_t *index = json_object_get(hardware->known, key);
    if (index) {
        list = hardware->lists.at[json_integer_value(index)];
    } else if (hardware->lists.count >= MOST_WISHES) {
        list = LISTED_NOWHERE;
    } else if (array_reserve(&hardware->lists, 1) == 0 &&
               (list = work_out(hardware, wish, listing))) {
        json_object_set_new_nocheck(hardware->known, key,
                                    json_integer((json_int_t)hardware->lists.count));
        hardware->lists.at[hardware->lists.count++] = list;
    }
    free(key);
    return list;
}
