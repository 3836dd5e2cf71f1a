/* The loop's commits go to the kernel's cache, and never wait for the disk. A child does that, for
 * one task at a time. While its task is a checkpoint, what is booked stays in memory. */
#include "node/books.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "policy/journal.h"
#include "util/command.h"
#include "util/text.h"
#include "util/units.h"

#define SLOW_DISK (2 * SECOND)

enum disk_task {
    DISK_IDLE,
    DISK_SYNC,
    DISK_CHECKPOINT,
    DISK_SCRUB,
};

struct outcome {
    int result;
    struct error err;
};

enum stage {
    FOR_COMMIT,
    FOR_COMMIT_AND_SYNC,
    FOR_SYNC,
    FOR_TASK, /* the one under way */
    OUT_OF_PATIENCE,
};

struct waiting {
    struct books_wait wait;
    enum stage stage;
};

struct books {
    pid_t child; /* 0 for a ledger in memory */
    int line;
    struct event *answered;
    enum disk_task task, next;
    usec_t began;
    bool slow, owes_scrub;
    ARRAY(struct waiting) waiting;
};

const char books_slow[] = "the daemon is waiting for its disk";

static void serve_disk(const char *path)
{
    enum disk_task task;
    sigset_t all;

    prctl(PR_SET_NAME, "gputally-disk");
    /* What `pkill -f gputallyd` sends is meant for the daemon. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    while (recv(STDIN_FILENO, &task, sizeof(task), 0) == sizeof(task)) {
        struct outcome outcome = {0};

        outcome.result = task == DISK_SYNC
                             ? store_sync(path, &outcome.err)
                             : store_checkpoint(path, task == DISK_SCRUB, &outcome.err);
        send(STDIN_FILENO, &outcome, sizeof(outcome), MSG_NOSIGNAL);
    }
    _exit(0);
}

/* What a callback adds waits for the next time. */
static void release(struct node *node, enum stage stage, const char *problem)
{
    struct books *books = node->books;

    for (size_t i = 0, count = books->waiting.count; i < count && i < books->waiting.count;) {
        struct waiting waiting = books->waiting.at[i];

        if (waiting.stage != stage) {
            i++;
            continue;
        }
        array_remove(&books->waiting, i, 1);
        count--;
        waiting.wait.done(node, &waiting.wait, problem);
    }
}

static bool promote(struct books *books, enum stage from, enum stage to)
{
    bool any = false;

    ARRAY_FOREACH(waiting, &books->waiting) {
        any |= waiting->stage == from;
        waiting->stage = waiting->stage == from ? to : waiting->stage;
    }
    return any;
}

static void start_task(struct node *node)
{
    struct books *books = node->books;

    if (books->task || (!promote(books, FOR_SYNC, FOR_TASK) && !books->next))
        return;
    if (!books->child) {
        release(node, FOR_TASK, NULL);
        return;
    }
    books->task = books->next ? books->next : DISK_SYNC;
    books->next = DISK_IDLE;
    books->began = clock_boot();
    /* If this fails the child has gone, and its line will say so. */
    send(books->line, &books->task, sizeof(books->task), MSG_NOSIGNAL | MSG_DONTWAIT);
    timer_set(books->answered, SLOW_DISK / 4);
}

bool books_are_writable(const struct node *node)
{
    return node->books->task <= DISK_SYNC;
}

static int save(struct node *node, enum store_depth depth, struct error *err)
{
    struct engine *engine = node_engine(node);
    struct error why;

    engine->clock.book = engine->now;
    engine->clock.wall = engine->now + engine->ledger->skew;
    if (store_save(node->store, engine->ledger, &engine->clock, depth, &why) == 0) {
        if (engine->store_problem.text[0])
            log_info("the ledger is being written again");
        engine->store_problem.text[0] = '\0';
        return 0;
    }
    if (!engine->store_problem.text[0])
        log_error("%s; new data is kept in memory until then", why.text);
    engine->store_problem = why;
    return error_set(err, "%s", why.text);
}

int books_commit(struct node *node, enum store_depth depth, struct error *err)
{
    if (!books_are_writable(node))
        return error_set(err, "%s", books_slow);
    if (save(node, depth, err) < 0)
        return -1;
    if (node->books->owes_scrub)
        node->books->next = DISK_SCRUB;
    else if (node->books->child && store_log_is_long(node->store))
        node->books->next = DISK_CHECKPOINT;
    /* Not at once, since the caller may have more to write. */
    if (node->books->next)
        event_active(node->books->answered, 0, 0);
    return 0;
}

void books_scrub(struct node *node)
{
    node->books->owes_scrub = node->books->child > 0;
    node->books->next = node->books->owes_scrub ? DISK_SCRUB : DISK_IDLE;
    event_active(node->books->answered, 0, 0);
}

bool books_are_scrubbed(const struct node *node)
{
    return !node->books->owes_scrub;
}

static void serve_waiting(struct node *node)
{
    struct books *books = node->books;
    bool uncommitted = promote(books, FOR_COMMIT, FOR_COMMIT) ||
                       promote(books, FOR_COMMIT_AND_SYNC, FOR_COMMIT_AND_SYNC);
    struct error err;
    bool failed = uncommitted && books_commit(node, STORE_BOOKINGS, &err) < 0;

    if (!failed)
        promote(books, FOR_COMMIT_AND_SYNC, FOR_SYNC);
    else if (books_are_writable(node))
        release(node, FOR_COMMIT_AND_SYNC, err.text);
    if (!failed || books_are_writable(node) || books->slow)
        release(node, FOR_COMMIT, failed ? err.text : NULL);
    ARRAY_FOREACH(waiting, &books->waiting)
        if (waiting->wait.patience && node_now(node) - waiting->wait.since > waiting->wait.patience)
            waiting->stage = OUT_OF_PATIENCE;
    release(node, OUT_OF_PATIENCE, books_slow);
    start_task(node);
}

static void wait_for(struct node *node, struct books_wait wait, enum stage stage)
{
    struct waiting *waiting = array_push(&node->books->waiting);

    wait.since = node_now(node);
    if (!waiting) {
        wait.done(node, &wait, "out of memory");
        return;
    }
    *waiting = (struct waiting){wait, stage};
    event_active(node->books->answered, 0, 0);
}

void books_when_stored(struct node *node, struct books_wait wait)
{
    const struct ledger *ledger = node->engine->ledger;
    bool behind = ledger->postings.count > 0 || ledger->urgent;

    ARRAY_FOREACH(job, &ledger->live)
        behind |= (*job)->dirty;
    wait.since = node_now(node);
    if (behind)
        wait_for(node, wait, FOR_COMMIT);
    else
        wait.done(node, &wait, NULL);
}

void books_when_durable(struct node *node, struct books_wait wait)
{
    wait_for(node, wait, FOR_COMMIT_AND_SYNC);
}

void books_when_synced(struct node *node, struct books_wait wait)
{
    wait_for(node, wait, FOR_SYNC);
}

static void end_task(struct node *node, const struct outcome *outcome)
{
    const struct error *err = &outcome->err;
    struct books *books = node->books;
    bool held_commits = !books_are_writable(node);

    if (books->slow)
        log_info("the disk has answered after %s",
                 duration_format(clock_boot() - books->began).text);
    /* The kernel may have dropped what it could not write. A checkpoint writes it all again. */
    if (err->text[0] && books->task == DISK_SYNC && !books->next)
        books->next = DISK_CHECKPOINT;
    if (err->text[0])
        log_error("%s", err->text);
    books->owes_scrub &= books->task != DISK_SCRUB || outcome->result != 0;
    books->task = DISK_IDLE;
    books->slow = false;
    event_remove_timer(books->answered);
    if (held_commits && !err->text[0] && node->engine->books_open)
        save(node, STORE_BOOKINGS, NULL);
    release(node, FOR_TASK, err->text[0] ? err->text : NULL);
}

static void on_disk(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;
    struct books *books = node->books;
    struct outcome outcome;
    ssize_t got = what & EV_READ ? recv(fd, &outcome, sizeof(outcome), MSG_DONTWAIT) : -1;

    if (got == sizeof(outcome)) {
        end_task(node, &outcome);
    } else if (what & EV_READ) {
        node_fail(node, "the process that waits for the disk has died");
        return;
    } else if (books->task && !books->slow && clock_boot() - books->began >= SLOW_DISK) {
        books->slow = true;
        log_warning(
            "the disk that holds the ledger is slow to sync. Measuring goes on, but leases, "
            "hooks and the hub wait for it");
    }
    serve_waiting(node);
}

int books_open(struct node *node, struct error *err)
{
    const char *path = node->options.ledger_path;
    struct books *books = node->books = calloc(1, sizeof(*books));

    if (!books)
        return error_memory(err);
    books->line = -1;
    /* Before the store is opened: SQLite's locks cannot be taken through a fork. */
    if (!text_equal(path, STORE_IN_MEMORY)) {
        books->child = command_fork_connected(
            SOCK_SEQPACKET, (int[]){COMMAND_SOCKET, -1, STDERR_FILENO}, &books->line);
        if (books->child < 0)
            return error_errno(err, "cannot start the process that waits for the disk");
        if (books->child == 0)
            serve_disk(path);
    }
    books->answered =
        event_new(node->base, books->line, books->child ? EV_READ | EV_PERSIST : 0, on_disk, node);
    if (!books->answered || event_add(books->answered, NULL) < 0)
        return error_memory(err);
    if (!(node->store = store_open(path, err)))
        return -1;
    return store_stop_syncing(node->store, err);
}

int books_load(struct node *node, struct error *err)
{
    struct store_clock clock;
    struct ledger *ledger = store_load(node->store, &node->config.verdict, &clock, err);
    usec_t clocks[HOST_CLOCKS];

    if (!ledger)
        return -1;
    /* What they changed goes with the ledger that is replaced, so no later commit is theirs. */
    release(node, FOR_COMMIT_AND_SYNC, "memory ran out");
    release(node, FOR_COMMIT, "memory ran out");
    clock_read_all(clocks);
    return engine_load(node->engine, ledger, &clock, clock_boot_id(), clocks) < 0
               ? error_memory(err)
               : 0;
}

int books_begin_anew(struct node *node, char aside[PATH_MAX], struct error *err)
{
    /* The ledger goes last, so that a crash leaves nothing of the rest beside a new one. */
    static const char *const files[] = {JOURNAL_FILE "-journal", JOURNAL_FILE,
                                        STORE_FILE "-shm",       STORE_FILE "-wal",
                                        STORE_FILE STORE_TAIL,   STORE_FILE};
    const char *folder = node->config.node.state_dir;

    snprintf(aside, PATH_MAX, "%s/cloned-XXXXXX", folder);
    if (!mkdtemp(aside))
        return error_errno(err, "cannot make a folder in %s", folder);
    store_resume_syncing(node->store, NULL);
    store_close(node->store);
    node->store = NULL;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char from[PATH_MAX], to[PATH_MAX + 32];

        snprintf(from, sizeof(from), "%s/%s", folder, files[i]);
        snprintf(to, sizeof(to), "%s/%s", aside, files[i]);
        if (rename(from, to) < 0 && errno != ENOENT)
            return error_errno(err, "cannot move %s", from);
    }
    if (!(node->engine->host.store = node->store = store_open(node->options.ledger_path, err)) ||
        store_stop_syncing(node->store, err) < 0)
        return -1;
    return books_load(node, err);
}

int books_finish(struct node *node, struct error *err)
{
    struct books *books = node->books;
    struct error why = {""};

    if (books->task)
        recv(books->line, &(struct outcome){0}, sizeof(struct outcome), 0);
    books->task = DISK_IDLE;

    /* Until the books are open, what is stored must still look as the last daemon left it. */
    bool failed = node->engine->books_open &&
                  (save(node, STORE_BOOKINGS, &why) < 0 ||
                   (books->child && store_sync(node->options.ledger_path, &why) < 0));
    for (int stage = FOR_TASK; stage >= FOR_COMMIT; stage--)
        release(node, stage, failed ? why.text : NULL);
    return failed ? error_set(err, "stopping with data that is not saved: %s", why.text) : 0;
}

void books_close(struct node *node)
{
    struct books *books = node->books;

    if (!books)
        return;
    while (books->waiting.count > 0)
        release(node, books->waiting.at[0].stage, "the daemon is stopping");
    if (books->answered)
        event_free(books->answered);
    if (books->child > 0) {
        close(books->line);
        kill(books->child, SIGKILL);
    }
    if (node->store)
        store_resume_syncing(node->store, NULL);
    store_close(node->store);
    array_free(&books->waiting);
    free(books);
}
