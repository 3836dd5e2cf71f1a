#include "cli/judge/rows.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "gpu/vendor.h"
#include "util/array.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_TITLE_LINES 20
#define MIB              (1024.0 * 1024)
#define UNKNOWN_WORDS    "N/A,NA,NaN,null,None,-,#N/A,ERR!"

static const struct log_column own_columns[] = {
    {"time", LOG_TIME, 0},
    {"node", LOG_NODE, 0},
    {"gpu", LOG_GPU, 0},
    {"utilization", LOG_USE, 1},
    {"memory_bytes", LOG_MEMORY, 1},
    {"power_watts", LOG_POWER, 1},
    {"power_limit_watts", LOG_LIMIT, 1},
    {"cpu_cores", LOG_CORES, 1},
    {"state", LOG_STATE, 0},
    {"sm_activity", LOG_SMS, 1},
    {"idle_watts", LOG_IDLE_POWER, 1},
    {0},
};

static const struct {
    double most;
    const char *what;
    struct {
        const char *name;
        double size;
    } units[3];
} quantities[LOG_NUMBERS] = {
    [LOG_USE] = {1, "a utilization from 0 to 1, or to 100%", {{"%", 0.01}}},
    [LOG_ENCODER] = {1, "a utilization of up to 100%", {{"%", 0.01}}},
    [LOG_DECODER] = {1, "a utilization of up to 100%", {{"%", 0.01}}},
    [LOG_MEMORY] = {1e13, "an amount of memory", {{"MiB", MIB}, {"GiB", 1024 * MIB}}},
    [LOG_CAPACITY] = {1e13, "an amount of memory", {{"MiB", MIB}, {"GiB", 1024 * MIB}}},
    [LOG_POWER] = {1e4, "a power of up to 10000 W", {{"W", 1}}},
    [LOG_LIMIT] = {1e4, "a power of up to 10000 W", {{"W", 1}}},
    [LOG_SMS] = {1, "a share from 0 to 1", {{"%", 0.01}}},
    [LOG_IDLE_POWER] = {1e4, "a power of up to 10000 W", {{"W", 1}}},
    [LOG_CORES] = {1e4, "a number of cores up to 10000", {{0}}},
};

/* Returns 1 for a line, which ends in LF, CR LF or CR. */
static int read_line(struct rows *rows, struct error *err)
{
    size_t length = 0;
    int byte;

    rows->line++;
    while ((byte = getc(rows->file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0')
            return error_set(err,
                             "line %lld is not plain text; unpack the file, or save it as "
                             "CSV in UTF-8",
                             rows->line);
        if (length + 1 == sizeof(rows->text))
            return error_set(err, "line %lld is longer than %d bytes", rows->line,
                             ROWS_LINE_SIZE - 1);
        rows->text[length++] = (char)byte;
    }
    rows->text[length] = '\0';
    rows->cut = byte == EOF;
    if (byte == '\r' && (byte = getc(rows->file)) != '\n')
        ungetc(byte, rows->file);
    if (ferror(rows->file))
        return error_set(err, "%s", strerror(errno));
    return length > 0 || !rows->cut;
}

/* Cuts the line into cells, without their quotes. Returns how many are not empty. */
static int split(struct rows *rows)
{
    const char *start = text_after(rows->text, "\xef\xbb\xbf");
    char *out = rows->text, *cell = out;
    bool quoted = false, last = false;
    int filled = 0;

    rows->count = 0;
    for (const char *in = start ? start : rows->text; !last; in++) {
        last = !*in;
        if (*in == '"') {
            quoted = !quoted;
        } else if (!last && (quoted || *in != rows->separator)) {
            *out++ = *in;
        } else {
            *out++ = '\0';
            if (rows->count < ROWS_MOST_CELLS)
                filled += *(rows->cells[rows->count++] = text_trim(cell)) != '\0';
            cell = out;
        }
    }
    return filled;
}

/* A header may give a unit after the name, as in "power.draw [W]", and spaces for underscores. */
static bool is_named(const char *cell, const char *name)
{
    for (cell += strspn(cell, "# "); *name; cell++, name++)
        if (tolower((unsigned char)*cell) != *name && !(*cell == ' ' && *name == '_'))
            return false;
    return !*cell || cell[strspn(cell, " ")] == '[';
}

static void find_columns(struct rows *rows, const struct log_column *columns)
{
    for (const struct log_column *column = columns; column->name; column++) {
        for (int i = 0; i < rows->count && !rows->fields[column->field].column; i++) {
            if (is_named(rows->cells[i], column->name)) {
                rows->fields[column->field].column = column;
                rows->fields[column->field].at = i;
                rows->readings |= column->field == LOG_USE && columns != own_columns;
            }
        }
    }
}

/* Returns how many of the columns are known. */
static int read_header(struct rows *rows)
{
    const char *separator = strpbrk(rows->text, ",;\t");
    int known = 0;

    rows->separator = *(separator ? separator : ",");
    split(rows);
    rows->width = rows->count;
    rows->readings = false;
    memset(rows->fields, 0, sizeof(rows->fields));
    find_columns(rows, own_columns);
    for (int i = 0; i < gpu_vendor_count; i++)
        if (gpu_vendors[i]->log)
            find_columns(rows, gpu_vendors[i]->log->columns);
    for (int field = 0; field < LOG_FIELDS; field++)
        known += rows->fields[field].column != NULL;
    return known;
}

static int refuse(const char *cause, struct error *err)
{
    const char *command = "";

    for (int i = gpu_vendor_count; i-- > 0;)
        command = gpu_vendors[i]->log ? gpu_vendors[i]->log->command : command;
    return error_set(err,
                     "%s. It takes a series with the columns time and utilization, or a log "
                     "from `%s`",
                     cause, command);
}

int rows_open(struct rows *rows, const char *header, struct error *err)
{
    const char *cause = "it has no header that names its columns; --columns can give one";
    int most = 0, result = 1;

    if (header)
        TEXT_COPY(rows->text, header);
    do {
        if (!header && (result = read_line(rows, err)) <= 0)
            break;

        int known = read_header(rows);
        if (rows->fields[LOG_TIME].column && rows->fields[LOG_USE].column)
            return 0;
        if (known > most || header)
            cause = rows->fields[LOG_TIME].column ? "it has no column of GPU utilization"
                                                  : "it has no column of time";
        most = known > most ? known : most;
    } while (!header && rows->line <= MOST_TITLE_LINES);
    return result < 0 ? -1 : refuse(result == 0 && rows->line == 1 ? "it is empty" : cause, err);
}

static char *cell_of(struct rows *rows, enum log_field field)
{
    static char none[1];

    return rows->fields[field].column && rows->fields[field].at < rows->count
               ? rows->cells[rows->fields[field].at]
               : none;
}

/* A tool gives its excuses in brackets: "[N/A]", "[Not Supported]", "[GPU is lost]". */
static bool is_unknown(const char *cell)
{
    return !*cell || *cell == '[' || text_in_list_any_case(UNKNOWN_WORDS, cell);
}

static int read_number(struct rows *rows, enum log_field field, double *value, struct error *err)
{
    const struct log_column *column = rows->fields[field].column;
    char *cell = cell_of(rows, field), *comma = strchr(cell, ','), *rest;

    *value = -1;
    if (is_unknown(cell))
        return 0;
    if (comma && rows->separator != ',' && !strchr(cell, '.') && !strchr(comma + 1, ',') &&
        (quantities[field].most <= 1 || field == LOG_CORES || strspn(comma + 1, DIGITS) != 3))
        *comma = '.';

    double number = strtod(cell, &rest), unit = *rest ? NAN : column->unit;
    for (int i = 0; quantities[field].units[i].name; i++)
        if (rest > cell &&
            strcasecmp(rest + strspn(rest, " "), quantities[field].units[i].name) == 0)
            unit = quantities[field].units[i].size;
    *value = number * unit;
    if (*value >= 0 && *value <= quantities[field].most)
        return 0;
    return error_set(err, "line %lld: %s is '%.40s', which is not %s", rows->line, column->name,
                     cell, quantities[field].what);
}

/* A date that begins with its year, or seconds since 1970. */
static int read_time(struct rows *rows, usec_t *time, struct error *err)
{
    const char *cell = cell_of(rows, LOG_TIME);
    char text[64];

    TEXT_COPY(text, cell);
    for (char *next = text; (next = strpbrk(next, "/,")); next++)
        *next = *next == '/' ? '-' : '.';
    if (strspn(text, DIGITS) >= 4 && time_parse(text, 0, time, NULL) == 0 && *time > 0 &&
        *time < 200 * 365 * DAY)
        return 0;
    return error_set(err,
                     "line %lld: '%.40s' is not a time such as 2026-03-01T09:30:00Z or "
                     "2026/03/01 09:30:00",
                     rows->line, cell);
}

/* A spreadsheet may write GPU 3 as "3.0". */
static char *without_point(char *cell)
{
    char *rest = cell + strspn(cell, DIGITS);

    if (text_equal(rest, ".0"))
        *rest = '\0';
    return cell;
}

static int read_row(struct rows *rows, struct row *row, struct error *err)
{
    while (rows->count > rows->width && !*rows->cells[rows->count - 1])
        rows->count--;
    if (rows->count > rows->width || (rows->count < rows->width && rows->readings) ||
        rows->count <= rows->fields[LOG_USE].at)
        return error_set(err, "line %lld has %d cells, and the header has %d", rows->line,
                         rows->count, rows->width);
    row->node = cell_of(rows, LOG_NODE);
    row->gpu = without_point(cell_of(rows, LOG_GPU));
    row->suspended = strcasecmp(cell_of(rows, LOG_STATE), "suspended") == 0;
    row->running = strcasecmp(cell_of(rows, LOG_STATE), "running") == 0;
    row->model = is_unknown(cell_of(rows, LOG_MODEL)) ? "" : cell_of(rows, LOG_MODEL);
    for (enum log_field field = 0; field < LOG_NUMBERS; field++)
        if (read_number(rows, field, &row->numbers[field], err) < 0)
            return -1;
    return read_time(rows, &row->time, err);
}

/* A logger that is started again may write its header on the half line that the last one left. */
static bool holds_header(const struct rows *rows)
{
    for (int i = 0; i < rows->count; i++)
        if (strstr(rows->cells[i], rows->fields[LOG_TIME].column->name))
            return rows->readings;
    return false;
}

int rows_next(struct rows *rows, struct row *row, struct error *err)
{
    int result;

    while ((result = read_line(rows, err)) > 0) {
        int filled = split(rows);

        if (filled == 0 || is_named(cell_of(rows, LOG_TIME), rows->fields[LOG_TIME].column->name))
            continue;
        /* A message from the tool, a comment, or the half line of a logger that was killed. */
        if (*rows->cells[0] != '#' && rows->count > 1) {
            if (read_row(rows, row, err) == 0)
                return 1;
            if (!rows->cut && !holds_header(rows))
                return -1;
        }
        rows->skipped++;
    }
    return result;
}
