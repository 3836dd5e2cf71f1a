/* The devices: which of the driver's indices each has, what people call them, and their health. */
#ifndef GPUTALLY_ENGINE_DEVICES_H
#define GPUTALLY_ENGINE_DEVICES_H

#include "engine/context.h"

enum gpu_health {
    HEALTH_GOOD,
    HEALTH_STALE,
    HEALTH_FAILED,
};

/* Whether a device may be given new work, and if not why. */
struct standing {
    bool fit;
    const char *health;  /* good, unhealthy, failed, stale, detached or withdrawn */
    const char *warning; /* of something that does not make it unfit; or NULL */
    char problem[700];
};

struct device_list {
    int64_t keys[GPU_MAX_DEVICES];
    size_t count;
};

/* Makes a struct gpu for each of the ledger's devices. */
int devices_load(struct engine *engine);
void devices_unload(struct engine *engine);

/* Whether it is held, or someone is on it. */
bool gpu_is_active(const struct gpu *gpu);
bool gpu_is_reachable(const struct engine *engine, const struct gpu *gpu);
/* NULL unless the driver has an index for it. */
const struct gpu_identity *gpu_identity(const struct engine *engine, const struct gpu *gpu);
/* The present device after that one, or the first for NULL, by index and instance. */
struct gpu *devices_next(const struct engine *engine, const struct gpu *gpu);
/* The one that a request means, or NULL. */
struct gpu *devices_asked(const struct engine *engine, const struct gpu_request *request);
/* An instance's GPU; any other device itself. */
struct gpu *instances_whole(const struct engine *engine, const struct gpu *gpu);
/* Whether any GPU is in MIG mode. */
bool instances_exist(const struct engine *engine);
enum gpu_health devices_health(const struct engine *engine, const struct gpu *gpu,
                               const char **why);

/* ---- The driver, and its indices ---- */

/* From the last attempt to open it. */
const struct gpu_driver *devices_driver(const struct engine *engine);
void devices_set_driver(struct engine *engine, const struct gpu_driver *driver);
/* Why no device can be measured; NULL if some can. */
const char *devices_problem(const struct engine *engine);
/* Whether a call on that index, or GPU_NO_DEVICE, has yet to return. */
bool devices_is_stuck(const struct engine *engine, int index);
void devices_set_stuck(struct engine *engine, int index, bool stuck);
bool devices_are_detached(const struct engine *engine);
/* The daemon keeps off the driver, for that reason; or with NULL no longer does. */
void devices_detach(struct engine *engine, const char *why);
/* The process that had attached them has gone. */
void devices_drop(struct engine *engine);
/* Those that have failed are to be tried again at once. */
void devices_retry(struct engine *engine);
bool devices_wants_attaching(const struct engine *engine, int index);
bool devices_all_failed(const struct engine *engine);
void devices_take_identity(struct engine *engine, int index, const struct gpu_identity *identity);
void devices_note_answer(struct engine *engine, struct gpu *gpu, usec_t now);
void devices_note_failure(struct engine *engine, int index, bool lost, const char *why);
/* A batch has attached devices, or was cut short. */
void devices_note_slow(struct engine *engine);

/* ---- Matching those to devices. The first two move every struct gpu. ---- */

/* Then calls greet(), unless it is NULL, with each that has been attached since the last such. */
void devices_match(struct engine *engine, void (*greet)(struct engine *engine, struct gpu *gpu));
/* Returns whether it has matched the devices again. */
bool instances_take(struct engine *engine, const struct gpu_reply *reply,
                    const struct gpu_instance *instances);
/* Takes off the node's list the devices that have gone for good, or that instances stand for. Each
 * is given to evict() first, and stays while it is held. Those that stay get an index that no other
 * has. */
void devices_retire(struct engine *engine, void (*evict)(struct engine *engine, struct gpu *gpu));

/* ---- From people's and schedulers' words to devices ---- */

/* Reads a list such as job_facts.gpus. A GPU that has instances means them all. While the driver is
 * away, an index is taken on trust. */
int devices_parse(struct engine *engine, const char *text, struct device_list *list,
                  struct error *err);
/* The same, but a number is a position among the present devices. */
int devices_parse_positions(struct engine *engine, const char *text, struct device_list *list,
                            struct error *err);
/* The same for an admin: a GPU that has instances is meant as a whole, one that has left the node
 * can be named by its UUID, and nothing is taken on trust. */
int devices_parse_known(struct engine *engine, const char *text, struct device_list *list,
                        struct error *err);
/* If the list may name an instance that is newer than the last listing, asks for a look for it. */
bool instances_look_for(struct engine *engine, const char *list);
bool device_is_called(const struct device *device, const char *word);
bool device_list_has(const struct device_list *list, int64_t key);
int device_list_add(struct device_list *list, int64_t key, struct error *err);

/* ---- Ailments, and being out of service ---- */

void vitals_take(struct engine *engine, struct gpu *gpu, const struct gpu_vitals *vitals,
                 usec_t now);
void vitals_take_xid(struct engine *engine, struct gpu *gpu, const struct gpu_xid *xid,
                     usec_t since, usec_t now);
/* Records which devices have stopped answering, and which answer again. */
void vitals_review(struct engine *engine);
/* `reason` may be NULL. */
void vitals_withdraw(struct engine *engine, struct gpu *gpu, const char *reason);
/* Also its instances. Its uncorrected errors so far no longer make it unfit. */
void vitals_restore(struct engine *engine, struct gpu *gpu);
/* The condition, its own or its GPU's, that says it is out of service; or NULL. */
const struct condition *vitals_withdrawal(const struct engine *engine, const struct gpu *gpu);
struct standing vitals_standing(const struct engine *engine, const struct gpu *gpu);

#endif
