/* The shell scripts that `gputally setup` makes for a scheduler to run. */
#ifndef GPUTALLY_SCHED_SCRIPT_H
#define GPUTALLY_SCHED_SCRIPT_H

#include <limits.h>
#include <stdio.h>

#include "util/config.h"

#define SCRIPT_FOLDER "/etc/gputally" /* unless --write names another */

/* How such a script begins, for a scheduler's name as a string literal. */
#define SCRIPT_HEADING(scheduler)                                                                  \
    "#!/bin/sh\n# Made by 'gputally setup " scheduler                                              \
    " --write', which will overwrite any change.\n"

/* Paths are absolute. */
struct setup_request {
    const struct config *config;
    const char *program;
    /* What the program must be told, since it would not find it by itself; or NULL. */
    const char *config_path, *socket;
    const char *write_dir; /* where to create the scripts that are needed; NULL only shows them */
};

struct script {
    char path[PATH_MAX];
    char *text; /* NULL if this one is not needed */
};

/* One word for a POSIX shell, whatever it holds. */
void script_put_quoted(FILE *out, const char *word);

/* As a line for a shell, with nothing in it that could steer a terminal. */
void script_put_command(FILE *out, const char *const argv[]);
/* The program and the options that go before its verb. */
void script_put_program(FILE *out, const struct setup_request *request);

/* Each line, indented behind a '#'. */
void script_put_commented(FILE *out, const char *text);

/* Whether it is a plain file that begins with `heading`. */
bool script_is_ours(const char *path, const char *heading);

/* Whether scripts_write() would leave it alone. */
bool script_is_in_place(const struct script *script);
/* Makes the folder, and replaces each script that differs in one step, with mode 755. Refuses to
 * replace a file that lacks the heading. */
int scripts_write(const struct script *scripts, size_t count, const char *folder,
                  const char *heading, struct error *err);
/* Unless all are in place, shows them as comments, and says how to write them. */
void scripts_show(FILE *out, const struct script *scripts, size_t count, const char *folder);

#endif
