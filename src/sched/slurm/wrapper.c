#include "sched/slurm/wrapper.h"

#include <stdlib.h>
#include <string.h>

#include "util/file.h"
#include "util/text.h"

#define HEADING SLURM_SCRIPT_HEADING
#define KEEPS   "# Keeps: "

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

char *slurm_wrapper_text(const struct setup_request *request, enum slurm_stage stage,
                         const char *kept)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    if (!out)
        return NULL;
    fputs(HEADING, out);
    if (*kept)
        fprintf(out, KEEPS "%s\n", kept);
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

bool slurm_wrapper_read(const char *path, char kept[SLURM_SCRIPT_SIZE])
{
    char start[sizeof(HEADING KEEPS) + SLURM_SCRIPT_SIZE];

    if (!script_is_ours(path, HEADING) || file_read(path, start, sizeof(start)) < 0)
        return false;
    const char *pattern = text_after(start, HEADING KEEPS);
    snprintf(kept, SLURM_SCRIPT_SIZE, "%.*s", pattern ? (int)strcspn(pattern, "\n") : 0,
             pattern ? pattern : "");
    return true;
}
