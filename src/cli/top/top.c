/* gputally top: the loop and the keys. */
#include "cli/top/top.h"

#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "util/text.h"
#include "util/units.h"

#define ESCAPE     27
#define CONTROL(c) ((c)&0x1f)
#define TICK       (500 * MSEC) /* for the time waited, and a signal that came just before poll() */
#define MANY_GPUS  256
#define TO_THE_END (1L << 30)

static volatile sig_atomic_t stop_signal;

static void on_signal(int number)
{
    stop_signal = number;
}

/* A hub learns nothing new between its rounds, and all its GPUs are megabytes. */
static usec_t interval(const struct top *top)
{
    bool heavy = top->head.gpus > MANY_GPUS && top->list_view <= VIEW_JOBS;

    if (top->interval)
        return top->interval;
    return !top->head.hub || *top->failure.text ? 2 * SECOND : heavy ? 15 * SECOND : 5 * SECOND;
}

static void rearrange(struct top *top)
{
    if (top->list_view >= LIST_VIEWS)
        return;
    top->lists[top->list_view].chosen = top->lists[top->list_view].identity = 0;
    top_list_arrange(top, top->list_view);
}

/* What was last known of the view shows at once, and is brought up to date. */
static void show(struct top *top, enum top_view view)
{
    top->view = view;
    top->page_first = 0;
    if (view < LIST_VIEWS)
        top_list_arrange(top, top->list_view = view);
    top_fetch_cancel(&top->fetch);
    top->ask_at = 0;
}

static void open_row(struct top *top)
{
    const struct top_list *list = &top->lists[top->view];

    if (list->shown.count == 0)
        return;

    struct top_link link = list->shown.at[list->chosen]->link;
    if (*link.id) {
        top->job = link;
        array_free(&top->report.bytes);
        show(top, VIEW_REPORT);
    } else if (top->view > VIEW_JOBS && (*link.user || *link.node)) {
        top->only = link;
        top->opened_from = top->view;
        top->filter[0] = '\0';
        show(top, *link.user ? VIEW_JOBS : VIEW_GPUS);
        rearrange(top);
    }
}

static void go_back(struct top *top)
{
    if (top->view >= LIST_VIEWS) {
        show(top, top->list_view);
    } else if (*top->filter || top->only_idle) {
        top->filter[0] = '\0';
        top->only_idle = false;
        top_list_arrange(top, top->view);
    } else if (*top->only.user || *top->only.node) {
        top->only = (struct top_link){0};
        show(top, top->opened_from);
    }
}

static void switch_to(struct top *top, int view)
{
    top->only = (struct top_link){0};
    show(top, (enum top_view)((view + LIST_VIEWS) % LIST_VIEWS));
}

static void sort_by_next(struct top *top, int step)
{
    struct top_list *list = &top->lists[top->view];
    const struct top_column *columns = top_layouts[top->view].columns;

    do
        list->sort = (list->sort + step + TOP_COLUMNS) % TOP_COLUMNS;
    while (!top_column_applies(top, &columns[list->sort]) || columns[list->sort].bar);
    list->reversed = false;
    rearrange(top);
}

static void type(struct top *top, int key)
{
    size_t length = strlen(top->filter);

    if (key == '\r' || key == '\n' || key == KEY_ENTER || key == ESCAPE)
        top->typing = false;
    if (key == ESCAPE || key == CONTROL('u')) {
        length = 0;
    } else if (key == KEY_BACKSPACE || key == '\b' || key == 0x7f) {
        while (length > 0 && (top->filter[--length] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key <= 0xff && length < sizeof(top->filter) - 1) {
        top->filter[length++] = (char)key;
    } else {
        return;
    }
    top->filter[length] = '\0';
    rearrange(top);
}

/* The rows that a key moves by, or 0. */
static long distance(const struct top *top, int key)
{
    switch (key) {
    case KEY_UP:
    case KEY_DOWN:
        return key == KEY_UP ? -1 : 1;
    case KEY_PPAGE:
    case KEY_NPAGE:
        return key == KEY_PPAGE ? -top_page_height(top) : top_page_height(top);
    case KEY_HOME:
    case KEY_END:
        return key == KEY_HOME ? -TO_THE_END : TO_THE_END;
    default:
        return top->typing ? 0 : key == 'k' ? -1 : key == 'j';
    }
}

static void press_in_list(struct top *top, int key)
{
    if (key == '\r' || key == '\n' || key == KEY_ENTER) {
        open_row(top);
    } else if (key == '\t' || key == KEY_RIGHT || key == KEY_BTAB || key == KEY_LEFT) {
        switch_to(top, (int)top->view + (key == '\t' || key == KEY_RIGHT ? 1 : -1));
    } else if (key == 's' || key == '>' || key == '<') {
        sort_by_next(top, key == '<' ? -1 : 1);
    } else if (key == 'r' || key == 'i') {
        *(key == 'r' ? &top->lists[top->view].reversed : &top->only_idle) ^= true;
        rearrange(top);
    } else if (key == '/') {
        top->typing = true;
    }
}

/* Returns false to quit. */
static bool press(struct top *top, int key)
{
    long rows = distance(top, key);

    if (rows && top->view < LIST_VIEWS)
        top_list_move(&top->lists[top->view], rows);
    else if (rows)
        top->page_first = (size_t)max64((int64_t)top->page_first + rows, 0);
    else if (top->typing)
        type(top, key);
    else if (key == 'q' || key == 'Q')
        return false;
    else if (key == ESCAPE || key == KEY_BACKSPACE || key == 0x7f ||
             (top->view == VIEW_HELP && key == '?'))
        go_back(top);
    else if (key == '?' || key == 'h' || key == KEY_F(1))
        show(top, VIEW_HELP);
    else if (key >= '1' && key < '1' + LIST_VIEWS)
        switch_to(top, key - '1');
    else if (key == ' ')
        top->ask_at = 0;
    else if (key == CONTROL('l'))
        clearok(curscr, TRUE);
    else if (top->view < LIST_VIEWS)
        press_in_list(top, key);
    return true;
}

static void loop(struct top *top)
{
    for (usec_t draw_at = 0; !stop_signal;) {
        if (!top->fetch.pid && clock_boot() >= top->ask_at && top_fetch_start(top) < 0)
            top->ask_at = clock_boot() + interval(top);
        if (clock_boot() >= draw_at) {
            top_draw(top);
            draw_at = clock_boot() + TICK;
        }

        struct pollfd fds[] = {{STDIN_FILENO, POLLIN, 0},
                               {top->fetch.pid ? top->fetch.fd : -1, POLLIN, 0}};
        poll(fds, 2, clock_ms_until(top->fetch.pid ? draw_at : min64(draw_at, top->ask_at)));
        if (fds[0].revents & (POLLHUP | POLLERR | POLLNVAL))
            return;
        if (fds[1].revents && top_fetch_read(top)) {
            top->ask_at = clock_boot() + interval(top);
            draw_at = 0;
        }
        /* A new size comes as a key too. */
        for (int key; (key = getch()) != ERR; draw_at = 0)
            if (!press(top, key))
                return;
    }
}

static int parse(const struct cli *cli, int argc, char **argv, struct top *top)
{
    static const struct option options[] = {
        {"view", required_argument, NULL, 'v'},
        {"interval", required_argument, NULL, 'i'},
        {0},
    };
    struct error err;
    int option;

    while ((option = cli_option(cli, argc, argv, options)) != -1) {
        if (option == 'i' && duration_parse(optarg, &top->interval, &err) < 0)
            return cli_usage(cli, "--interval: %s", err.text);
        if (option == 'i' && top->interval < 100 * MSEC)
            return cli_usage(cli, "--interval: the minimum is 100ms");
        if (option != 'v')
            continue;
        for (top->view = 0; strcasecmp(optarg, top_layouts[top->view].name) != 0;)
            if (++top->view == LIST_VIEWS)
                return cli_usage(cli, "--view: '%s' is not gpus, jobs, users, nodes or queue",
                                 optarg);
    }
    top->list_view = top->view;
    return cli_no_arguments(cli, argc, argv);
}

int verb_top(struct cli *cli, int argc, char **argv)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct top top = {.cli = cli, .view = VIEW_FIRST};
    struct error err;

    if (parse(cli, argc, argv, &top))
        return EXIT_USAGE;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    signal(SIGCHLD, SIG_DFL);
    if (top_terminal_open(&err) < 0)
        return cli_fail("%s", err.text);
    for (int view = 0; view < LIST_VIEWS; view++)
        top.lists[view].sort = top_layouts[view].sort;
    loop(&top);
    top_fetch_cancel(&top.fetch);
    top_terminal_close();
    for (int view = 0; view < LIST_VIEWS; view++) {
        array_free(&top.lists[view].sheet.bytes);
        array_free(&top.lists[view].shown);
    }
    array_free(&top.report.bytes);
    if (stop_signal && stop_signal != SIGINT) {
        signal(stop_signal, SIG_DFL);
        raise(stop_signal);
    }
    return EXIT_OK;
}
