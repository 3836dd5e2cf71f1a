/* Writes the plan into slurm.conf. No line is deleted: one that must go becomes a comment.
 *
 * Slurm drains a node that lacks its Prolog. So a file that other machines read too is changed only
 * by `setup hub`, which has first seen that they are ready. */
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>

#include "sched/slurm/commands.h"
#include "sched/slurm/conf.h"
#include "sched/slurm/setup.h"
#include "util/file.h"
#include "util/text.h"

#define ADDED    "  # added by gputally setup"
#define REPLACED "# replaced by gputally setup: "
#define FLAGS    STAGE_COUNT /* as a third stage */
#define AT_END   0

struct edit {
    char file[PATH_MAX];
    int line;                          /* to turn into a comment, or to add before; or AT_END */
    char added[4 * SLURM_SCRIPT_SIZE]; /* empty for the first */
};

struct old_line {
    char file[PATH_MAX], value[SLURM_SCRIPT_SIZE];
    int number, stage;
    bool alone;
};

struct editing {
    const struct slurm_plan *plan;
    ARRAY(struct old_line) old;
    ARRAY(struct edit) edits;
    bool is_controller, failed;
};

/* What the controller that runs has. */
struct live {
    bool hooks, flags;
};

static const char *key_of(int stage)
{
    return stage == FLAGS ? "PrologFlags" : slurm_scripts_key(stage);
}

static bool is_this_host(const char *controller)
{
    char host[CONFIG_TEXT_SIZE];

    slurm_conf_host(host);

    const char *rest = controller ? text_after(controller, host) : NULL;
    return rest && strchr("(.,", *rest);
}

static void see_line(const struct slurm_line *line, void *arg)
{
    struct editing *editing = arg;

    editing->is_controller |= is_this_host(slurm_conf_value(line, "SlurmctldHost")) ||
                              is_this_host(slurm_conf_value(line, "ControlMachine"));
    for (int stage = 0; stage <= FLAGS; stage++) {
        struct old_line old = {.number = line->number, .stage = stage, .alone = line->count == 1};
        const char *value = slurm_conf_value(line, key_of(stage));

        if (!value)
            continue;
        TEXT_COPY(old.file, line->file);
        TEXT_COPY(old.value, value);
        editing->failed |= array_put(&editing->old, old) < 0;
    }
}

static struct edit *add_edit(struct editing *editing, const struct old_line *at)
{
    struct edit *edit = array_push(&editing->edits);

    editing->failed |= !edit;
    if (edit) {
        TEXT_COPY(edit->file, at ? at->file : editing->plan->site.conf);
        edit->line = at ? at->number : AT_END;
    }
    return edit;
}

static int refuse_line(const char *file, int number, struct error *err)
{
    return error_set(err,
                     "%s:%d must change, but it has several settings or goes on in the next line; "
                     "give each setting one line, and run this again",
                     file, number);
}

/* Slurm runs several lines in their order, and the hook is the last Prolog and the first Epilog. */
static void add_script(struct editing *editing, int stage, const char *value, const char *kept)
{
    const struct old_line *first = NULL;

    ARRAY_FOREACH(old, &editing->old) {
        if (old->stage == stage && text_equal(old->value, value))
            return;
        if (!first && old->stage == STAGE_EPILOG && stage == STAGE_EPILOG)
            first = old;
    }

    struct edit *edit = add_edit(editing, first);
    FILE *out = edit ? fmemopen(edit->added, sizeof(edit->added), "w") : NULL;
    if (!out) {
        editing->failed = true;
        return;
    }
    slurm_plan_put_setting(out, stage, value);
    fprintf(out, ADDED "%s%s", kept ? "  " SLURM_KEEPS : "", text_or_empty(kept));
    editing->failed |= fclose(out) != 0;
}

static bool stays(const struct slurm_plan *plan, const struct old_line *old, bool add_alloc)
{
    if (old->stage == FLAGS)
        return !add_alloc;

    const struct slurm_scripts *own = &plan->stages[old->stage].lines;
    for (size_t i = 0; i < own->count; i++)
        if (text_equal(own->pattern[i], old->value))
            return true;
    return *old->value && text_equal(plan->hooks[old->stage].path, old->value);
}

static int list_edits(struct editing *editing, bool add_alloc, struct error *err)
{
    const struct slurm_plan *plan = editing->plan;
    struct edit *edit;

    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        const struct stage_plan *own = &plan->stages[stage];
        const struct script *hook = &plan->hooks[stage];

        for (size_t i = 0; i < own->lines.count; i++)
            add_script(editing, stage, own->lines.pattern[i], NULL);
        if (*hook->path)
            add_script(editing, stage, hook->path, hook->text ? own->kept : NULL);
    }
    if (add_alloc && (edit = add_edit(editing, NULL)))
        snprintf(edit->added, sizeof(edit->added), "PrologFlags=%s%sAlloc" ADDED, plan->site.flags,
                 *plan->site.flags ? "," : "");
    ARRAY_FOREACH(old, &editing->old) {
        if (stays(plan, old, add_alloc))
            continue;
        if (!old->alone)
            return refuse_line(old->file, old->number, err);
        add_edit(editing, old);
    }
    return editing->failed ? error_memory(err) : 0;
}

/* Adds what goes before that line, and returns whether the line becomes a comment. */
static bool put_edits(FILE *out, const struct editing *editing, const char *file, int number,
                      struct changes *changes)
{
    bool replaced = false;

    ARRAY_FOREACH(edit, &editing->edits) {
        if (edit->line != number || !text_equal(edit->file, file))
            continue;
        replaced |= !*edit->added;
        if (!*edit->added)
            continue;
        fprintf(out, "%s\n", edit->added);
        changes_tell(changes, "%s: add %.*s", file, (int)(strstr(edit->added, ADDED) - edit->added),
                     edit->added);
    }
    return replaced;
}

static int put_file(FILE *out, const struct editing *editing, const char *file, char *text,
                    struct changes *changes, struct error *err)
{
    int number = 0;

    for (char *line; (line = strsep(&text, "\n")) && (text || *line);) {
        bool replaced = put_edits(out, editing, file, ++number, changes);

        fprintf(out, "%s%s\n", replaced ? REPLACED : "", line);
        line = text_trim(line);

        bool goes_on = *line && line[strlen(line) - 1] == '\\';
        if (replaced && goes_on)
            return refuse_line(file, number, err);
        if (replaced)
            changes_tell(changes, "%s: turn line %d into a comment: %s", file, number, line);
        if (goes_on && (!text || !*text))
            fputc('\n', out);
    }
    put_edits(out, editing, file, AT_END, changes);
    return 0;
}

static int edit_file(const struct editing *editing, const char *file, struct changes *changes,
                     struct error *err)
{
    char *text = file_load(file, SLURM_CONF_MAX_BYTES, NULL, err), *edited = NULL;
    size_t size;

    if (!text)
        return -1;

    FILE *out = open_memstream(&edited, &size);
    int result = out ? put_file(out, editing, file, text, changes, err) : error_memory(err);
    if (out && fclose(out) != 0)
        result = error_memory(err);
    if (result == 0 && !changes->dry_run)
        result = file_replace(file, edited, FILE_AS_IT_IS, err);
    free(edited);
    free(text);
    return result;
}

static int edit_files(const struct editing *editing, struct changes *changes, struct error *err)
{
    ARRAY_FOREACH(edit, &editing->edits) {
        const struct edit *first = editing->edits.at;

        while (!text_equal(first->file, edit->file))
            first++;
        if (first == edit && edit_file(editing, edit->file, changes, err) < 0)
            return -1;
    }
    return 0;
}

/* A slurmd with no file of its own keeps a copy of the controller's. */
static bool is_cached(const char *path)
{
    char real[PATH_MAX];

    return realpath(path, real) &&
           (strstr(real, "/conf-cache/") || text_after(real, "/run/slurm/conf/"));
}

static bool is_local(const char *path)
{
    static const uint32_t kinds[] = {
        EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, RAMFS_MAGIC, 0x58465342, /* XFS */
        0x2fc12fc1,                                                                /* ZFS */
        0x794c7630,                                                                /* overlayfs */
    };
    struct statfs system;

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (statfs(path, &system) == 0 && (uint32_t)system.f_type == kinds[i])
            return !is_cached(path);
    return false;
}

static bool only_this_machine_reads(const struct editing *editing)
{
    ARRAY_FOREACH(edit, &editing->edits)
        if (!is_local(edit->file))
            return false;
    return !editing->is_controller;
}

static int ask_controller(const struct config *config, const struct slurm_plan *plan,
                          struct live *live, struct error *err)
{
    char *text = slurm_tools_output(config, (const char *[]){"scontrol", "show", "config", NULL},
                                    NULL, err),
         *rest = text;
    bool has[STAGE_COUNT] = {!*plan->hooks[STAGE_PROLOG].path, !*plan->hooks[STAGE_EPILOG].path};

    *live = (struct live){0};
    for (const char *key, *value; slurm_tools_next_setting(&rest, &key, &value);) {
        live->flags |= text_equal(key, key_of(FLAGS)) && slurm_scripts_run_at_allocation(value);
        for (int stage = 0; stage < STAGE_COUNT; stage++)
            has[stage] |=
                text_equal(key, key_of(stage)) && text_equal(value, plan->hooks[stage].path);
    }
    live->hooks = text && has[STAGE_PROLOG] && has[STAGE_EPILOG];

    int result = text ? 0 : -1;
    free(text);
    return result;
}

static int reconfigure(const struct config *config, const struct slurm_plan *plan,
                       struct changes *changes, struct error *err)
{
    struct live live;

    changes_tell(changes, "run: scontrol reconfigure");
    if (changes->dry_run)
        return 0;

    char *said =
        slurm_tools_output(config, (const char *[]){"scontrol", "reconfigure", NULL}, NULL, err);
    int result = said ? ask_controller(config, plan, &live, err) : -1;
    free(said);
    if (result == 0 && !(live.hooks && live.flags))
        return error_set(err,
                         "slurmctld does not have the new settings; copy %s to its machine, and "
                         "run this again",
                         plan->site.conf);
    return result;
}

static int apply_on_head(const struct config *config, struct editing *editing,
                         struct changes *changes, struct error *err)
{
    const struct slurm_plan *plan = editing->plan;
    struct live live;

    if (ask_controller(config, plan, &live, err) < 0 ||
        list_edits(editing, !slurm_scripts_run_at_allocation(plan->site.flags), err) < 0)
        return -1;
    if (editing->edits.count && is_cached(plan->site.conf))
        return error_set(err,
                         "%s is only a copy; on the controller, add what `gputally setup slurm` "
                         "prints, and then run this again",
                         plan->site.conf);
    if (edit_files(editing, changes, err) < 0)
        return -1;
    if (!editing->edits.count && live.hooks && live.flags)
        return 0;
    if (reconfigure(config, plan, changes, err) < 0)
        return -1;
    if (!live.flags)
        changes_remark(changes,
                       "If nodes have their own copy of slurm.conf, Slurm now logs that "
                       "the copies differ. To end that, run `gputally setup node` there again.");
    return 0;
}

/* A slurmd that has Alloc waits in vain for a controller that lacks it. The other way round works.
 */
static int apply_on_node(const struct config *config, struct editing *editing,
                         struct changes *changes, struct error *err)
{
    const struct slurm_plan *plan = editing->plan;
    struct live live;

    ask_controller(config, plan, &live, NULL);
    if (list_edits(editing, live.flags && !slurm_scripts_run_at_allocation(plan->site.flags), err) <
        0)
        return -1;
    if (!editing->edits.count)
        return 0;
    if (!only_this_machine_reads(editing)) {
        changes_remark(changes,
                       "%s is left for `gputally setup hub`, since other machines may read it.",
                       plan->site.conf);
        return 0;
    }
    if (edit_files(editing, changes, err) < 0)
        return -1;
    /* Otherwise `setup hub` is still to come, and makes every slurmd read its file. */
    if (live.hooks && changes->services && changes_unit_is("is-active", "slurmd"))
        return changes_systemctl(changes, "reload", "slurmd", err);
    return 0;
}

static int write_wrappers(const struct slurm_plan *plan, struct changes *changes, struct error *err)
{
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        const char *kept = plan->stages[stage].kept;

        if (!script_is_in_place(&plan->hooks[stage]))
            changes_tell(changes, "%s: write a script that runs gputally%s%s",
                         plan->hooks[stage].path, *kept ? " and your " : "", kept);
    }
    return changes->dry_run
               ? 0
               : scripts_write(plan->hooks, STAGE_COUNT, plan->folder, SLURM_HEADING, err);
}

int slurm_apply(const struct setup_request *request, struct changes *changes, struct error *err)
{
    struct slurm_plan *plan = slurm_plan_make(request, err);
    struct editing editing = {.plan = plan};
    int result = -1;

    if (plan && !*plan->site.conf)
        result = changes->on_head ? error_set(err, "slurm.conf is not found; set SLURM_CONF") : 0;
    else if (plan && slurm_conf_read(plan->site.conf, see_line, &editing, err) == 0 &&
             write_wrappers(plan, changes, err) == 0)
        result = (changes->on_head ? apply_on_head : apply_on_node)(request->config, &editing,
                                                                    changes, err);
    array_free(&editing.old);
    array_free(&editing.edits);
    slurm_plan_free(plan);
    return result;
}
