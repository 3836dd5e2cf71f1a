/* What has happened to devices, in a job's report and as a list of its own. */
#include "api/queries.h"
#include "util/json.h"

#define USUAL_LIMIT 100
#define MOST_LISTED 1000

struct listing {
    const struct source *source;
    json_t *events;
};

struct object incidents_object(const struct source *source, const struct incident *incident,
                               const struct device *device)
{
    struct object object = object_new();
    int64_t kind = incident->kind;
    char text[160];

    object_set(&object, "time", json_time(incident->wall));
    object_set(&object, "kind", json_string(incident_kind_name(kind)));
    object_set(&object, "uuid", json_text(device ? device->uuid : NULL));
    object_set(&object, "node",
               json_text(!device         ? NULL
                         : *device->node ? device->node
                                         : source->node));
    object_set(&object, "index", json_count(device ? device->index : UNKNOWN, UNKNOWN));
    object_set(&object, "instance", json_count(device ? device->instance : UNKNOWN, UNKNOWN));
    object_set(&object, "text",
               json_string(incident_describe(kind, incident->number, text, sizeof(text))));
    if (kind == INCIDENT_XID)
        object_set(&object, "xid", json_integer(incident->number));
    else if (kind >= INCIDENT_UNCORRECTED && kind <= INCIDENT_REMAPPED)
        object_set(&object, "count", json_integer(incident->number));
    return object;
}

static int add_event(const struct incident *incident, const struct device *device, void *arg)
{
    struct listing *listing = arg;
    struct object object = incidents_object(listing->source, incident, device);

    array_add(&listing->events, object_done(&object));
    return listing->events ? 0 : -1;
}

/* They name no job and no user, so a private site shows them to all. */
int query_incidents(const struct source *source, const struct evkeyvalq *parameters,
                    json_t **answer, struct error *err)
{
    struct listing listing = {source, NULL};
    int64_t limit = USUAL_LIMIT;
    struct window window;

    if (parameters_window(parameters, &window, err) < 0 ||
        parameters_integer(parameters, "limit", 1, MOST_LISTED, &limit, err) < 0)
        return 400;
    listing.events = json_array();
    if (store_each_incident(source->store, window, limit, add_event, &listing, err) < 0) {
        json_decref(listing.events);
        return 500;
    }
    error_memory(err);
    return (*answer = json_pack("{s:o}", "events", listing.events)) ? 200 : 500;
}
