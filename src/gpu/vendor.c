#include "gpu/vendor.h"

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

int gpu_vendor_number(const struct gpu_vendor *vendor)
{
    int number = 0;

    while (number < gpu_vendor_count - 1 && gpu_vendors[number] != vendor)
        number++;
    return number;
}
