/* NVML leaves a card that has failed to start out of its count. Only the PCI bus shows it. */
#ifndef GPUTALLY_GPU_NVIDIA_NVML_MISSING_H
#define GPUTALLY_GPU_NVIDIA_NVML_MISSING_H

#include "gpu/nvidia/nvml_library.h"
#include "gpu/pci.h"

/* Finds the cards that the library should have counted beside its `listed`. Returns their number.
 */
int nvml_missing_find(const struct nvml *nvml, int listed,
                      struct pci_card missing[GPU_MAX_DEVICES]);

#endif
