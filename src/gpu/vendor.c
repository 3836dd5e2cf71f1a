#include "gpu/vendor.h"

#include <strings.h>

#include "gpu/pci.h"

#define VENDOR(name) extern const struct gpu_vendor name##_vendor;
#include "gpu/all.h"
#undef VENDOR

const struct gpu_vendor *const gpu_vendors[] = {
#define VENDOR(name) &name##_vendor,
#include "gpu/all.h"
};
const int gpu_vendor_count = COUNT_OF(gpu_vendors);
_Static_assert(COUNT_OF(gpu_vendors) <= GPU_MAX_VENDORS, "too many vendors");

int gpu_vendor_of(const char *uuid)
{
    int vendor = gpu_vendor_count - 1;

    while (vendor > 0 && !gpu_vendors[vendor]->has_uuid(uuid))
        vendor--;
    return vendor;
}

bool config_is_uuid(const char *text)
{
    for (int vendor = 0; vendor < gpu_vendor_count; vendor++) {
        const char *const *prefixes = gpu_vendors[vendor]->prefixes;

        for (size_t i = 0; i < COUNT_OF(gpu_vendors[0]->prefixes) && prefixes[i]; i++)
            if (strncasecmp(text, prefixes[i], strlen(prefixes[i])) == 0)
                return true;
    }
    return false;
}

int gpu_vendor_with_cards(void)
{
    for (int vendor = 0; vendor < gpu_vendor_count; vendor++)
        if (pci_count_gpus(gpu_vendors[vendor]->pci_id, gpu_vendors[vendor]->module) > 0)
            return vendor;
    return -1;
}

int gpu_vendor_number(const struct gpu_vendor *vendor)
{
    int number = 0;

    while (number < gpu_vendor_count - 1 && gpu_vendors[number] != vendor)
        number++;
    return number;
}
