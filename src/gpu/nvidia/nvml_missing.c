#include "gpu/nvidia/nvml_missing.h"

#include <stdio.h>

#include "gpu/nvidia/nvml.h"
#include "util/text.h"

/* Takes those that the library lists out of `cards`, and marks the others of their models. Returns
 * how many are left. */
static int strike_listed(const struct nvml *nvml, int listed, struct pci_card *cards, int count)
{
    for (int index = 0; index < listed; index++) {
        struct nvml_pci_info pci = {0};
        char address[sizeof(cards->address)];
        void *device;
        int kept = 0;

        if (NVML(nvml->handle, (unsigned)index, &device) != NV_SUCCESS ||
            NVML(nvml->pci, device, &pci) != NV_SUCCESS)
            continue;
        snprintf(address, sizeof(address), "%04x:%02x:%02x.0", pci.domain, pci.bus, pci.device);
        for (int i = 0; i < count; i++) {
            cards[i].computes |= cards[i].model == pci.device_id >> 16;
            if (!text_equal(cards[i].address, address))
                cards[kept++] = cards[i];
        }
        count = kept;
    }
    return count;
}

int nvml_missing_find(const struct nvml *nvml, int listed, struct pci_card missing[GPU_MAX_DEVICES])
{
    int on_bus =
            pci_list_gpus(nvidia_vendor.pci_id, nvidia_vendor.module, missing, GPU_MAX_DEVICES),
        count = 0;
    int left = on_bus > listed ? strike_listed(nvml, listed, missing, on_bus) : on_bus;

    /* With none struck, all are listed, or this is not the bus that the library's cards are on. */
    if (left == on_bus)
        return 0;
    /* A card with no driver may be an old one for the console, which this driver never takes. */
    for (int i = 0; i < left; i++)
        if (missing[i].bound ? pci_nvidia_is_ours(&missing[i]) : missing[i].computes)
            missing[count++] = missing[i];
    /* Those that are listed but do not answer have their indices already. */
    return (int)max64(count - (listed - (on_bus - left)), 0);
}
