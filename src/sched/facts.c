#include "sched/facts.h"

#include <stddef.h>

#include "util/text.h"

enum field_type {
    FIELD_TEXT,
    FIELD_NUMBER,
    FIELD_FLAG,
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a member's name cannot stand in parentheses. */
#define AT(member) offsetof(struct job_facts, member), sizeof(((struct job_facts *)0)->member)

static const struct field {
    const char *name;
    enum field_type type;
    size_t offset, size;
    int64_t unsaid, most;
} fields[] = {
    {"scheduler", FIELD_TEXT, AT(label.scheduler), 0, 0},
    {"scope", FIELD_TEXT, AT(label.scope), 0, 0},
    {"id", FIELD_TEXT, AT(label.id), 0, 0},
    {"alias", FIELD_TEXT, AT(label.alias), 0, 0},
    {"run", FIELD_TEXT, AT(label.run), 0, 0},
    {"uid", FIELD_NUMBER, AT(label.uid), UNKNOWN, NO_UID - 1},
    {"user", FIELD_TEXT, AT(label.user), 0, 0},
    {"name", FIELD_TEXT, AT(label.name), 0, 0},
    {"account", FIELD_TEXT, AT(label.account), 0, 0},
    {"partition", FIELD_TEXT, AT(label.partition), 0, 0},
    {"qos", FIELD_TEXT, AT(label.qos), 0, 0},
    {"slot", FIELD_TEXT, AT(label.slot), 0, 0},
    {"nodes", FIELD_NUMBER, AT(label.nodes), 0, INT32_MAX},
    {"cpus", FIELD_NUMBER, AT(label.cpus), 0, INT32_MAX},
    {"gpus", FIELD_TEXT, AT(gpus), 0, 0},
    {"gpus_known", FIELD_FLAG, AT(gpus_known), 0, 0},
    {"other_gpus", FIELD_TEXT, AT(other_gpus), 0, 0},
    {"pid", FIELD_NUMBER, AT(pid), 0, INT32_MAX},
    {"pid_start_us", FIELD_NUMBER, AT(pid_start), 0, FOREVER},
    {"scheduler_conf", FIELD_TEXT, AT(scheduler_conf), 0, 0},
    {"scheduler_node", FIELD_TEXT, AT(scheduler_node), 0, 0},
    {"het_leader", FIELD_NUMBER, AT(het_leader), 0, UINT32_MAX},
    {"start_us", FIELD_NUMBER, AT(start), 0, FOREVER},
    {"end_us", FIELD_NUMBER, AT(end), 0, FOREVER},
    {"stepless_until_us", FIELD_NUMBER, AT(stepless_until), 0, FOREVER},
    {"over", FIELD_FLAG, AT(over), 0, 0},
};

static int write_field(json_t *json, const struct field *field, const char *value)
{
    char valid[PATH_MAX];

    switch (field->type) {
    case FIELD_TEXT:
        text_copy(valid, field->size, value);
        return *valid ? json_object_set_new(json, field->name, json_string(valid)) : 0;
    case FIELD_NUMBER:
        return *(const int64_t *)value == field->unsaid
                   ? 0
                   : json_object_set_new(json, field->name, json_integer(*(const int64_t *)value));
    case FIELD_FLAG:
        return *(const bool *)value ? json_object_set_new(json, field->name, json_true()) : 0;
    }
    return -1;
}

json_t *facts_to_json(const struct job_facts *facts)
{
    json_t *json = json_object();

    for (const struct field *field = fields; json && field < fields + COUNT_OF(fields); field++) {
        if (write_field(json, field, (const char *)facts + field->offset) < 0) {
            json_decref(json);
            return NULL;
        }
    }
    return json;
}

static int read_field(const json_t *json, const struct field *field, char *value, struct error *err)
{
    switch (field->type) {
    case FIELD_TEXT:
        if (!json_is_string(json) || !text_copy(value, field->size, json_string_value(json)))
            return error_set(err, "'%s' must be text of at most %zu bytes", field->name,
                             field->size - 1);
        break;
    case FIELD_NUMBER:
        if (!json_is_integer(json) || json_integer_value(json) < 0 ||
            json_integer_value(json) > field->most)
            return error_set(err, "'%s' must be a whole number from 0 to %lld", field->name,
                             (long long)field->most);
        *(int64_t *)value = json_integer_value(json);
        break;
    case FIELD_FLAG:
        if (!json_is_boolean(json))
            return error_set(err, "'%s' must be true or false", field->name);
        *(bool *)value = json_is_true(json);
        break;
    }
    return 0;
}

int facts_from_json(const json_t *json, struct job_facts *facts, struct error *err)
{
    facts_init(facts);
    if (!json_is_object(json))
        return error_set(err, "a JSON object was expected");
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        const json_t *value = json_object_get(json, field->name);

        if (value && !json_is_null(value) &&
            read_field(value, field, (char *)facts + field->offset, err) < 0)
            return -1;
    }
    return 0;
}
