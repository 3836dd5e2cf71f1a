/* Leases less what a viewer may not see. What may be shown is listed, rather than what may not, so
 * that a new field is private until someone decides otherwise. */
#include "api/live.h"
#include "util/field.h"
#include "util/json.h"

#define OPEN_IN_LEASE   "node scheduler expires idle_seconds gpus"
#define OPEN_IN_WAITING "node place gpus since"

static json_t *mask(json_t *entry, const char *open)
{
    struct object object = object_new();
    const char *name;
    json_t *value;

    json_object_foreach(entry, name, value)
        object_set(&object, name, text_in_list(open, name) ? json_incref(value) : json_null());
    return object_done(&object);
}

static void mask_others(struct object *leases, const char *name, const char *open,
                        const struct viewer *viewer)
{
    json_t *shown = json_array(), *entry;
    size_t i;

    json_array_foreach(json_object_get(leases->json, name), i, entry)
        array_add(&shown, viewer_sees(viewer, field_text(entry, "user")) ? json_incref(entry)
                                                                         : mask(entry, open));
    object_set(leases, name, shown);
}

json_t *privacy_leases(json_t *leases, const struct viewer *viewer)
{
    struct object object = {leases, false};

    mask_others(&object, "leases", OPEN_IN_LEASE, viewer);
    mask_others(&object, "waiting", OPEN_IN_WAITING, viewer);
    return object_done(&object);
}
