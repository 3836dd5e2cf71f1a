/* Who can read a daemon's books, and why. */
#include "cli/doctor/doctor.h"
#include "util/field.h"

static void check(const struct doctor *doctor, const json_t *health)
{
    const json_t *privacy = json_object_get(health, "privacy");
    const char *problem = field_text(privacy, "problem");
    bool private = field_is(privacy, "private");
    const char *seen = private ? "users see only their own jobs" : "users see all jobs";

    if (*problem) {
        doctor_say(doctor, LEVEL_WARNING, "privacy_unknown",
                   "%s, %s; the scheduler cannot be asked whether it hides jobs: %s", seen,
                   private ? "to be safe" : "as before", problem);
        doctor_fix(doctor,
                   "Let the daemon's account read the scheduler's configuration and run its "
                   "commands, or set private to yes or no under [privacy]. Then reload it.");
    } else if (privacy) {
        doctor_say(doctor, LEVEL_OK, "privacy", "%s: %s", seen, field_text(privacy, "reason"));
    }
    if (field_is(health, "public"))
        doctor_say(
            doctor, LEVEL_NOTE, "hub_public", "%s",
            private
                ? "public = yes has no effect, since the site is private"
                : "public = yes, so anyone who can reach the hub's port can read all of its data");
}

void doctor_check_privacy(const struct doctor *doctor)
{
    check(doctor, doctor->health);
}

void doctor_check_hub_privacy(const struct doctor *doctor)
{
    check(doctor, doctor->hub);
}
