/* gputally doctor: the driver and its GPUs, which is all that there is on Windows. */
#include "cli/doctor/doctor.h"

#include "util/array.h"
#include "util/text.h"

/* The last row is for any other fault. */
static const struct remedy {
    const char *fault, *code, *fix;
} remedies[] = {
    {"no_library", "no_library",
     "Install NVIDIA's display driver (the CUDA toolkit is not enough). A copy of nvml.dll in any "
     "other folder is not used."},
    {"not_loaded", "not_loaded",
     "Look for the GPU in Device Manager, enable it, and reinstall NVIDIA's driver."},
    {"version_mismatch", "version_mismatch",
     "After an upgrade of the driver, reboot. Otherwise that file is left from an older driver: "
     "reinstall NVIDIA's driver."},
    {"no_permission", "no_permission", "Run this as an administrator, as HTCondor's service is."},
    {"no_devices", "no_devices", "Look for the GPU in Device Manager, and enable it."},
    {"hung", "hung", "Check whether nvidia-smi hangs too, and reboot."},
    {NULL, "driver_error", "Check whether nvidia-smi works, and reinstall NVIDIA's driver."},
};

static void check_driver(const struct doctor *doctor)
{
    const char *problem = field_text(doctor->driver, "problem");
    const struct remedy *remedy = remedies;

    if (!*problem) {
        doctor_say(doctor, LEVEL_OK, "driver", "version %s, through %s",
                   field_text(doctor->driver, "version"), field_text(doctor->driver, "library"));
        return;
    }
    while (remedy->fault && !text_equal(remedy->fault, field_text(doctor->driver, "fault")))
        remedy++;
    doctor_say(doctor, LEVEL_FAULT, remedy->code, "%s", problem);
    doctor_fix(doctor, "%s", remedy->fix);
}

static void check_calls(const struct doctor *doctor, size_t index, const json_t *gpu)
{
    const json_t *calls = json_object_get(gpu, "unsupported_calls");

    for (size_t i = 0; i < json_array_size(calls); i++) {
        const char *call = json_string_value(json_array_get(calls, i));
        bool busy = text_equal(call, "samples");

        if (!busy && !text_equal(call, "memory"))
            continue;
        doctor_say(doctor, busy ? LEVEL_FAULT : LEVEL_WARNING, "unsupported",
                   "unsupported on GPU %zu: %s; HTCondor gets no figure for its %s", index, call,
                   busy ? "busy time" : "memory");
        doctor_fix(doctor, "Try a newer driver. Some GPUs do not support this at all.");
    }
}

static void check_gpus(struct doctor *doctor)
{
    const json_t *gpus = json_object_get(doctor->driver, "gpus");
    size_t good = 0;

    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);
        const char *health = field_text(gpu, "health");

        doctor->check = text_equal(health, "good") ? "calls" : "gpus";
        if (text_equal(health, "good")) {
            good++;
            check_calls(doctor, i, gpu);
        } else if (text_equal(health, "untried")) {
            doctor_say(doctor, LEVEL_NOTE, "gpu_untried",
                       "GPU %zu was not checked, because another GPU hangs", i);
        } else {
            doctor_say(doctor, LEVEL_FAULT,
                       text_equal(health, "failed") ? "gpu_failed" : "gpu_hung", "GPU %zu: %s", i,
                       field_text(gpu, "problem"));
            doctor_fix(doctor, "Look for nvlddmkm in the System event log, and reboot.");
        }
    }
    doctor->check = "gpus";
    if (good > 0)
        doctor_say(doctor, LEVEL_OK, "gpus", "%zu of %zu answer", good, json_array_size(gpus));
}

int verb_doctor(struct cli *cli, int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    static struct notes notes;
    struct doctor doctor = {.cli = cli, .notes = &notes, .check = "driver"};
    bool as_json = false;

    while (cli_option(cli, argc, argv, options) != -1)
        as_json = true;
    if (cli_no_arguments(cli, argc, argv))
        return EXIT_USAGE;
    if (!(doctor.driver = doctor.probe = doctor_probe()))
        return cli_fail("out of memory");
    check_driver(&doctor);
    check_gpus(&doctor);

    int status = doctor_print(&doctor, as_json);
    json_decref(doctor.probe);
    return status;
}
