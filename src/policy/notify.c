#include "policy/notify.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/command.h"
#include "util/file.h"
#include "util/text.h"
#include "util/units.h"
#include "util/user.h"

#define COMMAND_TIME (30 * SECOND)

static int await(pid_t pid, const char *command, int said, struct error *err)
{
    usec_t deadline = clock_boot() + COMMAND_TIME;
    char words[200] = "";
    int status = 0;
    pid_t found;

    while ((found = waitpid(pid, &status, WNOHANG)) == 0 && clock_boot() < deadline)
        usleep(5 * MSEC);
    if (found == 0) {
        kill(-pid, SIGKILL);
        usleep(20 * MSEC);
        waitpid(pid, NULL, WNOHANG);
        return error_set(err, "%s did not end within %s", command,
                         duration_format(COMMAND_TIME).text);
    }
    if (found < 0)
        return error_errno(err, "cannot wait for %s", command);
    if (command_status(status) == 0)
        return 0;
    bool spoke = pread(said, words, sizeof(words) - 1, 0) > 0;
    return error_set(err, "%s exited with %d%s%s", command, command_status(status),
                     spoke ? ": " : "", text_trim(words));
}

/* Whatever a header is made from is one clean line. */
int notify_send(const char *command, const char *to, const char *what, const char *message,
                struct error *err)
{
    char user[USER_NAME_SIZE + 16], kind[32], subject[256], line[200], clean[200];
    const char *body = message + strcspn(message, "\n");
    int in = file_anonymous(), said = file_anonymous();
    pid_t pid = -1;

    snprintf(user, sizeof(user), "GPUTALLY_USER=%s", text_printable(clean, USER_NAME_SIZE, to));
    snprintf(kind, sizeof(kind), "GPUTALLY_KIND=%s", what);
    snprintf(line, sizeof(line), "%.*s", (int)(body - message), message);
    snprintf(subject, sizeof(subject), "GPUTALLY_SUBJECT=%s",
             text_printable(clean, sizeof(clean), line));
    body += strspn(body, "\n");
    if (in < 0 || said < 0 || file_write_all(in, body, strlen(body)) < 0 ||
        (*body && body[strlen(body) - 1] != '\n' && file_write_all(in, "\n", 1) < 0) ||
        lseek(in, 0, SEEK_SET) < 0)
        error_errno(err, "cannot start %s", command);
    else
        pid =
            command_start((const char *[]){command, NULL},
                          (const char *[]){user, kind, subject, NULL}, (int[]){in, -1, said}, err);

    int result = pid < 0 ? -1 : await(pid, command, said, err);
    if (in >= 0)
        close(in);
    if (said >= 0)
        close(said);
    return result;
}
