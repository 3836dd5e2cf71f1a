/* doctor's check of the toy GPU. */
#include "cli/doctor/doctor.h"

static void check(const struct doctor *doctor)
{
    if (field_find(doctor->driver, "gpus", "uuid", "TOY-0001"))
        doctor_say(doctor, LEVEL_OK, "toy_gpu", "TOY-0001 is measured");
}

const struct vendor_doctor toy_doctor = {.check = check};
