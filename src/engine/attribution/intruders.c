/* A process on a GPU that someone else holds. It goes into both reports. If the GPU is leased,
 * nothing but good manners keeps it off, so its owner is told, and the site may have it signalled.
 */
#include <stdio.h>

#include "engine/attribution/state.h"
#include "util/text.h"

/* Never root's process, nor one whose owner is in doubt, nor the holder's own. */
static int signal_for(const struct engine *engine, const struct tenant *tenant,
                      const struct job *holder)
{
    bool certain = tenant->uid != NO_UID && tenant->uid != 0 && holder->label.uid != UNKNOWN &&
                   holder->label.uid != (int64_t)tenant->uid && !tenant->mps_server;

    return certain && engine->host.proc_driver_pids_are_ours()
               ? engine->config->leases.intruder_signal
               : 0;
}

static void warn(struct engine *engine, const struct device *device, const struct tenant *tenant,
                 const struct job *intruder, const struct job *holder)
{
    struct notice notice = {tenant->id, signal_for(engine, tenant, holder), ""};
    char user[USER_NAME_SIZE], id[JOB_TEXT_SIZE], whose[sizeof(user) + sizeof(id) + 4];

    snprintf(whose, sizeof(whose), "%s (%s)",
             text_printable(user, sizeof(user), holder->label.user),
             text_printable(id, sizeof(id), holder->label.id));
    if (engine->config->privacy.private && holder->label.uid != (int64_t)tenant->uid)
        TEXT_COPY(whose, "another user");
    snprintf(notice.text, sizeof(notice.text),
             "\r\n\agputally: your process %d is on GPU %s of %s, which is leased to %s. %s\r\n"
             "For a GPU of your own, use: gputally run --gpus 1 -- COMMAND\r\n",
             (int)tenant->id.pid, device_label(device).text, engine->config->node.name, whose,
             notice.signal ? "It is being stopped." : "Please stop it.");
    engine_warn(engine, "process %d of %s is on GPU %s, which is leased to %s (%s)%s%s",
                (int)tenant->id.pid, intruder->label.user, device_label(device).text,
                holder->label.user, holder->label.id,
                notice.signal ? "; sending it the signal " : "",
                notice.signal ? strsignal(notice.signal) : "");
    if (array_reserve(&engine->effects.notices, 1) == 0)
        *array_push(&engine->effects.notices) = notice;
}

void intruders_notice(struct engine *engine, struct gpu *gpu)
{
    const struct device *device = gpu->device;

    ARRAY_FOREACH(tenant, &gpu->occupancy->tenants) {
        const struct job *intruder = ledger_job(engine->ledger, tenant->job);
        const struct claim *presence = device_open_claim(device, CLAIM_PRESENCE, tenant->job);

        if (tenant->gone_at || !tenant->party || !intruder || !presence ||
            device_open_claim(device, CLAIM_HOLD, tenant->job))
            continue;
        ARRAY_FOREACH(hold, &device->claims) {
            const struct job *holder = ledger_job(engine->ledger, hold->job);

            /* Keys rise, so this finds each holder once. A measuring run was given nothing to
             * intrude on. */
            if (hold->kind != CLAIM_HOLD || hold->to != FOREVER || !holder ||
                holder->holds_where_seen || holder->key <= tenant->intruded_on)
                continue;
            tenant->intruded_on = holder->key;
            ledger_add_intrusion(engine->ledger, device, holder, intruder,
                                 max64(hold->from, presence->from));
            if (holder->leased && tenant->id.start)
                warn(engine, device, tenant, intruder, holder);
        }
    }
}
