/* What to say of an id that is no job on record. */
#include "api/pending.h"
#include "api/queries.h"
#include "util/text.h"

int query_explain_absence(const struct source *source, const struct job_filter *filter,
                          const char *noun, json_t **answer, struct error *err)
{
    const char *id = text_or_empty(filter->id);
    struct job_label label;
    int is_array = store_find_array(source->store, id, filter->scope, filter->only, &label, err);

    if (is_array < 0)
        return 500;
    if (is_array && !filter->key)
        return error_status(
            err, 404, "%s is an array, not one job: `gputally job --array %s` sums up its tasks",
            id, id);
    if (!filter->key && pending_explain(source->pending, id, filter->scope, source->viewer, err)) {
        *answer = json_pack("{s:b}", "pending", true);
        return 404;
    }
    return error_status(err, 404, "unknown %s '%.128s': %s %s has no record of it%s", noun, id,
                        store_is_hub(source->store) ? "the hub" : "node", source->node,
                        filter->only.name ? " among your jobs" : "");
}
