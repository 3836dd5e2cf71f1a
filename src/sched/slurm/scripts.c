#include "sched/slurm/cli.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sched/slurm/commands.h"
#include "sched/slurm/conf.h"
#include "util/array.h"
#include "util/file.h"
#include "util/text.h"

/* Given several Prolog lines, old versions run only the last, and new ones run them all. */
#define LAST_LINE_UNTIL     2311
#define SEVERAL_LINES_SINCE 2411

struct survey {
    struct slurm_site *site;
    bool too_big;
};

const char *slurm_scripts_key(enum slurm_stage stage)
{
    return stage == STAGE_PROLOG ? "Prolog" : "Epilog";
}

static void see_line(const struct slurm_line *line, void *arg)
{
    struct survey *survey = arg;
    struct slurm_site *site = survey->site;
    const char *flags = slurm_conf_value(line, "PrologFlags");
    bool seen = flags != NULL;

    if (flags)
        survey->too_big |= !TEXT_COPY(site->flags, flags);
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        struct slurm_scripts *scripts = &site->scripts[stage];
        const char *pattern = slurm_conf_value(line, slurm_scripts_key(stage));

        seen |= pattern != NULL;
        if (!pattern || !*pattern)
            continue;
        if (scripts->count == SLURM_MAX_SCRIPTS || strlen(pattern) >= SLURM_SCRIPT_SIZE)
            survey->too_big = true;
        else
            snprintf(scripts->pattern[scripts->count++], SLURM_SCRIPT_SIZE, "%s", pattern);
    }
    if (seen)
        text_append(site->places, sizeof(site->places), "%s%s:%d", *site->places ? " " : "",
                    line->file, line->number);
}

int slurm_scripts_read(const struct config *config, struct slurm_site *site, struct error *err)
{
    struct survey survey = {.site = site};

    memset(site, 0, sizeof(*site));
    if (!slurm_conf_find(config, site->conf))
        return 0;
    if (slurm_conf_read(site->conf, see_line, &survey, err) < 0)
        return -1;
    if (survey.too_big)
        return error_set(err, "%s passes the limit of %d Prolog or Epilog lines of %d bytes",
                         site->conf, SLURM_MAX_SCRIPTS, SLURM_SCRIPT_SIZE - 1);

    int version = slurm_tools_version(config);
    site->several_lines = version >= SEVERAL_LINES_SINCE;
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        struct slurm_scripts *scripts = &site->scripts[stage];

        if (scripts->count < 2)
            continue;
        /* Where the version does not settle it, a site that wrote several lines is taken at its
         * word. */
        site->several_lines |= version == 0 || version > LAST_LINE_UNTIL;
        if (!site->several_lines) {
            memcpy(scripts->pattern[0], scripts->pattern[scripts->count - 1], SLURM_SCRIPT_SIZE);
            scripts->count = 1;
        }
    }
    return 0;
}

bool slurm_scripts_is_program(const char *path)
{
    char real[PATH_MAX], own[PATH_MAX], start[5];

    if (!realpath(path, real))
        return false;
    if (file_own_path(own, sizeof(own)) == 0 && text_equal(real, own))
        return true;
    return text_equal(strrchr(real, '/'), "/gputally") &&
           file_read(real, start, sizeof(start)) > 0 && text_equal(start, "\177ELF");
}

static bool script_calls_hook(const char *path)
{
    char *text = malloc(SLURM_SCRIPT_BYTES + 1), *rest = text;
    bool named = false, called = false;

    if (!text || file_read(path, text, SLURM_SCRIPT_BYTES + 1) < 0)
        rest = NULL;
    while (rest) {
        const char *line = text_trim(strsep(&rest, "\n"));

        named |= *line != '#' && strstr(line, "gputally");
        called |= *line != '#' && strstr(line, "hook slurm");
    }
    free(text);
    return named && called;
}

bool slurm_scripts_call_hook(const struct slurm_site *site, const char *pattern)
{
    char full[PATH_MAX];
    bool calls = false;
    glob_t found;

    slurm_conf_beside(site->conf, pattern, full);
    if (glob(full, 0, NULL, &found) != 0)
        return false;
    for (size_t i = 0; !calls && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        struct stat st;

        calls = stat(path, &st) == 0 && S_ISREG(st.st_mode) && (st.st_mode & S_IXUSR) &&
                (slurm_scripts_is_program(path) || script_calls_hook(path));
    }
    globfree(&found);
    return calls;
}

static bool stage_calls_hook(const struct slurm_site *site, enum slurm_stage stage)
{
    for (size_t i = 0; i < site->scripts[stage].count; i++)
        if (slurm_scripts_call_hook(site, site->scripts[stage].pattern[i]))
            return true;
    return false;
}

bool slurm_scripts_run_at_allocation(const char *flags)
{
    static const char *const imply_alloc[] = {"Alloc", "Contain", "X11", "RunInJob"};

    for (size_t i = 0; i < COUNT_OF(imply_alloc); i++)
        if (slurm_conf_has(flags, imply_alloc[i]))
            return true;
    return false;
}

int slurm_hooks_check(const struct config *config, struct slurm_hooks *hooks, struct error *err)
{
    struct slurm_site site;
    int result = slurm_scripts_read(config, &site, err);

    memset(hooks, 0, sizeof(*hooks));
    memcpy(hooks->conf, site.conf, sizeof(hooks->conf));
    hooks->configured = *site.conf != '\0';
    if (result < 0)
        return -1;
    hooks->in_prolog = stage_calls_hook(&site, STAGE_PROLOG);
    hooks->in_epilog = stage_calls_hook(&site, STAGE_EPILOG);
    hooks->alloc = slurm_scripts_run_at_allocation(site.flags);
    return 0;
}
