/* gputally top. A child asks the server and lays its answer out as a sheet of finished cells, so
 * the process that reads the keys never waits for the network or parses JSON.
 *
 *   top.c       the loop and the keys      fetch.c  runs the child
 *   list.c      sorts and filters a sheet  sheet.c  what the child does
 *   draw.c      the screen                 views.c  each view's columns and rows
 *   terminal.c  ncurses, colours and characters */
#ifndef GPUTALLY_CLI_TOP_TOP_H
#define GPUTALLY_CLI_TOP_TOP_H

#include "cli/cli.h"
#include "cli/table.h"
#include "core/job.h"
#include "util/array.h"
#include "util/user.h"

#define TOP_COLUMNS   12
#define TOP_LINE_SIZE 512

enum top_view {
    VIEW_GPUS,
    VIEW_JOBS,
    VIEW_USERS,
    VIEW_NODES,
    VIEW_QUEUE,
    LIST_VIEWS,
    VIEW_REPORT = LIST_VIEWS, /* of one job */
    VIEW_HELP,
    VIEW_FIRST, /* whichever suits the server; only until it has answered */
};

/* Each is also plain from the row's words. */
enum top_tone {
    TONE_PLAIN,
    TONE_IDLE,
    TONE_BAD,
    TONE_GOOD,
    TONE_FAINT,
    TONE_TITLE,
    TONE_CHOSEN,
};

struct top_column {
    const char *title, *field;
    enum cell_form form;
    int spare;    /* on a narrow screen the highest is left out first; 0 never is */
    bool cluster; /* only for a hub */
    bool bar;     /* a share, drawn */
};

struct top_layout {
    const char *name, *if_empty;
    int sort; /* the column at first; numbers go downwards */
    struct top_column columns[TOP_COLUMNS + 1];
};

extern const struct top_layout top_layouts[LIST_VIEWS];

struct top_cell {
    char text[48];
    double number; /* NAN for text, and for unknown */
};

/* A job, user or node, for opening. */
struct top_link {
    char id[JOB_TEXT_SIZE], user[USER_NAME_SIZE], node[64];
    int64_t key;
};

struct top_row {
    struct top_cell cells[TOP_COLUMNS];
    struct top_link link;
    uint64_t identity; /* the same from one sheet to the next */
    double waste;      /* settles a tie between numbers */
    enum top_tone tone;
};

/* What the child writes first. Rows follow, or for a report its text. */
struct top_head {
    enum top_view view;
    struct error failure; /* if there is one, nothing else counts */
    bool hub;
    int64_t gpus;
    usec_t wall;
    char headline[TOP_LINE_SIZE], idlers[TOP_LINE_SIZE], waiters[TOP_LINE_SIZE];
    char notice[TOP_LINE_SIZE]; /* stale nodes and other problems */
};

struct top_sheet {
    ARRAY(char) bytes; /* the head, the rest, and a NUL; empty until there is an answer */
};

struct top_list {
    struct top_sheet sheet;
    ARRAY(const struct top_row *) shown;
    size_t total, chosen, first; /* rows in the sheet; and two places in `shown` */
    uint64_t identity;           /* of the chosen row, or 0 to stay at the top */
    int sort, widths[TOP_COLUMNS];
    bool reversed;
};

struct top_fetch {
    pid_t pid; /* 0 if none runs */
    int fd;
    usec_t began;
    struct top_sheet sheet;
};

struct top {
    const struct cli *cli;
    enum top_view view, list_view; /* the second is what a report or the help lies over */
    struct top_head head;          /* the last good one; wall is 0 until then */
    struct error failure;          /* of the last question */
    struct top_fetch fetch;
    struct top_list lists[LIST_VIEWS];
    struct top_sheet report;
    struct top_link job;  /* whose report it is */
    size_t page_first;    /* of the report or the help */
    struct top_link only; /* a user or node that was opened, */
    enum top_view opened_from;
    char filter[64];
    bool typing, only_idle;
    usec_t interval, ask_at;
};

/* views.c: the JSON rows of a list view, or NULL. */
json_t *top_view_rows(const struct cli *cli, enum top_view view, const json_t *summary,
                      struct error *err);

/* sheet.c: asks the server, and writes a sheet to stdout. */
void top_sheet_write(const struct cli *cli, enum top_view view, const struct top_link *job);

/* fetch.c */
int top_fetch_start(struct top *top);
/* Reads what has come. Returns whether the child has finished; its sheet is then in its place. */
bool top_fetch_read(struct top *top);
void top_fetch_cancel(struct top_fetch *fetch);

/* list.c */
const struct top_head *top_sheet_head(const struct top_sheet *sheet); /* or NULL */
void top_list_arrange(struct top *top, enum top_view view);
void top_list_move(struct top_list *list, long by);
bool top_list_descends(const struct top_list *list, enum top_view view);
bool top_column_applies(const struct top *top, const struct top_column *column);

/* terminal.c */
int top_terminal_open(struct error *err);
void top_terminal_close(void);
void top_tone(enum top_tone tone);
/* The columns that UTF-8 text takes on this terminal. */
int top_width(const char *text);
/* Writes at most `width` columns, and marks a cut. Returns how many it wrote. */
int top_put(int y, int x, int width, const char *text);
/* The first if the terminal has UTF-8. */
const char *top_glyph(const char *unicode, const char *ascii);

/* draw.c */
void top_draw(struct top *top);
int top_page_height(const struct top *top);

#endif
