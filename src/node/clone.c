#include "node/clone.h"

#include "node/books.h"
#include "node/driver.h"
#include "util/text.h"

void clone_suspect(struct node *node)
{
    struct engine *engine = node->engine;
    struct ledger *ledger = engine->ledger;
    bool has_gpus = false;

    ARRAY_FOREACH(device, &ledger->devices)
        has_gpus |= (*device)->uuid[0];
    engine->awaits_devices =
        has_gpus && ledger->node[0] && !text_equal(ledger->node, node->config.node.name);
    node->loaded_devices = (int64_t)ledger->devices.count;
    if (!engine->awaits_devices)
        TEXT_COPY(ledger->node, node->config.node.name);
}

bool clone_check(struct node *node)
{
    struct engine *engine = node->engine;
    bool old = false, new = false;
    char owner[NODE_NAME_SIZE], aside[PATH_MAX];
    struct error err;

    if (!engine->awaits_devices)
        return false;
    ARRAY_FOREACH(gpu, &engine->gpus) {
        const struct gpu_identity *identity = gpu_identity(engine, gpu);

        if (identity && identity->uuid[0] && text_equal(identity->uuid, gpu->device->uuid))
            *(gpu->key <= node->loaded_devices ? &old : &new) = true;
    }
    TEXT_COPY(owner, engine->ledger->node);
    if (old) {
        log_info("this node was called %s, and keeps its books", owner);
        TEXT_COPY(engine->ledger->node, node->config.node.name);
    }
    if (old || !new)
        return false;
    if (books_begin_anew(node, aside, &err) < 0) {
        log_error("%s", err.text);
        node_fail(node, "the ledger is another machine's, and a new one cannot be begun");
        return true;
    }
    log_warning("the ledger belonged to %s, which has other GPUs, so this machine is a clone. It "
                "starts a new ledger; the copied one is now in %s",
                owner, aside);
    /* What the engine has to say is of the other machine's GPUs. */
    array_free(&engine->effects.log);
    node->is_clone = true;
    clone_suspect(node);
    driver_restart(node);
    return true;
}
