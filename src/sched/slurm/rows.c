#include "sched/slurm/commands.h"

#include <stdio.h>
#include <string.h>

#include "util/random.h"
#include "util/text.h"
#include "util/units.h"

/* Enough not to be guessed, and a long queue has millions of them. */
#define MARK_LETTERS 10

#define AS_NAME(id, name) name,
static const char *const names[] = {SLURM_FIELDS(AS_NAME)};

int slurm_rows_ask(const struct config *config, const char *const args[], struct slurm_rows *rows,
                   struct error *err)
{
    char secret[SLURM_SECRET_SIZE], format[4096] = "SQUEUE_FORMAT2=";
    const char *env[] = {format, "SLURM_TIME_FORMAT=%s", NULL};

    /* Random letters. They go to squeue in its environment: any user can read its arguments. */
    if (random_hex(secret, sizeof(secret)) < 0)
        return error_errno(err, "cannot get random bytes");
    for (char *digit = secret; (digit = strpbrk(digit, DIGITS));)
        *digit += 'g' - '0';
    snprintf(rows->field_mark, sizeof(rows->field_mark), "<%.*s>", MARK_LETTERS, secret);
    snprintf(rows->row_mark, sizeof(rows->row_mark), "<%.*s/", MARK_LETTERS, secret);
    for (size_t i = 0; i < rows->count; i++)
        text_append(format, sizeof(format), "%s:%s,", names[rows->columns[i]], rows->field_mark);
    text_append(format, sizeof(format), "%s:%s", names[FIELD_ID], rows->row_mark);
    if (slurm_tools_run(config, args, env, rows->whole_queue, &rows->result, err) < 0)
        return -1;
    rows->rest = rows->result.out;
    return 0;
}

/* Ends the text at `mark`, and moves *rest past that. NULL if there is no mark. */
static char *cut(char **rest, const char *mark)
{
    char *start = *rest, *found = strstr(start, mark);

    if (!found)
        return NULL;
    *found = '\0';
    *rest = found + strlen(mark);
    return start;
}

static bool split_row(char *text, const struct slurm_rows *rows, const char *field[])
{
    size_t count = 0;

    for (size_t i = 0; i < FIELD_COUNT; i++)
        field[i] = "";
    for (const char *value; count < rows->count && (value = cut(&text, rows->field_mark));
         count++) {
        bool none = text_equal(value, "(null)") || text_equal(value, "N/A");

        /* A job may really have such a name. */
        field[rows->columns[count]] = none && rows->columns[count] != FIELD_NAME ? "" : value;
    }
    /* What is left is the id once more. */
    return count && count + 1 >= rows->count && *text && text_equal(text, field[FIELD_ID]);
}

int slurm_rows_next(struct slurm_rows *rows, struct slurm_row *row, struct error *err)
{
    if (!*(rows->rest += strspn(rows->rest, " \n")))
        return 0;

    char *text = cut(&rows->rest, rows->row_mark);
    if (!text || !split_row(text, rows, row->field))
        return error_set(err, "squeue did not print the fields that it was asked for");
    return 1;
}

usec_t slurm_rows_time(const char *field)
{
    return integer_or(field, 1, FOREVER / SECOND, 0) * SECOND;
}

/* "10:00" is ten minutes. A job with no limit may be shown with a year. */
usec_t slurm_rows_duration(const char *field)
{
    char text[48];
    usec_t limit;

    snprintf(text, sizeof(text), "%s%s", strchr(field, ':') == strrchr(field, ':') ? "0:" : "",
             field);
    return duration_parse(text, &limit, NULL) == 0 && limit < 365 * DAY ? limit : 0;
}

struct slurm_tres slurm_row_tres(const struct slurm_row *row)
{
    const char *const *field = row->field;

    return (struct slurm_tres){
        field[FIELD_TRES],       field[FIELD_PER_JOB], field[FIELD_PER_NODE], field[FIELD_PER_TASK],
        field[FIELD_PER_SOCKET], field[FIELD_NODES],   field[FIELD_TASKS],    field[FIELD_SOCKETS]};
}
