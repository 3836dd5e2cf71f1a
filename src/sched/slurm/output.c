#include "sched/slurm/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sched/slurm/conf.h"
#include "util/text.h"

#define MAX_WIDTH  10
#define NOT_A_TASK "4294967294"

/* Paths are bytes, not text, and one that was cut short would name another file. */
struct builder {
    char *path;
    size_t used;
    bool overflow;
};

static void put(struct builder *out, const char *bytes, size_t length)
{
    out->overflow |= out->used + length >= PATH_MAX;
    if (out->overflow)
        return;
    memcpy(out->path + out->used, bytes, length);
    out->used += length;
}

/* 25.11 brought that field, and with it %r and %S. It also made %N the node's name, not the host's.
 */
static bool has_sluid(const struct slurm_row *row)
{
    return *row->field[FIELD_SLUID] != '\0';
}

/* What a pattern's letter stands for in the batch step, or NULL. */
static const char *meaning(char letter, const struct slurm_row *row, const char *host)
{
    const char *task = *row->field[FIELD_ARRAY_TASK] ? row->field[FIELD_ARRAY_TASK] : NOT_A_TASK;

    switch (letter) {
    case 'A':
        return row->field[*row->field[FIELD_ARRAY_TASK] ? FIELD_ARRAY_JOB : FIELD_ID];
    case 'a':
        return task;
    case 'b':
        return task + strlen(task) - 1;
    case 'J':
    case 'j':
        return row->field[FIELD_ID];
    case 'N':
        return host;
    case 'n':
    case 't':
        return "0";
    case 'r':
        return has_sluid(row) ? row->field[FIELD_RESTARTS] : NULL;
    case 'S':
        return has_sluid(row) ? row->field[FIELD_SLUID] : NULL;
    case 's':
        return "batch";
    case 'u':
        return row->field[FIELD_USER];
    case 'x':
        return row->field[FIELD_NAME];
    case '%':
        return "%";
    default:
        return NULL;
    }
}

static void expand(struct builder *out, const char *pattern, const struct slurm_row *row,
                   const char *host)
{
    while (*pattern) {
        size_t digits = *pattern == '%' ? strspn(pattern + 1, DIGITS) : 0;
        const char *letter = pattern + 1 + digits;
        const char *value = *pattern == '%' ? meaning(*letter, row, host) : NULL;

        if (!value) {
            put(out, pattern++, 1);
            continue;
        }
        size_t width = digits && strchr("AabJjnrt", *letter) ? strtoul(pattern + 1, NULL, 10) : 0;
        for (size_t n = strlen(value); n < width && n < MAX_WIDTH; n++)
            put(out, "0", 1);
        put(out, value, strlen(value));
        pattern = letter + 1;
    }
}

/* One backslash anywhere turns every pattern off. */
static void unescape(struct builder *out, const char *pattern)
{
    for (; *pattern; pattern++) {
        if (*pattern != '\\')
            put(out, pattern, 1);
        else if (pattern[1] == '\\')
            put(out, ++pattern, 1);
    }
}

/* For an array task with no --output, 22.05 shows the name that a plain job would have. */
static bool is_default(const struct slurm_row *row, const char *shown)
{
    const char *name = text_after(shown, row->field[FIELD_WORK_DIR]);
    char plain[64];

    snprintf(plain, sizeof(plain), "/slurm-%s.out", row->field[FIELD_ID]);
    return !*shown || text_equal(name, plain);
}

bool slurm_output_has_script(const struct slurm_row *row)
{
    const char *offset = row->field[FIELD_HET_OFFSET];

    return !text_equal(row->field[FIELD_BATCH], "0") && (!*offset || text_equal(offset, "0"));
}

void slurm_output_path(const struct slurm_row *row, enum slurm_field which, const char *node,
                       char path[PATH_MAX])
{
    const char *pattern = row->field[*row->field[which] ? which : FIELD_STDOUT];
    struct builder out = {.path = path};
    char host[CONFIG_TEXT_SIZE];

    *path = '\0';
    if (!slurm_output_has_script(row) || strstr(row->field[FIELD_COMMENT], SLURM_OPT_OUT))
        return;
    /* Another node's host is taken to have the node's name. */
    TEXT_COPY(host, row->field[FIELD_BATCH_HOST]);
    if (!has_sluid(row) && text_equal(host, node))
        slurm_conf_host(host);
    if (is_default(row, pattern))
        pattern = *row->field[FIELD_ARRAY_TASK] ? "slurm-%A_%a.out" : "slurm-%j.out";
    if (*pattern != '/') {
        put(&out, row->field[FIELD_WORK_DIR], strlen(row->field[FIELD_WORK_DIR]));
        put(&out, "/", 1);
    }
    if (strchr(pattern, '\\'))
        unescape(&out, pattern);
    else
        expand(&out, pattern, row, host);
    path[out.overflow || *path != '/' ? 0 : out.used] = '\0';
}
