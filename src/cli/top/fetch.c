/* One child at a time makes the sheet of the view that is showing. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/top/top.h"
#include "util/command.h"

#define CHUNK (256 << 10)

int top_fetch_start(struct top *top)
{
    enum top_view view = top->view == VIEW_HELP ? top->list_view : top->view;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(&top->failure, "cannot make a pipe");

    pid_t pid = command_fork((int[]){-1, ends[1], -1});
    if (pid == 0) {
        top_sheet_write(top->cli, view, &top->job);
        _exit(fflush(stdout) != 0);
    }
    if (pid < 0)
        error_errno(&top->failure, "cannot start a process");
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return -1;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    top->fetch = (struct top_fetch){.pid = pid, .fd = ends[0], .began = clock_boot()};
    return 0;
}

/* Returns whether the child had finished well. */
static bool reap(struct top_fetch *fetch)
{
    int status = -1;

    close(fetch->fd);
    while (waitpid(fetch->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    fetch->pid = 0;
    return status == 0;
}

void top_fetch_cancel(struct top_fetch *fetch)
{
    if (fetch->pid) {
        /* Its whole group: a child of its own may wait for the name service. */
        kill(-fetch->pid, SIGKILL);
        reap(fetch);
    }
    array_free(&fetch->sheet.bytes);
}

static void take_sheet(struct top *top, const struct top_head *head)
{
    top->failure = head->failure;
    if (head->wall)
        top->head = *head;
    if (head->wall && top->list_view == VIEW_FIRST)
        top->list_view = head->view;
    if (top->view == VIEW_FIRST)
        top->view = top->list_view;
    if (*head->failure.text)
        return;

    struct top_sheet *place =
        head->view == VIEW_REPORT ? &top->report : &top->lists[head->view].sheet;
    array_free(&place->bytes);
    *place = top->fetch.sheet;
    top->fetch.sheet = (struct top_sheet){{0}};
    if (head->view != VIEW_REPORT)
        top_list_arrange(top, head->view);
}

bool top_fetch_read(struct top *top)
{
    struct top_fetch *fetch = &top->fetch;
    struct top_sheet *sheet = &fetch->sheet;
    ssize_t got = -1;

    errno = ENOMEM;
    if (array_reserve(&sheet->bytes, CHUNK + 1) == 0)
        got = read(fetch->fd, sheet->bytes.at + sheet->bytes.count, CHUNK);
    if (got >= 0) {
        sheet->bytes.count += (size_t)got;
        sheet->bytes.at[sheet->bytes.count] = '\0';
    }
    if (got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR)))
        return false;
    if (got < 0)
        error_errno(&top->failure, "cannot take the answer");
    else if (reap(fetch) && top_sheet_head(sheet))
        take_sheet(top, top_sheet_head(sheet));
    else
        error_set(&top->failure, "the process that asks the server has died");
    top_fetch_cancel(fetch);
    return true;
}
