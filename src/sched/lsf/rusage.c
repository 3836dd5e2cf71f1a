#include "sched/lsf/jobs.h"

#include <stdio.h>
#include <string.h>

#include "util/text.h"
#include "util/units.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define BLANKS       " \t"
#define MOST_AMOUNT  1e6

/* What follows the next whole `word` before `end`, and any blanks; or NULL. */
static const char *after_word(const char *text, const char *end, const char *word)
{
    while (text < end) {
        size_t length = strspn(text, NAME_LETTERS);

        if (length == strlen(word) && memcmp(text, word, length) == 0)
            return text + length + strspn(text + length, BLANKS);
        text += length ? length : 1;
    }
    return NULL;
}

static int take_amount(const char *text, struct lsf_rusage *rusage, struct error *err)
{
    char number[64];

    text += *text == '=';
    text += strspn(text, BLANKS);

    size_t length = strcspn(text, BLANKS ":,]|/");
    snprintf(number, sizeof(number), "%.*s", (int)min64((int64_t)length, 63), text);
    if (decimal_parse(number, &rusage->amount, NULL) < 0 || rusage->amount > MOST_AMOUNT)
        return error_set(err, "'%s' is not a number of GPUs", number);
    rusage->named = true;
    rusage->per_job = text_after(text + length, "/host") || text_after(text + length, "/job");
    rusage->per_slot = text_after(text + length, "/task") || text_after(text + length, "/slot");
    return 0;
}

static bool names_native(const char *text, const char *end)
{
    return after_word(text, end, "ngpus_physical") || after_word(text, end, "ngpus_shared") ||
           after_word(text, end, "ngpus_excl_p") || after_word(text, end, "ngpus_excl_t");
}

int lsf_rusage_parse(const char *text, struct lsf_rusage *rusage, struct error *err)
{
    const char *end = text + strlen(text), *amount;

    *rusage = (struct lsf_rusage){0};
    for (const char *next = text; (next = after_word(next, end, "rusage"));) {
        const char *close = next + strcspn(next, "]");

        if (*next != '[')
            continue;
        rusage->native |= names_native(next, close);
        if (rusage->named || !(amount = after_word(next, close, LSF_RESOURCE)))
            continue;
        if (take_amount(amount, rusage, err) < 0)
            return -1;
        /* A duration is for its own comma-separated part, unless it stands alone. */
        const char *part = amount;
        while (part > next && *part != ',')
            part--;
        rusage->expires = after_word(part, amount + strcspn(amount, ",]"), "duration") ||
                          text_after(amount + strcspn(amount, ",]"), ",duration") ||
                          text_after(amount + strcspn(amount, ",]"), ", duration");
    }
    rusage->selects = !rusage->named && after_word(text, end, LSF_RESOURCE);
    return 0;
}

int64_t lsf_rusage_gpus(const struct lsf_rusage *rusage, int64_t slots, bool per_job)
{
    bool once = rusage->per_job || (per_job && !rusage->per_slot);
    double total = rusage->amount * (once ? 1 : (double)slots);
    int64_t whole = (int64_t)total;

    /* 0.1 times 30 is a little over 3. */
    return whole + (total - (double)whole > 1e-9);
}

/* Long lines are broken anywhere, and go on after this. */
void lsf_unwrap(char *text)
{
    static const char fold[] = "\n                     ";
    char *out = text;

    while (*text) {
        if (text_after(text, fold))
            text += strlen(fold);
        else
            *out++ = *text++;
    }
    *out = '\0';
}

const char *lsf_rusage_in_bjobs(char *text)
{
    static const char key[] = "Requested Resources <";
    char *line = NULL, *start;

    lsf_unwrap(text);
    /* The job's name and command come first, and may say anything. */
    for (char *next = text; (next = strstr(next, ": Submitted from host <")); next++)
        line = next;
    if (!line)
        return "";
    line[strcspn(line, "\n")] = '\0';
    if (!(start = strstr(line, key)))
        return "";
    start += strlen(key);
    for (char *end = start; (end = strchr(end, '>')); end++)
        if (end[1] == ';' || end[1] == ',')
            *end = '\0';
    return start;
}

const char *lsf_rusage_in_bqueues(char *text)
{
    char *line = strstr(text, "\nRES_REQ:");

    if (!line)
        return "";
    line += strlen("\nRES_REQ:");
    line[strcspn(line, "\n")] = '\0';
    return text_trim(line);
}
