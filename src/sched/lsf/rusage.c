#include "sched/lsf/jobs.h"

#include <stdio.h>
#include <string.h>

#include "util/text.h"
#include "util/units.h"

#define SUBMITTED   ": Submitted from host <"
#define BLANKS      " \t"
#define MOST_AMOUNT 1e6

/* What follows the next whole `word` before `end`, and any blanks; or NULL. */
static const char *after_word(const char *text, const char *end, const char *word)
{
    while (text < end) {
        size_t length = strspn(text, LSF_NAME_LETTERS);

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

static void note_lookalike(const char *text, const char *end, struct lsf_rusage *rusage)
{
    char name[sizeof(rusage->lookalike)];

    while (text < end && !*rusage->lookalike) {
        size_t length = strspn(text, LSF_NAME_LETTERS);

        snprintf(name, sizeof(name), "%.*s", (int)length, text);
        if (strcasestr(name, "gpu"))
            TEXT_COPY(rusage->lookalike, name);
        text += length ? length : 1;
    }
}

int lsf_rusage_parse(const char *text, const char *resource, struct lsf_rusage *rusage,
                     struct error *err)
{
    const char *end = text + strlen(text), *amount;

    *rusage = (struct lsf_rusage){0};
    /* bjobs may have dropped the space before the word. */
    for (const char *next = text; (next = lsf_find(next, "rusage"));) {
        const char *close = next + strcspn(next, "]");

        if (next[strspn(next, BLANKS)] != '[')
            continue;
        rusage->native |= names_native(next, close);
        if (!(amount = after_word(next, close, resource)))
            note_lookalike(next, close, rusage);
        if (rusage->named || !amount)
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
    rusage->selects = !rusage->named && after_word(text, end, resource);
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

/* The job's name and command come first, and may say anything. */
static char *find_submitted(char *text)
{
    char *last = NULL;

    for (; (text = strstr(text, SUBMITTED)); text++)
        last = text;
    return last;
}

/* Long lines are broken anywhere, and go on in the column after the dates: 21, or 26 with a year.
 */
void lsf_unwrap(char *text)
{
    const char *submitted = find_submitted(text), *line = submitted;
    char *out = text;

    while (line && line > text && line[-1] != '\n')
        line--;

    size_t indent = submitted ? (size_t)(submitted - line) + 2 : 21;
    while (*text) {
        if (*text == '\n' && strspn(text + 1, " ") >= indent)
            text += 1 + indent;
        else
            *out++ = *text++;
    }
    *out = '\0';
}

const char *lsf_find(const char *text, const char *phrase)
{
    for (; (text = strchr(text, *phrase)); text++) {
        const char *at = text, *wanted = phrase;

        for (; *wanted && (*at == *wanted || *wanted == ' '); wanted++)
            at += *at == *wanted;
        if (!*wanted)
            return at;
    }
    return NULL;
}

const char *lsf_rusage_in_bjobs(char *text)
{
    char *line, *start;

    lsf_unwrap(text);
    if (!(line = find_submitted(text)))
        return "";
    line[strcspn(line, "\n")] = '\0';
    if (!(start = (char *)lsf_find(line, "Requested Resources <")))
        return "";
    for (char *end = start; (end = strchr(end, '>')); end++)
        if (end[1] == ';' || end[1] == ',')
            *end = '\0';
    return start;
}

bool lsf_queue_setting(const char *text, const char *key, char *out, size_t size)
{
    char start[32];

    snprintf(start, sizeof(start), "\n%s:", key);
    text = text_or_empty(lsf_find(text, start));
    text += strspn(text, BLANKS);
    return snprintf(out, size, "%.*s", (int)strcspn(text, "\n"), text) < (int)size;
}
