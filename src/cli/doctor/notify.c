/* Whether notify_command can be run by the account that runs it. It is not run here, since that
 * would send a message. */
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "sched/schedulers.h"
#include "util/command.h"
#include "util/file.h"
#include "util/text.h"

/* Every check has a process of its own. */
static bool become(uid_t uid)
{
    const struct passwd *user = getpwuid(uid);
    gid_t gid = user ? user->pw_gid : uid;

    return geteuid() == uid || ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) == 0 &&
                                setgid(gid) == 0 && setuid(uid) == 0);
}

/* `line` is what follows the #! of a script. */
static int check_interpreter(char *line, struct error *err)
{
    char *rest = NULL;

    errno = ENOEXEC;
    line[strcspn(line, "\n")] = '\0';
    if (strchr(line, '\r'))
        return error_set(err, "it has Windows line endings");

    const char *program = strtok_r(line, " \t", &rest), *word = strtok_r(NULL, " \t", &rest);
    if (program && text_equal(basename(program), "env") && word && *word != '-' &&
        command_exists(program))
        program = word;
    return !program || command_exists(program)
               ? 0
               : error_errno(err, "its first line names the program %s", program);
}

/* errno is EACCES if another account might be able to run it. */
static int check_program(const char *path, struct error *err)
{
    char start[256];
    struct stat st;

    if (stat(path, &st) < 0)
        return error_set(err, "%s", strerror(errno));
    errno = ENOEXEC;
    if (!S_ISREG(st.st_mode))
        return error_set(err, "it is not a file");
    if (!(st.st_mode & 0111))
        return error_set(err, "it is not executable");
    if (st.st_size == 0)
        return error_set(err, "it is empty");
    if (access(path, X_OK) < 0 || file_read(path, start, sizeof(start)) < 0)
        return error_set(err, "%s", strerror(errno));
    return text_after(start, "#!") ? check_interpreter(start + 2, err) : 0;
}

static void check(const struct doctor *doctor, const char *who, const char *path, uid_t uid,
                  enum level level)
{
    struct error err;

    if (!*path)
        return;

    bool is_same = become(uid);
    if (check_program(path, &err) == 0) {
        doctor_say(doctor, LEVEL_OK, "notify", "%s can be run", path);
    } else if (errno == EACCES && !is_same) {
        doctor_say(doctor, LEVEL_UNCHECKED, "notify_unchecked", "you may not look at %s", path);
        doctor_fix(doctor, "Run doctor as root.");
    } else {
        doctor_say(doctor, level, "bad_notify_command",
                   "%s (uid %lu) cannot run its notify_command %s: %s", who, (unsigned long)uid,
                   path, err.text);
        doctor_fix(doctor, "Correct the file, or notify_command under [policy]. That key is the "
                           "path of one program, with no arguments.");
    }
}

/* Where a hub sends the messages about jobs, a node has only those to outsiders. */
void doctor_check_notify(const struct doctor *doctor)
{
    const struct policy_settings *policy = &doctor->cli->config.policy;

    if (!doctor->hub_config ||
        !text_equal(policy->notify_command, doctor->hub_config->policy.notify_command))
        check(doctor, "gputallyd", policy->notify_command,
              (uid_t)field_integer(doctor->health, "uid"),
              scheduler_find(policy->scheduler) ? LEVEL_WARNING : LEVEL_FAULT);
}

void doctor_check_hub_notify(const struct doctor *doctor)
{
    if (doctor->hub_config)
        check(doctor, "the hub", doctor->hub_config->policy.notify_command,
              (uid_t)field_integer(doctor->hub, "started_by"), LEVEL_FAULT);
}
