#include "policy/texts.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

#include "util/array.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"

#define JOB_FIELDS "job name title node gpus idle evidence deadline page snooze"

static const struct {
    const char *name, *fields, *usual;
} all[TEXTS] = {
    {"deadline", JOB_FIELDS,
     "job {title} is idle: {evidence}. If it stays idle and another user is waiting for this type "
     "of GPU, it may be stopped at any time after {deadline}. See {page} for details. To ask for "
     "more time: {snooze}"},
    {"idle", JOB_FIELDS,
     "job {title} is idle: {evidence}. If you no longer need it, please end it, so that other "
     "users can use the GPUs. See {page} for details."},
    {"outsider", JOB_FIELDS,
     "one of your processes has a GPU open on {node}, but has not used it for {idle}. The process "
     "is not part of any job. If you no longer need it, please end it."},
    {"partly_used", JOB_FIELDS,
     "job {title} uses only some of its {gpus} GPUs: at least one has been idle for {idle}. The "
     "job will not be stopped for this. Next time, please ask for fewer GPUs. See {page} for "
     "details."},
    {"cpu_busy", JOB_FIELDS,
     "job {title} is using its CPUs, but has not used its GPUs for {idle}. The job will not be "
     "stopped for this. Next time, please run the CPU part as a separate job without GPUs; "
     "`gputally chain` can do that. See {page} for details."},
    {"unknown", JOB_FIELDS,
     "we cannot measure whether job {title} is using its GPUs, so it will not be stopped for being "
     "idle. Please check that it still needs them. See {page} for details."},
    {"low_use", JOB_FIELDS,
     "job {title} makes little use of its GPUs: {evidence}. If you no longer need it, please end "
     "it. Otherwise it "
     "may fit on a smaller or shared GPU. See {page} for details."},
    {"stalled", JOB_FIELDS,
     "job {title} seems to hang: {evidence}. Please check that it is making progress, and end it "
     "if it is not. See {page} for details."},
    {"wasteful_outsider", JOB_FIELDS,
     "one of your processes on {node} makes poor use of a GPU: {evidence}. The process is not part "
     "of any job. "
     "If you no longer need it, please end it."},
    {"checkpoint", JOB_FIELDS,
     "job {title} is being sent a signal as a last warning: {evidence}, and another user is "
     "waiting "
     "for a GPU. It has until {deadline} to save its work, and may be stopped after that. See "
     "{page} for details."},
    {"stopped", JOB_FIELDS,
     "job {title} is stopped after a warning: {evidence}, and another user is waiting for a GPU. "
     "See {page} for details."},
    {"held", "cap",
     "put behind other users' jobs, because its owner would have more than {cap} GPUs while "
     "another user is waiting. This ends automatically."},
    {"mail", "user count lines",
     "Your use of GPUs: {count}\n\n{lines}\n"
     "`gputally job ID` shows how a job has used its GPUs. `gputally policy log` shows each "
     "decision about your jobs.\n"},
    {"digest", "since until totals users actions",
     "GPU use from {since} to {until}\n\n{totals}\n\n{users}\n{actions}\n"},
    {"digest_user", "user since until held idle share",
     "Your GPUs were idle for {idle} GPU-hours last week\n\n"
     "From {since} to {until} your jobs were given {held} GPU-hours. The GPUs were idle for "
     "{idle} of those hours ({share}).\n\n"
     "`gputally jobs --user {user} --since 7d` lists the jobs, and `gputally job ID` gives advice "
     "for each job.\n"},
};

const char *texts_name(enum text_name name)
{
    return all[name].name;
}

const char *texts_fields(enum text_name name)
{
    return all[name].fields;
}

const char *texts_pattern(const struct texts *texts, enum text_name name)
{
    return texts->own[name] ? texts->own[name] : all[name].usual;
}

/* The length of the {field} that `text` begins with, whose name is put in `field`; or 0. */
static size_t field_at(const char *text, char field[32])
{
    size_t length = 0;

    if (*text != '{')
        return 0;
    while (length < 31 && (isalpha((unsigned char)text[length + 1]) || text[length + 1] == '_')) {
        field[length] = (char)tolower((unsigned char)text[length + 1]);
        length++;
    }
    field[length] = '\0';
    return length > 0 && text[length + 1] == '}' ? length + 2 : 0;
}

/* Takes the file as an editor left it, in place. */
static int tidy(char *text, enum text_name name, struct error *err)
{
    const char *from = text + (text_after(text, "\xef\xbb\xbf") ? 3 : 0);
    char *to = text, field[32], line[TEXT_FILE_LIMIT + 1];

    for (; *from; from++) {
        char c = (char)(*from == '\r' ? '\n' : *from == '\t' ? ' ' : *from);

        if (field_at(from, field) && !text_in_list(all[name].fields, field))
            return error_set(err, "{%s} is not one of: %s", field, all[name].fields);
        c = (char)(c == '\n' && name < TEXT_MAIL ? ' ' : c);
        if (*from == '\r' && from[1] == '\n')
            continue;
        while (c == '\n' && to > text && to[-1] == ' ')
            to--;
        if (!isspace((unsigned char)c) || (to > text && (name >= TEXT_MAIL || to[-1] != ' ')))
            *to++ = c;
    }
    while (to > text && isspace((unsigned char)to[-1]))
        to--;
    *to = '\0';
    for (from = text; *from; from += strcspn(from, "\n"), from += *from != '\0') {
        snprintf(line, sizeof(line), "%.*s", (int)strcspn(from, "\n"), from);
        if (!text_is_printable(line))
            return error_set(err, "it holds a control character, or is not UTF-8");
    }
    return *text ? 0 : error_set(err, "it is empty");
}

void texts_load(struct texts *texts, const char *folder)
{
    *texts = (struct texts){0};
    for (enum text_name name = 0; name < TEXTS; name++) {
        char path[PATH_MAX];
        struct error why;
        size_t length;

        snprintf(path, sizeof(path), "%s/%s.txt", folder, all[name].name);

        char *text = file_load(path, TEXT_FILE_LIMIT, &length, &why);
        if (!text && errno != ENOENT)
            error_set(&texts->problem, "%s", why.text);
        else if (text && strlen(text) != length)
            error_set(&texts->problem, "%s holds NUL bytes; if it is UTF-16, save it as UTF-8",
                      path);
        else if (text && tidy(text, name, &why) < 0)
            error_set(&texts->problem, "%s: %s", path, why.text);
        else
            texts->own[name] = text;
        if (!texts->own[name])
            free(text);
    }
}

void texts_free(struct texts *texts)
{
    for (enum text_name name = 0; name < TEXTS; name++)
        free(texts->own[name]);
}

char *texts_fill(const struct texts *texts, enum text_name name, const char *const values[])
{
    char *text = NULL, field[32];
    size_t size, length;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    for (const char *at = texts_pattern(texts, name); *at; at += length ? length : 1) {
        if (!(length = field_at(at, field)))
            fputc(*at, out);
        for (const char *const *value = values; length && *value; value += 2)
            if (text_equal(*value, field))
                fputs(value[1], out);
    }
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}

char *texts_fill_notice(const struct texts *texts, enum text_name name, const struct notice *notice)
{
    char id[JOB_TEXT_SIZE], node[JOB_TEXT_SIZE], own_name[sizeof(notice->name)], gpus[16], when[64];
    char title[sizeof(id) + sizeof(own_name) + 4], snooze[sizeof(notice->snooze) + 64];
    /* In whole units, so that what is shown is never rounded up past the limit. */
    usec_t left = min64(max64(notice->snooze_left, 0), 4 * HOUR);
    usec_t offer = clock_floor(left, left >= MINUTE ? MINUTE : SECOND);
    time_t seconds = (notice->deadline + SECOND - 1) / SECOND;
    struct tm local;

    text_printable(id, sizeof(id), notice->job);
    text_printable(own_name, sizeof(own_name), notice->name);
    snprintf(title, sizeof(title), *own_name ? "%s \"%s\"" : "%s%s", id, own_name);
    snprintf(gpus, sizeof(gpus), "%d", notice->gpus);
    snprintf(snooze, sizeof(snooze), "%s --for %s --reason TEXT", notice->snooze,
             offer == 4 * HOUR ? "4h" : duration_format(offer).text);
    if (!notice->deadline || !localtime_r(&seconds, &local) ||
        !strftime(when, sizeof(when), "%Y-%m-%d %H:%M:%S %Z", &local))
        TEXT_COPY(when, "never");
    return texts_fill(texts, name,
                      (const char *[]){"job",      id,
                                       "name",     own_name,
                                       "title",    title,
                                       "page",     notice->page,
                                       "node",     text_printable(node, sizeof(node), notice->node),
                                       "gpus",     gpus,
                                       "idle",     duration_format(notice->idle).text,
                                       "evidence", notice->evidence,
                                       "deadline", when,
                                       "snooze",   offer > 0 ? snooze : "contact an administrator",
                                       NULL});
}
