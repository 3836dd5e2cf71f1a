/* Stand-ins for what needs the daemon, or Linux, so that the shared files need no conditions. */
#include "cli/client.h"
#include "gpu/amd/amdgpu.h"
#include "gpu/pci.h"
#include "gpu/worker.h"
#include "util/text.h"

int client_request(const char *socket_path, const char *target, const json_t *body, usec_t timeout,
                   json_t **answer, struct error *err)
{
    (void)socket_path, (void)target, (void)body, (void)timeout;
    *answer = NULL;
    return error_set(err, "gputallyd runs only on Linux");
}

bool worker_doze(int from, usec_t until)
{
    (void)from, (void)until;
    return false;
}

void worker_nudge(void)
{
    /* Only the daemon posts a lookout. */
}

void pci_place(unsigned domain, unsigned bus, unsigned device, char *place, size_t size)
{
    (void)domain, (void)bus, (void)device;
    text_copy(place, size, "");
}

int pci_list_gpus(unsigned vendor, const char *driver, struct pci_card *cards, int most)
{
    (void)vendor, (void)driver, (void)cards, (void)most;
    return 0;
}

bool pci_nvidia_is_ours(const struct pci_card *card)
{
    (void)card;
    return false;
}

/* It is only ever asked to open. */
static enum gpu_result open_nothing(const struct gpu_request *request, union gpu_answer *answer,
                                    size_t *size)
{
    (void)request;
    answer->driver = (struct gpu_driver){.fault = FAULT_NO_LIBRARY, .problem = "amdgpu is Linux's"};
    *size = sizeof(answer->driver);
    return GPU_OK;
}

static bool has_no_uuid(const char *uuid)
{
    (void)uuid;
    return false;
}

const struct gpu_vendor amd_vendor = {"amd", .call = open_nothing, .has_uuid = has_no_uuid};
