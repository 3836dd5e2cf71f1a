/* What may be shown is listed, rather than what may not, so that a new field is private until
 * someone decides otherwise. */
#include "api/privacy.h"

#include "util/field.h"
#include "util/json.h"
#include "util/text.h"

#define OPEN_IN_TENANT  "scheduler holds intrudes memory_bytes idle_seconds"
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

static json_t *mask_others(json_t *entries, const char *open, const struct viewer *viewer)
{
    json_t *shown = json_array(), *entry;
    size_t i;

    json_array_foreach(entries, i, entry)
        array_add(&shown, viewer_is(viewer, field_text_or_null(entry, "user")) ? json_incref(entry)
                                                                               : mask(entry, open));
    return shown;
}

static json_t *own_holders(json_t *tenants, const struct viewer *viewer)
{
    json_t *ids = json_array(), *tenant;
    size_t i;

    json_array_foreach(tenants, i, tenant)
        if (field_is(tenant, "holds") && viewer_is(viewer, field_text_or_null(tenant, "user")))
            array_add(&ids, json_text(field_text_or_null(tenant, "id")));
    return ids;
}

json_t *privacy_gpu(json_t *gpu, const struct viewer *viewer)
{
    json_t *tenants = json_object_get(gpu, "tenants");

    if (viewer->sees_all)
        return json_incref(gpu);

    struct object object = object_copy(gpu);
    object_set(&object, "jobs", own_holders(tenants, viewer));
    object_set(&object, "tenants", mask_others(tenants, OPEN_IN_TENANT, viewer));
    return object_done(&object);
}

json_t *privacy_leases(json_t *leases, const struct viewer *viewer)
{
    if (viewer->sees_all || !leases)
        return json_incref(leases);

    struct object object = object_copy(leases);
    object_set(&object, "leases",
               mask_others(json_object_get(leases, "leases"), OPEN_IN_LEASE, viewer));
    object_set(&object, "waiting",
               mask_others(json_object_get(leases, "waiting"), OPEN_IN_WAITING, viewer));
    return object_done(&object);
}
