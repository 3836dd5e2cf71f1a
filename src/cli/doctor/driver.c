/* Whether the driver can be used, and whether this shell and the daemon agree on that. */
#include "cli/doctor/doctor.h"
#include "util/text.h"

static void explain_fault(const struct doctor *doctor)
{
    for (int vendor = gpu_vendor_count - 1; vendor >= 0; vendor--)
        if (vendor_doctors[vendor]->explain_fault && vendor_doctors[vendor]->explain_fault(doctor))
            return;
}

/* A cluster's nodes all run the daemon. If this one should have GPUs, the hub's checks say so. */
static bool is_cpu_node(const struct doctor *doctor)
{
    return gpu_vendor_with_cards() < 0 && doctor->hub &&
           text_in_list("no_library not_loaded", field_text(doctor->driver, "fault"));
}

static void compare_views(const struct doctor *doctor)
{
    const json_t *ours = doctor->probe, *theirs = doctor->driver;
    const char *library = field_text(ours, "library"), *fault = field_text(ours, "fault");

    if (!ours || (text_equal(fault, field_text(theirs, "fault")) &&
                  text_equal(library, field_text(theirs, "library"))))
        return;
    if (text_equal(fault, "none"))
        doctor_say(doctor, LEVEL_NOTE, "environment_differs",
                   "this shell loads %s, which works; the daemon does not load it", library);
    else
        doctor_say(doctor, LEVEL_NOTE, "environment_differs",
                   "only in this shell, and not for the daemon: %s", field_text(ours, "problem"));
    if (text_equal(fault, "none") && *field_text(theirs, "problem"))
        doctor_fix(doctor, "Give the daemon the same LD_LIBRARY_PATH as this shell, and access to "
                           "the devices. It tries the driver again at least once a minute.");
}

void doctor_check_driver(const struct doctor *doctor)
{
    if (field_is(doctor->driver, "detached")) {
        doctor_say(doctor, LEVEL_FAULT, "driver_detached",
                   "nothing is measured, because `gputally gpu detach` has closed the driver");
        doctor_fix(doctor, "When your work on the GPUs is done, run `gputally gpu attach`.");
        return;
    }
    if (is_cpu_node(doctor))
        doctor_say(doctor, LEVEL_NOTE, "cpu_node", "this node has no GPU, so it needs no driver");
    else if (!doctor->driver || *field_text(doctor->driver, "problem"))
        explain_fault(doctor);
    else if (!*field_text(doctor->driver, "library"))
        doctor_say(doctor, LEVEL_OK, "driver", "%s", field_text(doctor->driver, "version"));
    else
        doctor_say(doctor, LEVEL_OK, "driver", "version %s, through %s",
                   field_text(doctor->driver, "version"), field_text(doctor->driver, "library"));
    for (int vendor = 0; vendor < gpu_vendor_count; vendor++)
        if (vendor_doctors[vendor]->check_driver)
            vendor_doctors[vendor]->check_driver(doctor);
    compare_views(doctor);
}
