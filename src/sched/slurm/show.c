#include "sched/slurm/site.h"

#include "util/text.h"

char *slurm_show(const struct config *config, const char *what, const char *which,
                 struct error *err)
{
    /* Only the details of a node have its GPUs in use. For a job they cost a table of all nodes. */
    const char *args[] = {
        "scontrol", text_equal(what, "node") ? "-aod" : "-ao", "show", what, which, NULL};
    const char *env[] = {"SLURM_TIME_FORMAT=%s", NULL};

    return slurm_tools_output(config, args, env, err);
}

bool slurm_show_next(char **rest, const char *first, struct slurm_record *record)
{
    char *line;

    do
        line = strsep(rest, "\n");
    while (line && !text_after(line, first));
    record->count = 0;
    for (char *word; record->count < SLURM_MOST_WORDS && (word = strsep(&line, " "));)
        if (strchr(word, '='))
            record->words[record->count++] = word;
    return record->count > 0;
}

/* Free text, such as a node's Reason, comes after the keys that are of use. */
const char *slurm_show_value(const struct slurm_record *record, const char *key)
{
    for (size_t i = 0; i < record->count; i++) {
        const char *rest = *record->words[i] == *key ? text_after(record->words[i], key) : NULL;

        if (rest && *rest++ == '=')
            return text_equal(rest, "(null)") || text_equal(rest, "N/A") ? "" : rest;
    }
    return "";
}
