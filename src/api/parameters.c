#include "api/parameters.h"

#include <event2/http.h>
#include <sys/queue.h>

#include "util/text.h"
#include "util/units.h"

int parameters_parse(struct evkeyvalq *parameters, const char *query, const char *known,
                     struct error *err)
{
    const struct evkeyval *parameter;

    TAILQ_INIT(parameters);
    if (evhttp_parse_query_str(query, parameters) < 0)
        return error_set(err, "the query is not of the form name=value&name=value");
    TAILQ_FOREACH(parameter, parameters, next) {
        if (!text_in_list(known, parameter->key))
            return error_set(err, "unknown parameter '%.64s'; this route takes: %s", parameter->key,
                             known);
        if (!text_is_utf8(parameter->value))
            return error_set(err, "%s: the value is not UTF-8", parameter->key);
    }
    return 0;
}

void parameters_free(struct evkeyvalq *parameters)
{
    evhttp_clear_headers(parameters);
}

const char *parameters_text(const struct evkeyvalq *parameters, const char *name)
{
    return evhttp_find_header(parameters, name);
}

int parameters_integer(const struct evkeyvalq *parameters, const char *name, int64_t least,
                       int64_t most, int64_t *value, struct error *err)
{
    const char *text = parameters_text(parameters, name);

    if (text && integer_parse(text, least, most, value, err) < 0)
        return error_set(err, "%s: %s", name, err->text);
    return 0;
}

int parameters_flag(const struct evkeyvalq *parameters, const char *name, bool *value,
                    struct error *err)
{
    const char *text = parameters_text(parameters, name);

    if (text && !text_in_list("1 true yes 0 false no", text))
        return error_set(err, "%s: '%.64s' is not true or false", name, text);
    if (text)
        *value = text_in_list("1 true yes", text);
    return 0;
}

int parameters_duration(const struct evkeyvalq *parameters, const char *name, usec_t *value,
                        struct error *err)
{
    const char *text = parameters_text(parameters, name);

    if (text && duration_parse(text, value, err) < 0)
        return error_set(err, "%s: %s", name, err->text);
    return 0;
}

int parameters_decimal(const struct evkeyvalq *parameters, const char *name, double *value,
                       struct error *err)
{
    const char *text = parameters_text(parameters, name);

    if (text && decimal_parse(text, value, err) < 0)
        return error_set(err, "%s: %s", name, err->text);
    return 0;
}

int parameters_format(const struct evkeyvalq *parameters, bool *as_csv, struct error *err)
{
    const char *format = parameters_text(parameters, "format");

    if (format && !text_in_list("csv json", format))
        return error_set(err, "format: '%.64s' is not json or csv", format);
    *as_csv = text_equal(format, "csv");
    return 0;
}

int parameters_window(const struct evkeyvalq *parameters, struct window *window, struct error *err)
{
    const char *since = parameters_text(parameters, "since");
    const char *until = parameters_text(parameters, "until");
    usec_t now = clock_wall();

    *window = (struct window){0, FOREVER};
    if (since && time_parse(since, now, &window->since, err) < 0)
        return error_set(err, "since: %s", err->text);
    if (until && time_parse(until, now, &window->until, err) < 0)
        return error_set(err, "until: %s", err->text);
    if (window->since > window->until)
        return error_set(err, "until (%s) is before since (%s)", time_format(window->until).text,
                         time_format(window->since).text);
    window->since = max64(window->since, 0);
    window->until = max64(window->until, 1);
    return 0;
}

int parameters_path_id(const char *path, char id[JOB_TEXT_SIZE], struct error *err)
{
    const char *rest = text_after(path, "/api/v1/"), *slash = rest ? strchr(rest, '/') : NULL;
    size_t length;
    char *decoded = slash ? evhttp_uridecode(slash + 1, 0, &length) : NULL;
    bool valid =
        decoded && length == strlen(decoded) && length > 0 && text_copy(id, JOB_TEXT_SIZE, decoded);

    free(decoded);
    return valid ? 0 : error_set(err, "a job's id is text of 1 to %d bytes", JOB_TEXT_SIZE - 1);
}
