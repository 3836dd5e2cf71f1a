#include "sched/condor/hooks.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sched/condor/figures.h"
#include "util/file.h"
#include "util/text.h"

static bool is_under(const char *name, const char *keyword)
{
    return strncasecmp(name, keyword, strlen(keyword)) == 0 &&
           strncasecmp(name + strlen(keyword), "_HOOK_", strlen("_HOOK_")) == 0;
}

void condor_hooks_read(struct condor_hooks *hooks, const struct condor_settings *settings)
{
    hooks->forced = condor_setting(settings, "STARTER_JOB_HOOK_KEYWORD");
    hooks->fallback = condor_is_before(settings, CONDOR_DEFAULT_KEYWORD_FROM)
                          ? ""
                          : condor_setting(settings, "STARTER_DEFAULT_JOB_HOOK_KEYWORD");
    hooks->keyword = *hooks->forced ? hooks->forced : hooks->fallback;

    const char *keyword = *hooks->keyword ? hooks->keyword : HOOKS_KEYWORD;
    hooks->prepare = condor_setting(settings, "%s_HOOK_PREPARE_JOB", keyword);
    hooks->arguments = condor_setting(settings, "%s_HOOK_PREPARE_JOB_ARGS", keyword);
    hooks->ours = *hooks->prepare && strstr(hooks->arguments, HOOK_PREPARE_WORDS);
    if (!hooks->ours && condor_is_before(settings, CONDOR_HOOK_ARGS_FROM))
        hooks->arguments = "";
    hooks->other = "";
    ARRAY_FOREACH(it, &settings->all)
        if (*it->value && !is_under(it->name, hooks->keyword) &&
            !is_under(it->name, HOOKS_KEYWORD) &&
            (strcasestr(it->name, "_HOOK_PREPARE_JOB") || strcasestr(it->name, "_HOOK_JOB_EXIT")))
            hooks->other = it->name;
}

const char *condor_hooks_metrics(const struct condor_settings *settings)
{
    return condor_is_before(settings, CONDOR_AVERAGE_FROM) ? FIGURES_METRICS ", SUM:GPUsAverage"
                                                           : FIGURES_METRICS;
}

char *condor_hooks_script(const char *program, const char *arguments)
{
    char *text = NULL, word[PATH_MAX];
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    fputs(HOOKS_HEADING "exec ", out);
    script_put_quoted(out, program);
    for (const char *at = arguments; *(at += strspn(at, " ")); at += strcspn(at, " ")) {
        snprintf(word, sizeof(word), "%.*s", (int)strcspn(at, " "), at);
        fputc(' ', out);
        script_put_quoted(out, word);
    }
    fputc('\n', out);
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}

bool condor_hooks_read_script(const char *path, const char *arguments, char program[PATH_MAX])
{
    char *text = script_is_ours(path, HOOKS_HEADING) ? file_load(path, 1 << 16, NULL, NULL) : NULL;
    const char *name = text_or_empty(text_after(text_or_empty(text), HOOKS_HEADING "exec '"));

    snprintf(program, PATH_MAX, "%.*s", (int)strcspn(name, "'"), name);

    char *wanted = condor_hooks_script(program, arguments);
    bool same = text && text_equal(text, wanted);
    free(text);
    free(wanted);
    return same;
}

bool condor_hooks_lists_job(const struct condor_settings *settings, const char *name)
{
    return text_in_list_any_case(condor_setting(settings, "STARTD_CRON_JOBLIST"), name);
}

/* Then its jobs run as we do, as in a pilot. */
static bool is_own_pool(const struct condor_settings *settings)
{
    struct stat st;

    return geteuid() != 0 && stat(condor_setting(settings, "EXECUTE"), &st) == 0 &&
           st.st_uid == geteuid();
}

int condor_hooks_check_program(const struct condor_settings *settings, const char *program,
                               struct error *err)
{
    char path[PATH_MAX];
    struct stat st;

    TEXT_COPY(path, program);
    for (int depth = 0; *path == '/'; depth++, *strrchr(path, '/') = '\0') {
        if (stat(path, &st) < 0)
            return error_errno(err, "cannot find %s", path);
        if (depth < 2 && (st.st_mode & S_IWOTH))
            return error_set(err, "anyone can write to %s, so the starter will refuse it", path);
        if (!(st.st_mode & S_IXOTH) && !is_own_pool(settings))
            return error_set(err, "%s is closed to other users, and hooks run as the job's", path);
    }
    return 0;
}
