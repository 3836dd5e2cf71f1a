/* gputally backup: the ledger and policy's journal, in one tar file.
 *
 * The daemon's account can write those, so a child that has become that account reads them, into
 * files with no name. Root only wraps their bytes, and so chooses every name that a restore makes.
 */
#include <libgen.h>
#include <pwd.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/state_dir.h"
#include "policy/journal.h"
#include "policy/warned.h"
#include "store/backup.h"
#include "store/schema.h"
#include "util/account.h"
#include "util/command.h"
#include "util/file.h"
#include "util/tar.h"
#include "util/text.h"
#include "util/units.h"

#define IN_BOOKS  CONFIG_HUB_BOOKS "/"
#define DUMP_FILE "hub.dump"

/* The child's descriptors. */
enum {
    JOURNAL_COPY,
    LEDGER_COPY,
};

struct backup {
    const char *file;
    bool only_journal;
    bool hub;
    const char *database; /* a hub's PostgreSQL, or NULL */
    char state_dir[PATH_MAX], folder[PATH_MAX + 8], ledger[PATH_MAX + 32], journal[PATH_MAX + 32];
    struct account owner;
};

/* Where it cannot be seen, it may be. */
static bool may_exist(const char *folder, const char *name)
{
    char path[PATH_MAX + 16];

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    return access(path, F_OK) == 0 || errno == EACCES;
}

static int find_state_dir(const struct cli *cli, char folder[PATH_MAX], struct error *err)
{
    const struct config *config = &cli->config;
    const char *socket = cli->server.path;
    char other[PATH_MAX];

    if (cli->server_named && !socket)
        return error_set(err, "a hub cannot be backed up through its URL: run this on its own "
                              "machine. To back up this node, give --local");
    if (cli->server_named)
        return state_dir_of_hub(config, socket, folder) || state_dir_of_node(config, socket, folder)
                   ? 0
                   : error_set(err, "no daemon or hub has used %s; give --state-dir", socket);
    state_dir_of_node(config, cli->socket, folder);
    state_dir_of_hub(config, config->hub.socket, other);

    bool node = may_exist(folder, STORE_FILE), hub = may_exist(other, CONFIG_HUB_BOOKS);
    if (node == hub)
        return error_set(err, "there are books in %s %.200s %s %.200s; give --state-dir",
                         node ? "both" : "neither", folder, node ? "and" : "nor", other);
    if (hub)
        memcpy(folder, other, PATH_MAX);
    return 0;
}

static void name_files(struct backup *it, const struct config *config)
{
    it->hub = !may_exist(it->state_dir, STORE_FILE) && may_exist(it->state_dir, CONFIG_HUB_BOOKS);
    it->database = it->hub && *config->hub.database ? config->hub.database : NULL;
    snprintf(it->folder, sizeof(it->folder), "%s%s", it->state_dir,
             it->hub ? "/" CONFIG_HUB_BOOKS : "");
    snprintf(it->ledger, sizeof(it->ledger), "%s/%s", it->folder,
             it->hub ? STORE_HUB_FILE : STORE_FILE);
    snprintf(it->journal, sizeof(it->journal), "%s/" JOURNAL_FILE, it->folder);
}

/* The folder's owner. That is root only if none of the books is another's. */
static int find_owner(struct backup *it, struct error *err)
{
    const char *files[] = {it->ledger, it->journal};
    struct stat st, file;

    if (stat(it->folder, &st) < 0)
        return error_errno(err, "cannot use the state directory %.400s", it->folder);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (st.st_uid == 0 && stat(files[i], &file) == 0)
            st = file;
    if (geteuid() != 0 && geteuid() != st.st_uid)
        return error_set(err, "only root and the owner of %.400s may back it up", it->folder);
    it->owner = (struct account){st.st_uid, st.st_gid, st.st_uid, "the owner of the books", ""};

    /* PostgreSQL's password is in its home. */
    const struct passwd *entry = it->database ? getpwuid(st.st_uid) : NULL;
    if (entry) {
        TEXT_COPY(it->owner.name, entry->pw_name);
        TEXT_COPY(it->owner.home, entry->pw_dir);
    }
    return 0;
}

static int check_destination(const struct backup *it, struct error *err)
{
    char folder[PATH_MAX];
    struct stat st;

    if (lstat(it->file, &st) == 0)
        return error_set(err, "%s exists, and a backup never replaces a file", it->file);
    TEXT_COPY(folder, it->file);
    if (it->owner.uid != geteuid() && stat(dirname(folder), &st) == 0 && st.st_uid == it->owner.uid)
        return error_set(err,
                         "the daemon's account owns the folder of %s, and could change what root "
                         "later restores; choose another",
                         it->file);
    return 0;
}

/* Its own complaints go to stderr. */
static int run_tool(const char *const argv[], int input, int output, struct error *err)
{
    pid_t pid = command_start(argv, NULL, (int[]){input, output, STDERR_FILENO}, err);
    int status;

    if (pid < 0)
        return -1;
    if (waitpid(pid, &status, 0) == pid && status == 0)
        return 0;
    return error_set(err,
                     "%s has failed. If the database is backed up in another way, give "
                     "--journal-only",
                     argv[0]);
}

static int dump_database(const char *url, struct error *err)
{
    const char *dump[] = {"pg_dump", "--format=custom", "--no-password", "--dbname", url, NULL};
    const char *check[] = {"pg_restore", "--file=/dev/null", NULL};

    if (run_tool(dump, -1, LEDGER_COPY, err) < 0)
        return -1;
    lseek(LEDGER_COPY, 0, SEEK_SET);
    return run_tool(check, LEDGER_COPY, -1, err);
}

/* Both moments are fixed before either file is copied. The journal goes first, since its writers
 * wait for a reader and the ledger's do not. */
static int copy_as_owner(const struct backup *it, struct error *err)
{
    struct store *ledger = NULL, *journal = NULL;

    if (account_become(&it->owner, NULL, err) < 0)
        return -1;
    if (chdir("/") < 0)
        return error_errno(err, "cannot enter /");
    if (!it->only_journal && !it->database &&
        !(ledger = backup_open(it->ledger, it->hub ? &hub_schema : &node_schema, err)))
        return -1;
    if (ledger)
        schema_read_id(ledger);
    if (ledger && ledger->failed)
        return db_finish(ledger, err);
    if (journal_exists(it->folder) &&
        (!(journal = backup_open(it->journal, &journal_schema, err)) ||
         backup_write(journal, JOURNAL_COPY, err) < 0))
        return -1;
    if (ledger)
        return backup_write(ledger, LEDGER_COPY, err);
    return it->only_journal ? 0 : dump_database(it->database, err);
}

/* Returns an exit status. */
static int copy(const struct backup *it, int journal, int ledger)
{
    pid_t pid = command_fork((int[]){journal, ledger, STDERR_FILENO});
    struct error err;
    int status;

    if (pid == 0) {
        signal(SIGXFSZ, SIG_IGN);
        _exit(copy_as_owner(it, &err) < 0 ? cli_fail("%s", err.text) : EXIT_OK);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return cli_fail("cannot start a process to read the books: %s", strerror(errno));
    if (WIFSIGNALED(status))
        return cli_fail("the process that read the books was killed by signal %d",
                        WTERMSIG(status));
    return status == 0 ? EXIT_OK : EXIT_FAILED;
}

/* The empty members are there to replace files that must not outlive a restore. SQLite would apply
 * an old log to the restored file, and the hub would stop a job on a warning from before, though
 * the journal has lost its snooze. */
static int pack(const struct backup *it, int journal, int ledger)
{
    bool has_journal = lseek(journal, 0, SEEK_END) > 0;
    struct tar_member members[5];
    struct error err;
    size_t count = 0;

    if (it->database && !it->only_journal) {
        members[count++] = (struct tar_member){DUMP_FILE, ledger};
    } else if (!it->only_journal) {
        members[count++] =
            (struct tar_member){it->hub ? IN_BOOKS STORE_HUB_FILE "-wal" : STORE_FILE "-wal", -1};
        members[count++] =
            (struct tar_member){it->hub ? IN_BOOKS STORE_HUB_FILE : STORE_FILE, ledger};
    }
    if (has_journal && it->hub)
        members[count++] = (struct tar_member){WARNED_FILE, -1};
    if (has_journal) {
        members[count++] = (struct tar_member){
            it->hub ? IN_BOOKS JOURNAL_FILE "-journal" : JOURNAL_FILE "-journal", -1};
        members[count++] =
            (struct tar_member){it->hub ? IN_BOOKS JOURNAL_FILE : JOURNAL_FILE, journal};
    }
    if (count == 0)
        return cli_fail("there is no %s to save", it->journal);

    int64_t size = tar_create(it->file, members, count, &err);
    if (size < 0)
        return cli_fail("%s", err.text);
    printf("Saved %s%s%s of the %s in %s to %s (%s).\n",
           it->only_journal ? ""
           : it->database   ? "the database"
                            : "the ledger",
           has_journal && !it->only_journal ? " and " : "", has_journal ? "policy's journal" : "",
           it->hub ? "hub" : "node", it->state_dir, it->file, size_format(size).text);
    if (it->only_journal && it->database)
        puts(
            "The books are not in it. Save them with `pg_dump --format=custom` of [hub] database.");
    return EXIT_OK;
}

static int back_up(const struct backup *it)
{
    struct error err;
    int journal = tar_scratch(it->file, &err);
    int ledger = journal < 0 ? -1 : tar_scratch(it->file, &err);
    int status = ledger < 0 ? cli_fail("%s", err.text) : copy(it, journal, ledger);

    if (status == EXIT_OK)
        status = pack(it, journal, ledger);
    if (journal >= 0)
        close(journal);
    if (ledger >= 0)
        close(ledger);
    return status;
}

int verb_backup(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {
        {"state-dir", required_argument, NULL, 'd'},
        {"journal-only", no_argument, NULL, 'j'},
        {0},
    };
    const char *state_dir = NULL;
    char absolute[PATH_MAX];
    struct backup it = {0};
    struct error err;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        state_dir = option == 'd' ? optarg : state_dir;
        it.only_journal |= option == 'j';
    }
    if (optind != argc - 1 || !*argv[optind] || text_equal(argv[optind], "-"))
        return cli_usage(cli, "give the name of one new file");
    it.file = argv[optind];
    if (state_dir)
        TEXT_COPY(it.state_dir, file_absolute(state_dir, absolute));
    else if (find_state_dir(cli, it.state_dir, &err) < 0)
        return cli_fail("%s", err.text);
    name_files(&it, &cli->config);
    if (find_owner(&it, &err) < 0 || check_destination(&it, &err) < 0)
        return cli_fail("%s", err.text);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    return back_up(&it);
}
