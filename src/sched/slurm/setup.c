/* What an earlier run installed is first taken out of the site's settings, and then the hook is put
 * in afresh. So a second run changes nothing, and a moved program or socket is followed. */
#include "sched/slurm/setup.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sched/slurm/conf.h"
#include "util/file.h"
#include "util/text.h"

static void put_hook(FILE *out, const struct setup_request *request)
{
    script_put_program(out, request);
    fputs(" hook slurm\n", out);
}

/* With IFS empty, the unquoted variable is matched against files, but never split or run. */
static void put_kept(FILE *out, const char *kept)
{
    fputs(*kept == '/' ? "kept=" : "kept=\"${SLURM_CONF%/*}\"/", out);
    script_put_quoted(out, kept);
    fputs("\n"
          "# As Slurm runs them: in reverse order of name, up to the first that fails.\n"
          "IFS=\n"
          "set --\n"
          "for script in $kept; do set -- \"$script\" \"$@\"; done\n"
          "for script; do\n"
          "    [ -e \"$script\" ] || [ -h \"$script\" ] || continue\n"
          "    \"$script\" || exit\n"
          "done\n",
          out);
}

/* The script that stands as Prolog or Epilog where the program alone will not do: Slurm passes no
 * arguments, and older versions take only one such line. It also runs the site's `kept` pattern. */
static char *wrapper_text(const struct setup_request *request, enum slurm_stage stage,
                          const char *kept)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    fputs(SLURM_HEADING, out);
    if (*kept)
        fprintf(out, SLURM_KEEPS "%s\n", kept);
    /* The site's scripts stay outside the job's hold: a GPU health check is not the job's work. */
    if (stage == STAGE_EPILOG)
        put_hook(out, request);
    if (*kept)
        put_kept(out, kept);
    if (stage == STAGE_PROLOG)
        put_hook(out, request);
    fputs("exit 0\n", out);
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}

/* Whether the file is such a script. If so, `kept` is the pattern that it was made with. */
static bool wrapper_read(const char *path, char kept[SLURM_SCRIPT_SIZE])
{
    char start[sizeof(SLURM_HEADING SLURM_KEEPS) + SLURM_SCRIPT_SIZE];

    if (!script_is_ours(path, SLURM_HEADING) || file_read(path, start, sizeof(start)) < 0)
        return false;
    const char *pattern = text_after(start, SLURM_HEADING SLURM_KEEPS);
    snprintf(kept, SLURM_SCRIPT_SIZE, "%.*s", pattern ? (int)strcspn(pattern, "\n") : 0,
             pattern ? pattern : "");
    return true;
}

struct note {
    const char *key, *wrapper;
    char *kept;
    bool found;
};

static void read_note(const struct slurm_line *line, void *arg)
{
    struct note *note = arg;

    if (!text_equal(slurm_conf_value(line, note->key), note->wrapper))
        return;

    char *text = file_load(line->file, SLURM_CONF_MAX_BYTES, NULL, NULL), *rest = text, *own = NULL;
    for (int number = 0; number < line->number; number++)
        own = strsep(&rest, "\n");
    if (own && (own = strstr(own, SLURM_KEEPS)))
        note->found =
            text_copy(note->kept, SLURM_SCRIPT_SIZE, text_trim(own + strlen(SLURM_KEEPS)));
    free(text);
}

/* The same for a wrapper that slurm.conf names and this machine lacks, as a new node does. */
static bool wrapper_recall(const char *conf, enum slurm_stage stage, const char *path,
                           char kept[SLURM_SCRIPT_SIZE])
{
    struct note note = {slurm_scripts_key(stage), path, kept, false};

    *kept = '\0';
    return access(path, F_OK) < 0 && slurm_conf_read(conf, read_note, &note, NULL) == 0 &&
           note.found;
}

/* Slurm reads the value as a glob, after its own parser has had its turn. */
static bool can_stand_in_conf(const char *path)
{
    return text_is_printable(path) && !strpbrk(path, "*?[\\\"");
}

static void take_out_ours(struct slurm_plan *plan, enum slurm_stage stage)
{
    const struct slurm_scripts *now = &plan->site.scripts[stage];
    struct stage_plan *own = &plan->stages[stage];

    for (size_t i = 0; i < now->count; i++) {
        char path[PATH_MAX];

        slurm_conf_beside(plan->site.conf, now->pattern[i], path);
        if (!*own->kept && (wrapper_read(path, own->kept) ||
                            wrapper_recall(plan->site.conf, stage, path, own->kept)))
            slurm_conf_beside(path, "", plan->folder);
        else if (!slurm_scripts_is_program(path))
            memcpy(own->lines.pattern[own->lines.count++], now->pattern[i], SLURM_SCRIPT_SIZE);
    }
}

static int plan_stage(const struct setup_request *request, struct slurm_plan *plan,
                      enum slurm_stage stage, struct error *err)
{
    const struct slurm_site *site = &plan->site;
    struct stage_plan *own = &plan->stages[stage];
    struct script *hook = &plan->hooks[stage];
    bool called = *own->kept && slurm_scripts_call_hook(site, own->kept);

    for (size_t i = 0; i < own->lines.count; i++)
        called |= slurm_scripts_call_hook(site, own->lines.pattern[i]);
    if (called) {
        if (*own->kept)
            memcpy(own->lines.pattern[own->lines.count++], own->kept, SLURM_SCRIPT_SIZE);
        return 0;
    }
    if (own->lines.count == 1 && !site->several_lines)
        memcpy(own->kept, own->lines.pattern[--own->lines.count], SLURM_SCRIPT_SIZE);
    if (!*own->kept && !request->config_path && !request->socket &&
        can_stand_in_conf(request->program)) {
        snprintf(hook->path, sizeof(hook->path), "%s", request->program);
        return 0;
    }
    snprintf(hook->path, sizeof(hook->path), "%s/slurm-%s", plan->folder,
             stage == STAGE_PROLOG ? "prolog" : "epilog");
    if (!can_stand_in_conf(hook->path) || strlen(hook->path) >= SLURM_SCRIPT_SIZE)
        return error_set(err, "slurm.conf cannot name a script in %s", plan->folder);
    hook->text = wrapper_text(request, stage, own->kept);
    return hook->text ? 0 : error_memory(err);
}

/* A wrapper that matched one of the site's patterns would run twice, or call itself for ever. */
static int check_apart(const struct slurm_plan *plan, const char *wrapper, struct error *err)
{
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        const struct stage_plan *own = &plan->stages[stage];

        for (size_t i = 0; i <= own->lines.count; i++) {
            const char *written = i < own->lines.count ? own->lines.pattern[i] : own->kept;
            char pattern[PATH_MAX];

            slurm_conf_beside(plan->site.conf, written, pattern);
            if (fnmatch(pattern, wrapper, FNM_PATHNAME | FNM_PERIOD) == 0)
                return error_set(err, "%s=%s would match %s; give --write another folder",
                                 slurm_scripts_key(stage), written, wrapper);
        }
    }
    return 0;
}

static int make_plan(const struct setup_request *request, struct slurm_plan *plan,
                     struct error *err)
{
    if (slurm_scripts_read(request->config, &plan->site, err) < 0)
        return -1;
    TEXT_COPY(plan->folder, SCRIPT_FOLDER);
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        take_out_ours(plan, stage);
    if (request->write_dir)
        snprintf(plan->folder, sizeof(plan->folder), "%s", request->write_dir);
    for (size_t end = strlen(plan->folder); end > 0 && plan->folder[end - 1] == '/';)
        plan->folder[--end] = '\0';
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        if (plan_stage(request, plan, stage, err) < 0)
            return -1;
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        if (plan->hooks[stage].text && check_apart(plan, plan->hooks[stage].path, err) < 0)
            return -1;
    return 0;
}

struct slurm_plan *slurm_plan_make(const struct setup_request *request, struct error *err)
{
    struct slurm_plan *plan = calloc(1, sizeof(*plan));

    if (!plan)
        error_memory(err);
    else if (make_plan(request, plan, err) == 0)
        return plan;
    slurm_plan_free(plan);
    return NULL;
}

void slurm_plan_free(struct slurm_plan *plan)
{
    for (int stage = 0; plan && stage < STAGE_COUNT; stage++)
        free(plan->hooks[stage].text);
    free(plan);
}

static void print_advice(FILE *out, const struct slurm_plan *plan)
{
    const struct slurm_site *site = &plan->site;

    fputs("# gputally: put these settings in slurm.conf, then run 'scontrol reconfigure'.\n"
          "# The files that they name must exist on every compute node.\n",
          out);
    if (!*site->conf)
        fputs("# No slurm.conf was found. If yours has a Prolog, an Epilog or PrologFlags, run\n"
              "# this again with SLURM_CONF set, so that they are kept.\n",
              out);
    if (*site->places) {
        fputs("# They replace the Prolog, Epilog and PrologFlags lines at:\n", out);
        script_put_commented(out, site->places);
    }
    scripts_show(out, plan->hooks, STAGE_COUNT, plan->folder);
}

void slurm_plan_put_setting(FILE *out, enum slurm_stage stage, const char *value)
{
    const char *quote = strpbrk(value, " \t") ? "\"" : "";

    fprintf(out, "%s=%s", slurm_scripts_key(stage), quote);
    for (; *value; value++)
        fprintf(out, "%s%c", *value == '#' || *value == '\\' ? "\\" : "", *value);
    fputs(quote, out);
}

static void print_setting(FILE *out, enum slurm_stage stage, const char *value)
{
    slurm_plan_put_setting(out, stage, value);
    fputc('\n', out);
}

static void print_stage(FILE *out, const struct slurm_plan *plan, enum slurm_stage stage)
{
    const struct stage_plan *own = &plan->stages[stage];
    const struct script *hook = &plan->hooks[stage];

    if (!*hook->path)
        fprintf(out, "# This %s calls the hook already.\n", slurm_scripts_key(stage));
    if (*hook->path && stage == STAGE_EPILOG)
        print_setting(out, stage, hook->path);
    for (size_t i = 0; i < own->lines.count; i++)
        print_setting(out, stage, own->lines.pattern[i]);
    if (*hook->path && stage == STAGE_PROLOG)
        print_setting(out, stage, hook->path);
}

static void print_flags(FILE *out, const char *flags)
{
    if (slurm_conf_has(flags, "Alloc"))
        fprintf(out, "PrologFlags=%s\n", flags);
    else
        fprintf(out, "PrologFlags=%s%sAlloc\n", flags, *flags ? "," : "");
}

int slurm_setup(const struct setup_request *request, FILE *out, struct error *err)
{
    struct slurm_plan *plan = slurm_plan_make(request, err);
    int result = plan ? 0 : -1;

    if (plan && request->write_dir)
        result = scripts_write(plan->hooks, STAGE_COUNT, plan->folder, SLURM_HEADING, err);
    if (result == 0) {
        print_advice(out, plan);
        print_stage(out, plan, STAGE_PROLOG);
        print_stage(out, plan, STAGE_EPILOG);
        print_flags(out, plan->site.flags);
    }
    slurm_plan_free(plan);
    return result;
}
