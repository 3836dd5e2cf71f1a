/* Which rows of a sheet are shown, in what order, and which is chosen. */
#include <math.h>

#include "cli/top/top.h"
#include "util/text.h"

#define BAR_WIDTH 10

struct order {
    int column;
    bool down;
};

const struct top_head *top_sheet_head(const struct top_sheet *sheet)
{
    return sheet->bytes.count >= sizeof(struct top_head) ? (const void *)sheet->bytes.at : NULL;
}

bool top_column_applies(const struct top *top, const struct top_column *column)
{
    return column->title && (top->head.hub || !column->cluster);
}

/* Amounts are of interest from the top, and names and numberings from the start. */
bool top_list_descends(const struct top_list *list, enum top_view view)
{
    const struct top_column *column = &top_layouts[view].columns[list->sort];
    bool amount = !table_aligns_left(column->form) && !text_equal(column->field, "index");

    return amount != list->reversed;
}

static bool is_blank(const struct top_cell *cell)
{
    return !*cell->text || text_equal(cell->text, "-");
}

static int compare(const void *first, const void *second, void *arg)
{
    const struct top_row *a = *(const struct top_row *const *)first;
    const struct top_row *b = *(const struct top_row *const *)second;
    const struct order *order = arg;
    const struct top_cell *x = &a->cells[order->column], *y = &b->cells[order->column];
    bool numbers = !isnan(x->number) && !isnan(y->number);
    int result =
        numbers ? (x->number > y->number) - (x->number < y->number) : strverscmp(x->text, y->text);

    /* Unknown is neither the least nor the most. */
    if (is_blank(x) != is_blank(y))
        return is_blank(x) - is_blank(y);
    if (result == 0 && numbers)
        result = (a->waste > b->waste) - (a->waste < b->waste);
    return result == 0 ? (a > b) - (a < b) : order->down ? -result : result;
}

/* Each word of the filter must be in some cell of text. */
static bool has_words(const struct top *top, const struct top_column *columns,
                      const struct top_row *row)
{
    char words[sizeof(top->filter)], *rest;

    memcpy(words, top->filter, sizeof(words));
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        bool found = false;

        for (int i = 0; columns[i].title && !found; i++)
            found = top_column_applies(top, &columns[i]) && table_aligns_left(columns[i].form) &&
                    strcasestr(row->cells[i].text, word);
        if (!found)
            return false;
    }
    return true;
}

static bool passes(const struct top *top, enum top_view view, const struct top_row *row)
{
    return (!top->only_idle || view == VIEW_QUEUE || row->tone == TONE_IDLE) &&
           (!*top->only.user || text_equal(top->only.user, row->link.user)) &&
           (!*top->only.node || text_equal(top->only.node, row->link.node)) &&
           has_words(top, top_layouts[view].columns, row);
}

/* A figure gets the room that it can come to need, so that columns stand still. */
static int least_width(const struct top_column *column)
{
    return column->bar                     ? BAR_WIDTH
           : column->form == CELL_BYTES    ? 8
           : column->form == CELL_DURATION ? 6
                                           : 0;
}

static void measure(struct top_list *list, const struct top_column *columns)
{
    for (int i = 0; columns[i].title; i++) {
        int width = (int)max64((int64_t)strlen(columns[i].title), least_width(&columns[i]));

        ARRAY_FOREACH(row, &list->shown)
            if ((int)strlen((*row)->cells[i].text) > width)
                width = (int)max64(width, top_width((*row)->cells[i].text));
        list->widths[i] = width;
    }
}

void top_list_arrange(struct top *top, enum top_view view)
{
    struct top_list *list = &top->lists[view];
    const struct top_column *columns = top_layouts[view].columns;
    const struct top_head *head = top_sheet_head(&list->sheet);

    list->shown.count = 0;
    list->total = head ? (list->sheet.bytes.count - sizeof(*head)) / sizeof(struct top_row) : 0;
    if (array_reserve(&list->shown, list->total) < 0) {
        error_memory(&top->failure);
        return;
    }
    while (head && !top_column_applies(top, &columns[list->sort]))
        list->sort++;
    for (size_t i = 0; head && i < list->total; i++) {
        const struct top_row *row = (const struct top_row *)(head + 1) + i;

        if (passes(top, view, row))
            list->shown.at[list->shown.count++] = row;
    }
    if (list->shown.count > 0)
        qsort_r(list->shown.at, list->shown.count, sizeof(*list->shown.at), compare,
                &(struct order){list->sort, top_list_descends(list, view)});
    measure(list, columns);

    /* Rows can be alike where a site is private, so one that is still in its place stays chosen. */
    if (list->chosen < list->shown.count &&
        list->shown.at[list->chosen]->identity == list->identity)
        return;
    for (size_t i = 0; list->identity && i < list->shown.count; i++)
        if (list->shown.at[i]->identity == list->identity)
            list->chosen = i;
    top_list_move(list, 0);
}

void top_list_move(struct top_list *list, long by)
{
    int64_t place = min64((int64_t)list->chosen + by, (int64_t)list->shown.count - 1);

    list->chosen = (size_t)max64(place, 0);
    list->identity = list->chosen > 0 ? list->shown.at[list->chosen]->identity : 0;
}
