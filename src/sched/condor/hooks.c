#include "sched/condor/hooks.h"

#include <strings.h>
#include <sys/stat.h>

#include "util/text.h"

static bool is_under(const char *name, const char *keyword)
{
    return strncasecmp(name, keyword, strlen(keyword)) == 0 &&
           strncasecmp(name + strlen(keyword), "_HOOK_", strlen("_HOOK_")) == 0;
}

void condor_hooks_read(struct condor_hooks *hooks, const struct condor_settings *settings)
{
    hooks->forced = condor_setting(settings, "STARTER_JOB_HOOK_KEYWORD");
    hooks->fallback = condor_setting(settings, "STARTER_DEFAULT_JOB_HOOK_KEYWORD");
    hooks->keyword = *hooks->forced ? hooks->forced : hooks->fallback;
    hooks->prepare = condor_setting(settings, "%s_HOOK_PREPARE_JOB", hooks->keyword);
    hooks->arguments = condor_setting(settings, "%s_HOOK_PREPARE_JOB_ARGS", hooks->keyword);
    hooks->ours = *hooks->prepare && strstr(hooks->arguments, HOOK_PREPARE_WORDS);
    hooks->other = "";
    ARRAY_FOREACH(it, &settings->all)
        if (*it->value && !is_under(it->name, hooks->keyword) &&
            !is_under(it->name, HOOKS_KEYWORD) &&
            (strcasestr(it->name, "_HOOK_PREPARE_JOB") || strcasestr(it->name, "_HOOK_JOB_EXIT")))
            hooks->other = it->name;
}

bool condor_hooks_lists_job(const struct condor_settings *settings, const char *name)
{
    const char *list = condor_setting(settings, "STARTD_CRON_JOBLIST");

    while (*(list += strspn(list, ", \t"))) {
        size_t length = strcspn(list, ", \t");

        if (length == strlen(name) && strncasecmp(list, name, length) == 0)
            return true;
        list += length;
    }
    return false;
}

int condor_hooks_check_program(const char *program, struct error *err)
{
    char path[PATH_MAX];
    struct stat st;

    TEXT_COPY(path, program);
    for (int depth = 0; *path == '/'; depth++, *strrchr(path, '/') = '\0') {
        if (stat(path, &st) < 0)
            return error_errno(err, "cannot find %s", path);
        if (depth < 2 && (st.st_mode & S_IWOTH))
            return error_set(err, "anyone can write to %s, so the starter will refuse it", path);
        if (!(st.st_mode & S_IXOTH))
            return error_set(err, "%s is closed to other users, and hooks run as the job's", path);
    }
    return 0;
}
