#include "util/json.h"

#include "util/text.h"
#include "util/units.h"

struct object object_new(void)
{
    return (struct object){json_object(), false};
}

void object_set(struct object *object, const char *name, json_t *value)
{
    object->failed |= json_object_set_new(object->json, name, value) < 0;
}

json_t *object_done(struct object *object)
{
    if (!object->failed)
        return object->json;
    json_decref(object->json);
    return NULL;
}

void array_add(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) == 0)
        return;
    json_decref(*array);
    *array = NULL;
}

json_t *json_text(const char *text)
{
    return text && *text && text_is_utf8(text) ? json_string_nocheck(text) : json_null();
}

json_t *json_count(int64_t value, int64_t unknown)
{
    return value == unknown ? json_null() : json_integer(value);
}

json_t *json_seconds(usec_t value, bool known)
{
    return known ? json_real(clock_seconds(value)) : json_null();
}

json_t *json_joules(int64_t millijoules, bool known)
{
    return known ? json_real((double)millijoules / 1000) : json_null();
}

json_t *json_ratio(int64_t part, int64_t whole)
{
    if (whole <= 0)
        return json_null();
    return json_real((double)(int64_t)((double)part / (double)whole * 1e6 + 0.5) / 1e6);
}

json_t *json_time(usec_t wall)
{
    return wall == FOREVER ? json_null() : json_string(time_format(wall).text);
}

json_t *json_time_or_never(usec_t wall)
{
    return json_time(wall ? wall : FOREVER);
}

static json_malloc_t allocate;
static json_free_t release;
static bool ran_out;

/* errno would not do: jansson clears it at each number. */
static void *allocate_and_note(size_t size)
{
    void *block = allocate(size);

    ran_out |= !block;
    return block;
}

static void begin_parsing(void)
{
    ran_out = false;
    json_get_alloc_funcs(&allocate, &release);
    json_set_alloc_funcs(allocate_and_note, release);
}

static json_t *end_parsing(json_t *json, json_error_t *why)
{
    json_set_alloc_funcs(allocate, release);
    errno = 0;
    if (!ran_out)
        return json;
    /* Where jansson has no room for a character, it leaves that out and goes on. */
    json_decref(json);
    if (why)
        snprintf(why->text, sizeof(why->text), "out of memory");
    errno = ENOMEM;
    return NULL;
}

json_t *json_parse_with(const char *text, size_t size, size_t flags, json_error_t *why)
{
    begin_parsing();
    return end_parsing(json_loadb(text, size, flags, why), why);
}

json_t *json_parse(const char *text, size_t size, json_error_t *why)
{
    return json_parse_with(text, size, 0, why);
}

json_t *json_parse_file(FILE *file)
{
    begin_parsing();
    return end_parsing(json_loadf(file, 0, NULL), NULL);
}

char *json_write(const json_t *json)
{
    errno = 0;

    char *text = json ? json_dumps(json, JSON_FLAGS | JSON_COMPACT) : NULL;
    if (errno != ENOMEM)
        return text;
    /* Where jansson has no room for a field's name, it goes on without it. */
    free(text);
    return NULL;
}

char *json_take_text(json_t *json)
{
    char *text = json_write(json);

    json_decref(json);
    return text;
}

int json_number_for(json_t *table, const char *name, int next)
{
    const json_t *known = json_object_get(table, name);

    if (known)
        return (int)json_integer_value(known);
    return json_object_set_new_nocheck(table, name, json_integer(next)) == 0 ? next : -1;
}
