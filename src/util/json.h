/* Values as every answer writes them: unknown is null, and units are in the field's name. */
#ifndef GPUTALLY_UTIL_JSON_H
#define GPUTALLY_UTIL_JSON_H

#include <jansson.h>
#include <stdbool.h>

#include "util/clock.h"
#include "util/error.h"

/* Fifteen digits keep a microsecond in thirty years, without binary noise. */
#define JSON_FLAGS (JSON_PRESERVE_ORDER | JSON_REAL_PRECISION(15))

/* An object under construction. If any part cannot be made, object_done() gives NULL: an answer is
 * whole or absent. */
struct object {
    json_t *json;
    bool failed;
};

struct object object_new(void);
/* Takes over `value`. */
void object_set(struct object *object, const char *name, json_t *value);
json_t *object_done(struct object *object);

/* Appends `value` to *array; on failure frees both and sets *array to NULL. */
void array_add(json_t **array, json_t *value);

json_t *json_text(const char *text);                /* null if NULL, empty or not UTF-8 */
json_t *json_count(int64_t value, int64_t unknown); /* null if it equals `unknown` */
json_t *json_seconds(usec_t value, bool known);
json_t *json_joules(int64_t millijoules, bool known);
json_t *json_ratio(int64_t part, int64_t whole); /* null if whole is 0 */
json_t *json_time(usec_t wall);                  /* null for FOREVER */
json_t *json_time_or_never(usec_t wall);         /* and for 0 */

/* Passes `json` on, having said why if it is NULL. */
static inline json_t *json_or_error(json_t *json, struct error *err)
{
    if (!json)
        error_memory(err);
    return json;
}

/* json_loadb(), which on failure leaves errno ENOMEM if, and only if, memory ran out. */
json_t *json_parse(const char *text, size_t size, json_error_t *why);
/* The same with jansson's flags, and for the rest of a file, which may be NULL. */
json_t *json_parse_with(const char *text, size_t size, size_t flags, json_error_t *why);
json_t *json_parse_file(FILE *file);
/* Compact text, to be freed. NULL if `json` is, or if memory is short. */
char *json_write(const json_t *json);
/* The same, and it takes over `json`. */
char *json_take_text(json_t *json);

/* An object as a hash table: the number that `name` has there, which is `next` if the name is new.
 * -1 if memory is short. */
int json_number_for(json_t *table, const char *name, int next);

#endif
