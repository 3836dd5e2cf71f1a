/* All that a resource requirement asks of a host besides its GPUs, as an expression that the
 * scheduler can test. Whatever is not understood makes that unknown. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sched/lsf/jobs.h"
#include "util/text.h"

#define BLANKS " \t"
/* A user's text goes to the scheduler from the hub's account, so only these may be in it. */
#define PLAIN LSF_NAME_LETTERS BLANKS ".()<>=!&|+-*/"

static bool is_gpu(const struct lsf_selection *self, const char *name, size_t length)
{
    return (length == strlen(self->resource) && memcmp(name, self->resource, length) == 0) ||
           text_after(name, "ngpus");
}

static char last_symbol(const char *text)
{
    size_t length = strlen(text);

    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    return length ? text[length - 1] : '\0';
}

/* Passes over a test such as ">0" that the job's own GPUs would meet, once free. Else NULL. */
static const char *after_gpu_test(const struct lsf_selection *self, const char *text)
{
    char *end;

    text += strspn(text, BLANKS);

    bool or_equal = text_after(text, ">=");
    if (*text != '>' || !strchr("(&|", last_symbol(self->text)))
        return NULL;
    text += 1 + or_equal;

    double least = strtod(text, &end);
    if (end == text || !(or_equal ? (double)self->gpus >= least : (double)self->gpus > least))
        return NULL;
    end += strspn(end, BLANKS);
    return strchr(")&|", *end) ? end : NULL;
}

static void begin_term(struct lsf_selection *self)
{
    text_append(self->text, sizeof(self->text), "%s(", *self->text ? " && " : "");
}

static bool add_select(struct lsf_selection *self, const char *text)
{
    if (!*text)
        return true;
    if (text[strspn(text, PLAIN)])
        return false;
    begin_term(self);
    while (*text) {
        size_t length = strspn(text, LSF_NAME_LETTERS);
        bool gpu = length > 0 && is_gpu(self, text, length);
        const char *next = gpu ? after_gpu_test(self, text + length) : text + max64(length, 1);

        if (!next)
            return false;
        /* Not "gpu>=0": OpenLava refuses that if its master host has no such value. */
        if (gpu)
            text_append(self->text, sizeof(self->text), "1>0");
        else
            text_append(self->text, sizeof(self->text), "%.*s", (int)(next - text), text);
        text = next;
    }
    text_append(self->text, sizeof(self->text), ")");
    return true;
}

/* Each amount is taken to be for each slot, which is the most that it can mean. */
static bool add_rusage(struct lsf_selection *self, char *text)
{
    if (strchr(text, '|'))
        return false;
    for (char *item; (item = strsep(&text, ":,"));) {
        char *name = text_trim(strsep(&item, "=")), *unit;

        if (is_gpu(self, name, strlen(name)) || text_in_list("duration decay", name))
            continue;
        if (!item || !*name || name[strspn(name, LSF_NAME_LETTERS)])
            return false;

        double amount = strtod(item, &unit) * (double)self->slots;
        if (unit == item || !(amount >= 0 && amount < 1e15))
            return false;
        begin_term(self);
        text_append(self->text, sizeof(self->text), "%s>=%.2f%.*s)", name, amount,
                    (int)strspn(unit, "KMGTB"), unit);
    }
    return true;
}

static bool fits_one_host(const struct lsf_selection *self, const char *span)
{
    const char *value = strchr(span, '=');

    return value && (text_after(span, "hosts") ||
                     (text_after(span, "ptile") && strtoll(value + 1, NULL, 10) >= self->slots));
}

/* Cuts `word` off the end of `text`. bjobs may have dropped the space before it. */
static bool cut_keyword(char *text, const char *word)
{
    size_t length = strlen(text), own = strlen(word);

    if (length < own || !text_equal(text + length - own, word))
        return false;
    text[length - own] = '\0';
    return true;
}

bool lsf_selection_add(struct lsf_selection *self, const char *requirement)
{
    char copy[LSF_SELECTION_SIZE], *rest = copy;
    bool known = TEXT_COPY(copy, requirement);

    while (known && rest) {
        char *before = text_trim(strsep(&rest, "["));

        if (rest) {
            char *body = text_trim(strsep(&rest, "]"));

            known = cut_keyword(before, "select")   ? add_select(self, body)
                    : cut_keyword(before, "rusage") ? add_rusage(self, body)
                    : cut_keyword(before, "span")   ? fits_one_host(self, body)
                                                    : cut_keyword(before, "order");
        }
        /* A selection needs no keyword. */
        known = known && add_select(self, text_trim(before));
    }
    return known && strlen(self->text) + 1 < sizeof(self->text);
}
