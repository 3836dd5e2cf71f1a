/* `gputally setup toy`, and doctor's check. */
#include <unistd.h>

#include "cli/schedulers.h"

static int setup(const struct setup_request *request, FILE *out, struct error *err)
{
    (void)err;
    fputs("prolog = ", out);
    script_put_program(out, request);
    fputs(" begin\n", out);
    return 0;
}

static void check(const struct doctor *doctor)
{
    const char *queue = getenv("TOY_QUEUE");

    if (queue && access(queue, R_OK) == 0) {
        doctor_say(doctor, LEVEL_OK, "toy_queue", "%s can be read", queue);
    } else if (queue) {
        doctor_say(doctor, LEVEL_FAULT, "toy_no_queue", "%s cannot be read", queue);
        doctor_fix(doctor, "Create it.");
    }
}

const struct scheduler_cli toy_cli = {"toy", .setup = setup, .doctor = check};
