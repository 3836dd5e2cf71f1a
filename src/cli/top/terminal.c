/* Whatever the terminal lacks, colour or UTF-8, is made up for here. */
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <unistd.h>
#include <wchar.h>

#include "cli/top/top.h"
#include "util/text.h"

static SCREEN *screen;
static bool has_utf8, coloured;

int top_terminal_open(struct error *err)
{
    const char *no_colour = getenv("NO_COLOR"), *type = getenv("TERM");

    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return error_set(err, "top needs a terminal; `gputally status` prints the same once");
    setlocale(LC_CTYPE, "");
    has_utf8 = text_equal(nl_langinfo(CODESET), "UTF-8");
    if (!(screen = newterm(NULL, stdout, stdin)))
        return error_set(err, "the terminal's type '%.64s' is unknown here; try TERM=xterm",
                         type ? type : "");
    if (!tigetstr("cup")) {
        top_terminal_close();
        return error_set(err,
                         "a terminal of type '%.64s' cannot move its cursor; use `gputally status`",
                         type ? type : "");
    }
    cbreak();
    noecho();
    nonl();
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(50);
    coloured = !(no_colour && *no_colour) && has_colors() && start_color() == OK &&
               use_default_colors() == OK;
    if (coloured) {
        init_pair(TONE_IDLE, COLOR_YELLOW, -1);
        init_pair(TONE_BAD, COLOR_RED, -1);
        init_pair(TONE_GOOD, COLOR_GREEN, -1);
        init_pair(TONE_TITLE, COLOR_CYAN, -1);
    }
    return 0;
}

void top_terminal_close(void)
{
    endwin();
    delscreen(screen);
}

void top_tone(enum top_tone tone)
{
    static const attr_t looks[] = {
        [TONE_IDLE] = A_BOLD,  [TONE_BAD] = A_BOLD,       [TONE_FAINT] = A_DIM,
        [TONE_TITLE] = A_BOLD, [TONE_CHOSEN] = A_REVERSE,
    };
    bool paired = coloured && tone != TONE_FAINT && tone != TONE_CHOSEN;

    attr_set(looks[tone], paired ? (short)tone : 0, NULL);
}

const char *top_glyph(const char *unicode, const char *ascii)
{
    return has_utf8 ? unicode : ascii;
}

/* The character at *text, which it moves past; '?' for one that the terminal cannot show. */
static wchar_t next_character(const char **text)
{
    const char *start = (*text)++;
    mbstate_t state = {0};
    wchar_t wide;

    if (*start >= ' ' && *start < 0x7f)
        return (wchar_t)*start;
    while ((**text & 0xc0) == 0x80)
        ++*text;
    return has_utf8 && mbrtowc(&wide, start, (size_t)(*text - start), &state) <= 4 &&
                   wcwidth(wide) >= 0
               ? wide
               : L'?';
}

int top_width(const char *text)
{
    int width = 0;

    while (*text)
        width += wcwidth(next_character(&text));
    return width;
}

int top_put(int y, int x, int width, const char *text)
{
    int used = 0;

    width = (int)min64(width, COLS - x);
    if (width <= 0 || move(y, x) == ERR)
        return 0;

    bool cut = top_width(text) > width;
    while (*text) {
        wchar_t wide = next_character(&text);

        if (used + wcwidth(wide) > width - cut)
            break;
        /* A mark with no letter of its own would join the column before. */
        if (used > 0 || wcwidth(wide) > 0)
            addnwstr(&wide, 1);
        used += wcwidth(wide);
    }
    if (cut)
        addstr(top_glyph("\u2026", "~"));
    return used + cut;
}
