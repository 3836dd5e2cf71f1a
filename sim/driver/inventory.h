/* The handles of MIG instances. That of number n is its GPU's, plus n, whatever is there now. */
#ifndef GPUTALLY_SIM_INVENTORY_H
#define GPUTALLY_SIM_INVENTORY_H

#include "gpu/nvidia/nvml_abi.h"
#include "model/cards.h"
#include "model/instances.h"

#include <stddef.h>

/* As gate_device(), for a call that also takes an instance's handle. It makes *handle that of the
 * GPU, and sets *number, which may be NULL, to the instance's or to 0. */
int inventory_enter(enum sim_call call, struct sim_gpu **handle, unsigned *number);

static inline int inventory_gate(enum sim_call call, struct sim_gpu **handle, unsigned *number,
                                 bool arguments_ok)
{
    return arguments_ok ? inventory_enter(call, handle, number) : NV_ERROR_INVALID_ARGUMENT;
}

#endif
