/* The table of vendors' checks. */
#include "cli/doctor/doctor.h"

#define VENDOR(name) extern const struct vendor_doctor name##_doctor;
#include "gpu/all.h"
#undef VENDOR

const struct vendor_doctor *const vendor_doctors[] = {
#define VENDOR(name) &name##_doctor,
#include "gpu/all.h"
};
