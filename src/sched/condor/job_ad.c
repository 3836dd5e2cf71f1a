#include "sched/condor/hooks.h"

#include <string.h>
#include <strings.h>

#include "util/text.h"

struct span {
    const char *at;
    int length;
};

bool job_ad_is_plain_path(const char *path)
{
    return *path == '/' && text_is_printable(path) && !strpbrk(path, " \"'\\$#,|;()");
}

/* What follows "NAME = " in the first line that has it; or NULL. */
static const char *value_in(const char *ad, const char *name)
{
    size_t length = strlen(name);

    for (const char *line = ad; *line; line += strcspn(line, "\n"), line += *line == '\n')
        if (strncasecmp(line, name, length) == 0 && text_after(line + length, " = "))
            return line + length + strlen(" = ");
    return NULL;
}

int64_t job_ad_integer(const char *ad, const char *name)
{
    return strtoll(text_or_empty(value_in(ad, name)), NULL, 10);
}

/* What stands between the quotes of an attribute that is one string, with its escapes; or none. */
static struct span string_in(const char *ad, const char *name)
{
    const char *text = text_after(text_or_empty(value_in(ad, name)), "\"");
    size_t size = text ? strcspn(text, "\n") : 0;

    if (size < 1 || size > JOB_AD_LIMIT || text[size - 1] != '"')
        return (struct span){"", 0};
    for (size_t i = 0; i < size - 1; i++)
        if (text[i] == '"' && (i == 0 || text[i - 1] != '\\'))
            return (struct span){"", 0};
    return (struct span){text, (int)size - 1};
}

/* In the syntax of PostArguments. With `split`, each word is one argument, as in PostArgs. */
static void print_quoted(struct span text, bool split, FILE *out)
{
    bool open = false;

    for (const char *at = text.at; at < text.at + text.length; at++) {
        bool gap = split && (*at == ' ' || *at == '\t');

        if (gap == open)
            fputs(open ? "'" : " '", out);
        open = !gap;
        if (*at == '\'')
            fputc('\'', out);
        if (!gap)
            fputc(*at, out);
    }
    if (open)
        fputc('\'', out);
}

void job_ad_print_post(const char *ad, const char *program, const char *socket, bool alone,
                       FILE *out)
{
    struct span own = string_in(ad, "PostCmd"), arguments = string_in(ad, "PostArguments");
    bool chained = own.length > 0 && !alone;

    fprintf(out, "PostCmd = \"%s\"\n", program);
    fprintf(out, "PostArguments = \"--socket %s " HOOK_EXIT_WORDS, socket);
    if (chained) {
        fputs(" --", out);
        print_quoted(own, false, out);
        if (arguments.length > 0)
            fprintf(out, " %.*s", arguments.length, arguments.at);
        else
            print_quoted(string_in(ad, "PostArgs"), true, out);
    }
    fputs("\"\n", out);
    if (!chained)
        fputs("PostEnvironment = undefined\nPostEnv = undefined\n", out);
    if (alone)
        fputs("PreCmd = undefined\n", out);
}
