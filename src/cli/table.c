#include "cli/table.h"

#include <math.h>
#include <string.h>

#include "cli/cli.h"
#include "util/array.h"
#include "util/csv.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_COLUMNS 32
#define NAME_BYTES   24

/* A table may have 100,000 cells, and printf() is several times as quick with an integer. */
static void format_whole(struct cell *cell, double number, const char *unit)
{
    if (fabs(number) < 1e15)
        snprintf(cell->text, sizeof(cell->text), "%lld%s", llrint(number), unit);
    else
        snprintf(cell->text, sizeof(cell->text), "%.0f%s", number, unit);
}

/* A little use must not look like none. */
static void format_percent(struct cell *cell, double share)
{
    if (share > 0.0005 && share < 0.0095)
        snprintf(cell->text, sizeof(cell->text), "%.1f%%", 100 * share);
    else
        format_whole(cell, 100 * share, "%");
}

struct cell table_cell(const json_t *row, const char *field, enum cell_form form)
{
    const json_t *value = json_object_get(row, field);
    const char *text = text_or_empty(json_string_value(value));
    double number = json_number_value(value);
    struct cell cell = {"-"};

    if (!json_is_number(value) && !*text)
        return cell;
    switch (*text && form == CELL_COUNT ? CELL_TEXT : form) {
    case CELL_TEXT:
        text_printable(cell.text, sizeof(cell.text), text);
        break;
    case CELL_NAME:
        text_printable(cell.text, strlen(text) < NAME_BYTES ? NAME_BYTES : NAME_BYTES - 3, text);
        text_append(cell.text, sizeof(cell.text), "%s", strlen(text) < NAME_BYTES ? "" : "...");
        break;
    case CELL_COUNT:
        format_whole(&cell, number, "");
        /* A MIG instance is known by its GPU and its place there. */
        if (text_equal(field, "index") && field_number(row, "instance", &number))
            text_append(cell.text, sizeof(cell.text), ":%.0f", number);
        break;
    case CELL_DURATION:
    case CELL_GPU_TIME:
        if ((form == CELL_GPU_TIME && number >= 86400) || !(fabs(number) < 1e12))
            format_whole(&cell, number / 3600, "h");
        else
            TEXT_COPY(cell.text, duration_format((usec_t)(number * 1e6 + 0.5)).text);
        break;
    case CELL_MONEY:
        TEXT_COPY(cell.text, money_format(number).text);
        break;
    case CELL_PERCENT:
        format_percent(&cell, number);
        break;
    case CELL_BYTES:
        TEXT_COPY(cell.text, size_format((int64_t)number).text);
        break;
    case CELL_ENERGY:
        TEXT_COPY(cell.text, energy_format(number).text);
        break;
    case CELL_WATTS:
        format_whole(&cell, number, " W");
        break;
    case CELL_TIME:
        TEXT_COPY(cell.text, time_format_local(field_time(row, field)).text);
        break;
    case CELL_OPTIONAL:
        break;
    }
    return cell;
}

struct cell table_count(json_int_t count, const char *noun)
{
    struct cell cell;

    snprintf(cell.text, sizeof(cell.text), "%lld %s%s", (long long)count, noun,
             count == 1 ? "" : "s");
    return cell;
}

bool table_aligns_left(enum cell_form form)
{
    return form == CELL_TEXT || form == CELL_NAME || form == CELL_TIME;
}

static int characters(const char *text)
{
    int count = 0;

    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

/* The title if `row` is NULL. A field that a row lacks altogether is blank, not unknown. */
static struct cell cell_at(const json_t *row, const struct table_column *column)
{
    struct cell cell = {""};

    if (!row)
        TEXT_COPY(cell.text, column->title);
    else if (json_object_get(row, column->field))
        cell = table_cell(row, column->field, column->form);
    return cell;
}

/* A table's cells, each made once: their texts, end to end. */
struct cells {
    ARRAY(char) texts;
    int widths[MOST_COLUMNS];
};

static bool add_row(struct cells *cells, const struct table_column *columns, const json_t *row)
{
    for (int i = 0; columns[i].title; i++) {
        struct cell cell = cell_at(row, &columns[i]);
        size_t size = strlen(cell.text) + 1;

        if (array_reserve(&cells->texts, size) < 0)
            return false;
        memcpy(cells->texts.at + cells->texts.count, cell.text, size);
        cells->texts.count += size;
        cells->widths[i] = (int)max64(cells->widths[i], characters(cell.text));
    }
    return true;
}

/* Returns the next row's first text. */
static const char *print_row(FILE *out, const char *indent, const struct table_column *columns,
                             const int *widths, const char *text)
{
    int owed = 0; /* spaces, put off so that no line ends in them */

    fputs(indent, out);
    for (int i = 0; columns[i].title; i++, text += strlen(text) + 1) {
        bool left = table_aligns_left(columns[i].form);
        int padding = widths[i] - characters(text);

        owed += left ? 0 : padding;
        if (*text) {
            for (; owed > 0; owed--)
                putc(' ', out);
            fputs(text, out);
        }
        owed += 2 + (left ? padding : 0);
    }
    fputc('\n', out);
    return text;
}

static bool has_value(const json_t *rows, const char *field)
{
    for (size_t r = 0; r < json_array_size(rows); r++) {
        const json_t *value = json_object_get(json_array_get(rows, r), field);

        if (value && !json_is_null(value))
            return true;
    }
    return false;
}

void table_print(FILE *out, const char *indent, const struct table_column *columns,
                 const json_t *rows)
{
    struct table_column shown[MOST_COLUMNS + 1] = {{0}};
    struct cells cells = {.widths = {0}};
    size_t made = 0;

    for (int count = 0; columns->title && count < MOST_COLUMNS; columns++)
        if (!(columns->form & CELL_OPTIONAL) || has_value(rows, columns->field))
            shown[count++] = (struct table_column){columns->title, columns->field,
                                                   columns->form & ~CELL_OPTIONAL};
    while (made <= json_array_size(rows) &&
           add_row(&cells, shown, made ? json_array_get(rows, made - 1) : NULL))
        made++;
    if (made <= json_array_size(rows))
        cli_fail("out of memory, so the table is cut short");
    for (const char *text = cells.texts.at; made-- > 0;)
        text = print_row(out, indent, shown, cells.widths, text);
    array_free(&cells.texts);
}

static void print_csv_value(const json_t *value)
{
    char list[4096] = "";

    if (json_is_integer(value)) {
        printf("%lld", (long long)json_integer_value(value));
    } else if (json_is_real(value)) {
        printf("%.15g", json_number_value(value));
    } else if (json_is_boolean(value)) {
        fputs(json_is_true(value) ? "true" : "false", stdout);
    } else if (json_is_string(value)) {
        csv_print_text(stdout, json_string_value(value));
    } else {
        for (size_t i = 0; i < json_array_size(value); i++) {
            const json_t *item = json_array_get(value, i);

            text_append(list, sizeof(list), "%s%s", i ? " " : "",
                        json_is_string(item) ? json_string_value(item) : field_text(item, "uuid"));
        }
        csv_print_text(stdout, list);
    }
}

void csv_print(const char *fields, const json_t *rows)
{
    puts(fields);
    csv_print_rows(fields, rows);
}

void csv_print_rows(const char *fields, const json_t *rows)
{
    for (size_t r = 0; r < json_array_size(rows); r++) {
        for (const char *next = fields; *next;) {
            char name[64];
            size_t length = strcspn(next, ",");

            snprintf(name, sizeof(name), "%.*s", (int)length, next);
            print_csv_value(json_object_get(json_array_get(rows, r), name));
            next += length;
            putchar(*next ? *next++ : '\n');
        }
    }
}
