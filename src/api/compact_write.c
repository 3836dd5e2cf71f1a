#include <math.h>

#include "api/compact.h"
#include "util/array.h"
#include "util/json.h"

struct output {
    ARRAY(char) text;
    bool failed;
};

static int add(const char *bytes, size_t size, void *arg)
{
    struct output *out = arg;

    if (size >= out->text.room - out->text.count)
        out->failed |= array_reserve(&out->text, size + 1) < 0;
    if (out->failed)
        return -1;
    memcpy(out->text.at + out->text.count, bytes, size);
    out->text.count += size;
    return 0;
}

static void leave_to_jansson(struct output *out, const json_t *json)
{
    out->failed |= json_dump_callback(json, add, out, JSON_FLAGS | JSON_ENCODE_ANY) < 0;
}

static void write_text(struct output *out, const char *text, size_t length)
{
    const unsigned char *next = (const unsigned char *)text;

    while (*next >= ' ' && *next < 0x80 && *next != '"' && *next != '\\')
        next++;
    if ((const char *)next == text + length) {
        add("\"", 1, out);
        add(text, length, out);
        add("\"", 1, out);
        return;
    }

    json_t *string = json_stringn_nocheck(text, length);
    leave_to_jansson(out, string);
    json_decref(string);
}

/* With a point before its last `places` digits. */
static void write_digits(struct output *out, int64_t value, int places)
{
    char digits[32], *end = digits + sizeof(digits), *first = end;

    for (; places > 1 && value % 10 == 0; places--)
        value /= 10;
    do {
        *--first = (char)('0' + value % 10);
        value /= 10;
        if (--places == 0)
            *--first = '.';
    } while (value > 0 || places >= 0);
    add(first, (size_t)(end - first), out);
}

/* Most are whole microseconds or millijoules, of no more digits than JSON_FLAGS asks for. */
static void write_real(struct output *out, const json_t *json)
{
    double value = json_real_value(json), scale = value < 1e9 ? 1e6 : 1e3;
    bool fixed = value == 0 ? !signbit(value) : value >= 1e-4 && value < 1e12;
    int64_t digits = fixed ? (int64_t)(value * scale + 0.5) : 0;

    if (fixed && (double)digits / scale == value)
        write_digits(out, digits, value < 1e9 ? 6 : 3);
    else
        leave_to_jansson(out, json);
}

static void write_value(struct output *out, json_t *json)
{
    const char *name;
    json_t *each;
    size_t i = 0;

    if (json_is_object(json)) {
        add("{", 1, out);
        for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
            add(",", i++ > 0, out);
            name = json_object_iter_key(at);
            write_text(out, name, strlen(name));
            add(":", 1, out);
            write_value(out, json_object_iter_value(at));
        }
        add("}", 1, out);
    } else if (json_is_array(json)) {
        add("[", 1, out);
        json_array_foreach(json, i, each) {
            add(",", i > 0, out);
            write_value(out, each);
        }
        add("]", 1, out);
    } else if (json_is_string(json)) {
        write_text(out, json_string_value(json), json_string_length(json));
    } else if (json_is_real(json)) {
        write_real(out, json);
    } else if (json_is_integer(json) && json_integer_value(json) >= 0) {
        write_digits(out, json_integer_value(json), 0);
    } else if (json_is_integer(json)) {
        leave_to_jansson(out, json);
    } else {
        name = json_is_null(json) ? "null" : json_is_true(json) ? "true" : "false";
        add(name, strlen(name), out);
    }
}

char *compact_write(const json_t *json)
{
    struct output out = {.failed = !json_is_object(json) && !json_is_array(json)};

    if (!out.failed)
        write_value(&out, (json_t *)json);
    if (add("", 1, &out) == 0)
        return out.text.at;
    array_free(&out.text);
    return NULL;
}
