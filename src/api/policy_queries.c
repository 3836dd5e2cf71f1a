/* Policy's answers that are read from the store. */
#include "api/queries.h"
#include "policy/answers.h"
#include "util/config_sections.h"

static struct policy_books books_of(const struct source *source, const struct config *config)
{
    return policy_books_of(config, !store_is_hub(source->store), source->store);
}

int query_replay(const struct source *source, const struct evkeyvalq *parameters, json_t **answer,
                 struct error *err)
{
    struct config trial = *source->config;
    struct policy_books books = books_of(source, &trial);
    struct window window = {0, FOREVER};
    char keys[] = REPLAYED_KEYS, *rest = NULL;
    const char *sections = parameters_text(parameters, "sections");
    bool assume = false;

    if (parameters_window(parameters, &window, err) < 0 ||
        parameters_flag(parameters, "assume_waiting", &assume, err) < 0)
        return 400;
    for (char *key = strtok_r(keys, " ", &rest); key; key = strtok_r(NULL, " ", &rest)) {
        const char *value = parameters_text(parameters, key);

        if (value && config_set(&trial, "policy", key, value, err) < 0)
            return error_status(err, 400, "%s: %s", key, err->text);
    }
    if (sections && sections_scan(&trial.sections, sections, err) < 0)
        return error_status(err, 400, "sections: %s", err->text);
    if (trial.policy.idle_stop <= trial.policy.idle_warn)
        return error_status(err, 400, "idle_stop must be longer than idle_warn, or never");
    return (*answer = policy_replay(&books, window, assume, err)) ? 200 : 503;
}

int query_digest(const struct source *source, const struct evkeyvalq *parameters, json_t **answer,
                 struct error *err)
{
    struct policy_books books = books_of(source, source->config);
    struct window window = {0, FOREVER};

    if (parameters_window(parameters, &window, err) < 0)
        return 400;
    return (*answer = policy_digest(&books, min64(window.until, clock_wall()), err)) ? 200 : 503;
}

int query_post_digests(const struct source *source, const struct evkeyvalq *parameters,
                       json_t **answer, struct error *err)
{
    struct policy_books books = books_of(source, source->config);

    (void)parameters;

    int count = policy_post_digests(&books, clock_wall(), err);
    return count >= 0 && (*answer = json_pack("{si}", "posted", count)) ? 200 : 503;
}
