#include "util/mapping.h"

#include <limits.h>
#include <string.h>

#include "util/text.h"
#include "util/units.h"

#define MOST_REAL 1e12

static json_t *write_value(const struct mapping *row, const void *from)
{
    const void *value = (const char *)from + row->offset;
    char valid[PATH_MAX];

    if (row->type == MAP_TEXT) {
        TEXT_COPY(valid, value);
        return json_text(valid);
    }
    if (row->type == MAP_FLAG)
        return json_boolean(*(const bool *)value);
    if (row->type == MAP_OBJECT)
        return *(const bool *)value ? mapping_json(row->inner, from) : json_null();

    int64_t number = row->type == MAP_OTHER ? -1 : *(const int64_t *)value;
    if (number < 0 || (number == 0 && (row->type == MAP_NONZERO || row->type == MAP_TIME)))
        return json_null();
    return row->type == MAP_MAYBE        ? json_boolean(number)
           : row->type == MAP_MILLIONTHS ? json_real((double)number / 1e6)
           : row->type == MAP_TIME       ? json_time(number)
                                         : json_integer(number);
}

struct object mapping_write(const struct mapping *rows, const void *from, unsigned mark)
{
    struct object object = object_new();

    for (const struct mapping *row = rows; row->name; row++)
        object_set(&object, row->name,
                   mark && !(row->marks & mark) ? json_null() : write_value(row, from));
    return object;
}

json_t *mapping_json(const struct mapping *rows, const void *from)
{
    struct object object = mapping_write(rows, from, 0);

    return object_done(&object);
}

void mapping_clear(const struct mapping *rows, void *to, unsigned kept)
{
    for (const struct mapping *row = rows; row->name; row++) {
        void *value = (char *)to + row->offset;

        if ((row->marks & kept) || row->type == MAP_OTHER)
            continue;
        if (row->type == MAP_COUNT || row->type == MAP_MAYBE || row->type == MAP_MILLIONTHS)
            *(int64_t *)value = -1;
        else
            memset(value, 0, row->size);
        if (row->inner)
            mapping_clear(row->inner, to, 0);
    }
}

static int read_value(const struct mapping *row, const json_t *json, void *to, struct error *err)
{
    int64_t whole = json_integer_value(json), most = row->most ? row->most : INT64_MAX;
    const char *text = json_string_value(json);
    void *value = (char *)to + row->offset;
    double real = json_number_value(json);

    switch (row->type) {
    case MAP_TEXT:
        if (!text || !text_copy(value, row->size, text))
            return error_set(err, "'%s' must be text of at most %zu bytes", row->name,
                             row->size - 1);
        break;
    case MAP_FLAG:
    case MAP_MAYBE:
        if (!json_is_boolean(json))
            return error_set(err, "'%s' must be true or false", row->name);
        if (row->type == MAP_FLAG)
            *(bool *)value = json_is_true(json);
        else
            *(int64_t *)value = json_is_true(json);
        break;
    case MAP_COUNT:
    case MAP_NONZERO:
        if (!json_is_integer(json) || whole < 0 || whole > most)
            return error_set(err, "'%s' must be a whole number from 0 to %lld", row->name,
                             (long long)most);
        *(int64_t *)value = whole;
        break;
    case MAP_MILLIONTHS:
        if (!json_is_number(json) || real < 0 || real > MOST_REAL)
            return error_set(err, "'%s' must be a number from 0 to %g", row->name, MOST_REAL);
        *(int64_t *)value = (int64_t)(real * 1e6 + 0.5);
        break;
    case MAP_TIME:
        if (!text || time_parse(text, 0, value, NULL) < 0)
            return error_set(err, "'%s' must be a time", row->name);
        break;
    case MAP_OBJECT:
        *(bool *)value = true;
        if (mapping_read(row->inner, json, to, err) < 0)
            return error_set(err, "'%s': %s", row->name, err ? err->text : "");
        break;
    case MAP_OTHER:
        break;
    }
    return 0;
}

int mapping_read(const struct mapping *rows, const json_t *json, void *to, struct error *err)
{
    mapping_clear(rows, to, 0);
    if (!json_is_object(json))
        return error_set(err, "a JSON object was expected");
    for (const struct mapping *row = rows; row->name; row++) {
        const json_t *value = json_object_get(json, row->name);

        if (((value && !json_is_null(value)) || (row->marks & MAP_REQUIRED)) &&
            read_value(row, value, to, err) < 0)
            return -1;
    }
    return 0;
}
