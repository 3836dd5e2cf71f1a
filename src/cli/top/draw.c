/* The screen of `top`: the summary, the tabs, a list or a page of text, and a line of keys. */
#include <curses.h>
#include <math.h>

#include "cli/top/top.h"
#include "util/text.h"
#include "util/units.h"

#define GAP         2
#define NARROW_TEXT 12 /* what a long text is cut to before any column is left out */
#define LEAST_LINES 12 /* for the summary to have all its lines */
#define PATIENCE    (2 * SECOND)
#define HANGING     12 /* the indent of a wrapped line: that of a report's values */

static const char help[] =
    "  1-5, Tab, Left, Right   the view: GPUs, jobs, users, nodes or the queue\n"
    "  Up, Down, j, k          choose a row; also PgUp, PgDn, Home and End\n"
    "  Enter                   open a job's report, a user's jobs or a node's GPUs\n"
    "  Esc                     go back, or drop the filter\n"
    "  /                       filter: keep the rows that have all the words typed\n"
    "  i                       only the rows with idle or wasted GPUs\n"
    "  s or >, <, r            sort by the next column, the one before, or in reverse\n"
    "  Space                   ask again now\n"
    "  q                       quit\n"
    "\n"
    "  idle      held, or with someone's process on it, and doing no work\n"
    "  low_use   wasted: it has done next to no work for a long time\n"
    "  stalled   wasted: it is fully busy at low power, as in a hang\n"
    "  outsider  someone's process is on it, outside any job\n"
    "  stale     no recent answer from its driver or its node: neither idle nor free\n"
    "  BUSY      the share of the last seconds in which the GPU worked\n"
    "  IDLE FOR  since it last worked; for a job, since any of its GPUs did\n"
    "  -         unknown, which is not zero\n";

/* What is wrong, the most urgent first; or empty. */
static const char *notice(const struct top *top, char *text, size_t size)
{
    usec_t waited = top->fetch.pid ? clock_boot() - top->fetch.began : 0;
    const struct endpoint *server = &top->cli->server;

    *text = '\0';
    if (*top->failure.text)
        text_append(text, size, "%s", top->failure.text);
    else if (waited > PATIENCE)
        text_append(text, size, "waiting for %s on %s: %llds", endpoint_who(server),
                    endpoint_where(server), (long long)(waited / SECOND));
    else
        text_append(text, size, "%s", top->head.notice);
    return text;
}

static int summary_height(const struct top *top)
{
    char text[TOP_LINE_SIZE];

    /* Where there is room the notice's line is kept, so that the rows stay in their places. */
    return LINES >= LEAST_LINES ? 4 : 1 + (*notice(top, text, sizeof(text)) != '\0');
}

int top_page_height(const struct top *top)
{
    return (int)max64(LINES - summary_height(top) - 2 - (top->view < LIST_VIEWS), 1);
}

static int put(int y, int x, enum top_tone tone, const char *text)
{
    top_tone(tone);
    return x + top_put(y, x, COLS, text);
}

static void put_right(int y, int after, enum top_tone tone, const char *text)
{
    if (after + GAP + top_width(text) <= COLS)
        put(y, COLS - top_width(text), tone, text);
}

static void draw_summary(const struct top *top)
{
    const struct top_head *head = &top->head;
    char text[TOP_LINE_SIZE];

    top_tone(TONE_PLAIN);
    attron(A_BOLD);
    top_put(0, 0, COLS, head->wall ? head->headline : "gputally");
    if (LINES >= LEAST_LINES && head->wall) {
        put(1, put(1, 0, TONE_PLAIN, "Idle:    "), *head->idlers ? TONE_IDLE : TONE_PLAIN,
            *head->idlers ? head->idlers : "none");
        put(2, put(2, 0, TONE_PLAIN, "Waiting: "), TONE_PLAIN,
            *head->waiters ? head->waiters : "nobody");
    }
    if (*notice(top, text, sizeof(text)))
        put(summary_height(top) - 1, put(summary_height(top) - 1, 0, TONE_BAD, "! "), TONE_BAD,
            text);
}

static const struct top_sheet *sheet_showing(const struct top *top)
{
    return top->view == VIEW_REPORT ? &top->report
           : top->view < LIST_VIEWS ? &top->lists[top->view].sheet
                                    : NULL;
}

/* Old figures must not pass for the present. */
static bool is_old(const struct top *top)
{
    const struct top_head *head = sheet_showing(top) ? top_sheet_head(sheet_showing(top)) : NULL;

    return head &&
           (*top->failure.text || (top->fetch.pid && clock_boot() - top->fetch.began > PATIENCE));
}

static void draw_tabs(const struct top *top, int y)
{
    const struct top_head *head = sheet_showing(top) ? top_sheet_head(sheet_showing(top)) : NULL;
    char text[64];
    int x = 0;

    for (enum top_view view = 0; view < LIST_VIEWS; view++) {
        bool here = view == top->list_view;

        snprintf(text, sizeof(text), here ? "[%d %s]" : " %d %s ", (int)view + 1,
                 top_layouts[view].name);
        x = put(y, x, here ? TONE_TITLE : TONE_PLAIN, text);
    }
    if (!head)
        return;

    struct word when = time_format_local(head->wall);
    const char *clock = strchr(when.text, ' ');
    snprintf(text, sizeof(text), "%s%s", is_old(top) ? "OLD: as of" : "", clock ? clock : "");
    put_right(y, x, is_old(top) ? TONE_BAD : TONE_FAINT, text);
}

static int total_width(const int *widths)
{
    int total = 0;

    for (int i = 0; i < TOP_COLUMNS; i++)
        total += widths[i] ? widths[i] + GAP : 0;
    return total;
}

/* Cuts long texts, leaves columns out until the rest fit, and gives the texts what is left. */
static void fit_columns(const struct top *top, const struct top_list *list, int *widths)
{
    const struct top_column *columns = top_layouts[top->view].columns;

    for (int i = 0; i < TOP_COLUMNS; i++)
        widths[i] =
            top_column_applies(top, &columns[i]) ? (int)min64(list->widths[i], NARROW_TEXT) : 0;
    while (total_width(widths) > COLS) {
        int worst = -1;

        for (int i = 0; i < TOP_COLUMNS; i++)
            if (widths[i] && i != list->sort &&
                columns[i].spare > (worst < 0 ? 0 : columns[worst].spare))
                worst = i;
        if (worst < 0)
            break;
        widths[worst] = 0;
    }
    for (int i = 0; i < TOP_COLUMNS; i++)
        if (widths[i])
            widths[i] +=
                (int)max64(min64(list->widths[i] - widths[i], COLS - total_width(widths)), 0);
}

static void draw_bar(int y, int x, int width, double share)
{
    /* Any work at all shows. */
    int full = share > 0.005 ? (int)max64((int64_t)(fmin(share, 1) * width + 0.5), 1) : 0;

    for (int i = 0; i < width && !isnan(share); i++)
        top_put(y, x + i, 1, i < full ? top_glyph("\u25a0", "#") : top_glyph("\u00b7", "."));
}

static void draw_cell(int y, int x, int width, const struct top_column *column, const char *text)
{
    int padding = table_aligns_left(column->form) ? 0 : (int)max64(width - top_width(text), 0);

    top_put(y, x + padding, width - padding, text);
}

static void draw_titles(const struct top *top, int y, const int *widths)
{
    const struct top_column *columns = top_layouts[top->view].columns;
    const struct top_list *list = &top->lists[top->view];

    top_tone(TONE_TITLE);
    for (int i = 0, x = 1; i < TOP_COLUMNS; x += widths[i] ? widths[i] + GAP : 0, i++) {
        if (!widths[i])
            continue;
        draw_cell(y, x, widths[i], &columns[i], columns[i].title);
        if (i == list->sort)
            top_put(
                y,
                x + (table_aligns_left(columns[i].form) ? top_width(columns[i].title) : widths[i]),
                1,
                top_list_descends(list, top->view) ? top_glyph("\u25bc", "v")
                                                   : top_glyph("\u25b2", "^"));
    }
}

static void draw_row(const struct top *top, int y, const int *widths, const struct top_row *row,
                     bool chosen)
{
    const struct top_column *columns = top_layouts[top->view].columns;

    top_tone(chosen ? TONE_CHOSEN : is_old(top) ? TONE_FAINT : row->tone);
    for (int x = 0; chosen && x < COLS; x++)
        mvaddch(y, x, x == 0 ? '>' : ' ');
    for (int i = 0, x = 1; i < TOP_COLUMNS; x += widths[i] ? widths[i] + GAP : 0, i++) {
        if (widths[i] && columns[i].bar)
            draw_bar(y, x, widths[i], row->cells[i].number);
        else if (widths[i])
            draw_cell(y, x, widths[i], &columns[i], row->cells[i].text);
    }
}

static void draw_list(struct top *top, int y)
{
    struct top_list *list = &top->lists[top->view];
    int64_t height = top_page_height(top), chosen = (int64_t)list->chosen;
    int64_t first = min64((int64_t)list->first, (int64_t)list->shown.count - height);
    int widths[TOP_COLUMNS];

    if (!top_sheet_head(&list->sheet))
        return;
    if (list->shown.count == 0) {
        put(y + 1, 1, TONE_PLAIN,
            list->total ? "No row matches; Esc shows them all." : top_layouts[top->view].if_empty);
        return;
    }
    list->first = (size_t)max64(max64(min64(first, chosen), chosen - height + 1), 0);
    fit_columns(top, list, widths);
    draw_titles(top, y, widths);
    for (size_t i = list->first; i < list->shown.count && i < list->first + (size_t)height; i++)
        draw_row(top, ++y, widths, list->shown.at[i], i == list->chosen);
}

/* Copies as much of the line at `text` as fits, to the end of a word if it can. Returns the rest.
 */
static const char *take_line(const char *text, int width, char *line, size_t size)
{
    size_t length = (size_t)min64((int64_t)strcspn(text, "\n"), (int64_t)size - 1), end = length;

    memcpy(line, text, length);
    line[length] = '\0';
    while (end > 1 && (top_width(line) > width || (text[end] & 0xc0) == 0x80))
        line[--end] = '\0';

    char *space = end < length && text[end] != ' ' ? strrchr(line, ' ') : NULL;
    if (space && space > line + end / 2)
        *space = '\0';
    return text + strlen(line);
}

/* Draws the lines from `first` on that fit, and returns how many the text has. */
static int64_t draw_lines(const char *text, int y, int64_t first, int height)
{
    int64_t count = 0;

    for (int indent = 0; *text; count++) {
        char line[TOP_LINE_SIZE];

        text = take_line(text, COLS - indent, line, sizeof(line));
        if (count >= first && count < first + height)
            put(y + (int)(count - first), indent, TONE_PLAIN, line);
        indent = *text == '\n' || COLS < 3 * HANGING ? 0 : HANGING;
        text += *text == '\n' || *text == ' ';
    }
    return count;
}

/* Returns whether there is more below. */
static bool draw_page(struct top *top, int y)
{
    const struct top_head *head = top_sheet_head(&top->report);
    const char *text = top->view == VIEW_HELP ? help : head ? (const char *)(head + 1) : "";
    int64_t last_first = max64(draw_lines(text, y, 0, 0) - top_page_height(top), 0);

    top->page_first = (size_t)min64((int64_t)top->page_first, last_first);
    draw_lines(text, y, (int64_t)top->page_first, top_page_height(top));
    return (int64_t)top->page_first < last_first;
}

/* Returns where the cursor belongs. */
static int draw_keys(const struct top *top, int y)
{
    const struct top_list *list = &top->lists[top->view];
    char text[TOP_LINE_SIZE] = "", place[48] = "";

    if (*top->only.user || *top->only.node)
        text_append(text, sizeof(text), "%s %s%s  ", *top->only.user ? "user" : "node",
                    top->only.user, top->only.node);
    if (top->only_idle)
        text_append(text, sizeof(text), "only idle  ");
    if (top->typing || *top->filter)
        text_append(text, sizeof(text), "/%s%s", top->filter, top->typing ? "" : "  ");

    int cursor = put(y, 0, TONE_TITLE, text);
    int x = put(y, cursor, TONE_FAINT,
                top->typing ? "   Enter keep  Esc drop"
                : *text     ? "Esc all  ? help  q quit"
                            : "Enter open  / filter  i idle  s sort  r reverse  ? help  q quit");
    if (list->shown.count > 0)
        snprintf(place, sizeof(place), "%zu/%zu", list->chosen + 1, list->shown.count);
    put_right(y, x, TONE_FAINT, place);
    return cursor;
}

void top_draw(struct top *top)
{
    int y = summary_height(top), cursor = 0;

    top_tone(TONE_PLAIN);
    erase();
    draw_summary(top);
    draw_tabs(top, y);
    if (top->view < LIST_VIEWS) {
        draw_list(top, y + 1);
        move(LINES - 1, 0);
        clrtoeol();
        cursor = draw_keys(top, LINES - 1);
    } else if (top->view == VIEW_FIRST) {
        put(LINES - 1, 0, TONE_FAINT, "? help  q quit");
    } else {
        bool more = draw_page(top, y + 1);

        put_right(LINES - 1, put(LINES - 1, 0, TONE_FAINT, "Esc back  Up, Down scroll  q quit"),
                  TONE_TITLE, more ? "more below" : "");
    }
    curs_set(top->typing);
    move(LINES - 1, (int)min64(cursor, COLS - 1));
    refresh();
}
