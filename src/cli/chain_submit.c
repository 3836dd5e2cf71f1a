/* A chain as jobs that depend on each other: all of them are submitted, or none is left. */
#include <signal.h>
#include <stdarg.h>

#include "cli/chain.h"
#include "util/command.h"
#include "util/log.h"
#include "util/text.h"

#define COMMAND_TIMEOUT (2 * MINUTE)

void chain_add(struct submission *job, const char *format, ...)
{
    char **slot = array_push(&job->words);
    va_list args;

    va_start(args, format);
    if (slot && vasprintf(slot, format, args) < 0)
        *slot = NULL;
    va_end(args);
    job->short_of_memory |= !slot || !*slot;
}

/* It may follow a site's own lines. */
static bool find_id(const struct chain_submitter *submitter, char *output, char id[CHAIN_ID_SIZE])
{
    bool found = false;

    for (const char *line; (line = strsep(&output, "\n"));) {
        const char *digits = text_after(line, submitter->id_after);
        size_t length = digits ? strspn(digits, "0123456789") : 0;

        if (length > 0 && length < 20 &&
            strchr(submitter->id_ends, digits[length] ? digits[length] : '\n')) {
            text_copy(id, length + 1, digits);
            found = true;
        }
    }
    return found;
}

static int hand_in(struct submission *self, const char *const argv[], struct error *err)
{
    struct command_result result;

    if (command_run(argv, NULL, COMMAND_TIMEOUT, 1 << 20, &result, err) < 0)
        return error_set(err, "%s, and may have submitted it", err->text);

    bool found = result.status == 0 && find_id(self->submitter, result.out, self->ids[self->count]);
    free(result.out);
    for (char *end = result.errors; (end = strchr(end, '\n'));)
        *end = ' ';
    if (result.status != 0)
        return error_set(err, "%s failed with status %d: %s", argv[0], result.status,
                         result.errors);
    if (*result.errors)
        log_info("%s", result.errors);
    return found ? 0
                 : error_set(err, "%s printed no job id, but may have submitted a job", argv[0]);
}

/* Submits the command that has been made, and empties it. */
static int submit(struct submission *self, const char *name, struct error *err)
{
    int result = 0;

    if (self->short_of_memory || !array_push(&self->words)) {
        result = error_memory(err);
    } else if (self->dry_run) {
        script_put_command(stdout, (const char *const *)self->words.at);
        snprintf(self->ids[self->count], CHAIN_ID_SIZE, "<%s>", name);
    } else {
        result = hand_in(self, (const char *const *)self->words.at, err);
    }
    ARRAY_FOREACH(word, &self->words)
        free(*word);
    array_free(&self->words);
    self->count += result == 0;
    return result < 0 ? error_set(err, "cannot submit %s: %s", name, err->text) : 0;
}

static bool is_interrupted(void)
{
    sigset_t pending;

    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

static int submit_all(struct submission *self, struct error *err)
{
    size_t steps = 0;

    for (size_t i = 0; i < self->chain->count; i++) {
        const struct chain_stage *stage = &self->chain->stages[i];

        chain_add(self, "%s", self->submitter->submit);
        self->submitter->make_job(self, stage);
        if (submit(self, stage->name, err) < 0)
            return -1;
        if (is_interrupted())
            return error_set(err, "interrupted");
        steps += !stage->always;
    }
    if (!self->submitter->make_cleanup || steps < 2)
        return 0;
    chain_add(self, "%s", self->submitter->submit);
    self->submitter->make_cleanup(self, steps);
    return submit(self, "chain-end", err);
}

/* Latest first, so that the end of one does not start the next. */
static void withdraw(const struct submission *self)
{
    const char *argv[CHAIN_MOST_STAGES + 3] = {self->submitter->cancel};
    struct command_result result;
    char ids[CHAIN_LIST_SIZE] = "";
    struct error err;

    for (size_t i = 0; i < self->count; i++) {
        argv[i + 1] = self->ids[self->count - 1 - i];
        text_append(ids, sizeof(ids), " %s", argv[i + 1]);
    }
    if (command_run(argv, NULL, COMMAND_TIMEOUT, 1 << 20, &result, &err) < 0 || result.status != 0)
        log_error("some jobs may be left after `%s%s`: %s", argv[0], ids,
                  result.out ? result.errors : err.text);
    else
        log_info("withdrew the jobs already submitted:%s", ids);
    free(result.out);
}

int chain_submit(const struct config *config, size_t row, const struct chain *chain, bool dry_run)
{
    struct submission self = {chain, row, cli_schedulers[row]->chain, .dry_run = dry_run};
    sigset_t stopping, mask;
    struct error err;

    if (self.submitter->prepare)
        self.submitter->prepare(config);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGHUP);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    sigprocmask(SIG_BLOCK, &stopping, &mask);

    int status = submit_all(&self, &err) < 0 ? cli_fail("%s", err.text) : EXIT_OK;
    if (status != EXIT_OK && self.count > 0 && !dry_run)
        withdraw(&self);
    for (size_t i = 0; status == EXIT_OK && !dry_run && i < chain->count; i++)
        printf("%s %s\n", self.ids[i], chain->stages[i].name);
    fflush(stdout);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return status;
}
