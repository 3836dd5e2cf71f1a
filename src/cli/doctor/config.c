/* The configuration: whether it can be read, and whether the daemons are using it. */
#include <unistd.h>

#include "api/settings.h"
#include "cli/doctor/doctor.h"
#include "util/text.h"

/* `config` is what the daemon's file has now. */
static void compare(const struct doctor *doctor, const json_t *health, const struct config *config)
{
    bool is_hub = health == doctor->hub;
    const json_t *used = json_object_get(health, "settings");
    json_t *written = settings_digests(config, is_hub), *digest;
    const char *section, *program = is_hub ? "gputally-hub" : "gputallyd";
    char changed[256] = "";

    json_object_foreach(written, section, digest)
        if (json_is_object(used) && !json_equal(digest, json_object_get(used, section)))
            text_append(changed, sizeof(changed), "%s[%s]", *changed ? ", " : "",
                        text_equal(section, SETTINGS_NAMED) ? "a section with a name" : section);
    json_decref(written);
    if (!*changed || !text_equal(field_text(health, "version"), GPUTALLY_VERSION))
        return;
    doctor_say(doctor, LEVEL_FAULT, "config_not_applied",
               "%s has changed, but %s still uses the old settings of %s",
               *config->path ? config->path : "the configuration", program, changed);
    doctor_fix(doctor, "Run `systemctl restart %s`. A reload is enough for most keys, but not all.",
               program);
}

void doctor_check_config(const struct doctor *doctor)
{
    const struct cli *cli = doctor->cli;
    const char *ours = cli->config.path, *theirs = field_text(doctor->health, "config");
    const char *wanted = cli->config_flag ? cli->config_flag : CONFIG_DEFAULT_PATH;

    if (*cli->config_error.text) {
        doctor_say(doctor, LEVEL_FAULT, "bad_config", "%s", cli->config_error.text);
        if (access(wanted, R_OK) < 0 && errno == EACCES)
            doctor_fix(doctor, "Let every user read the file, because every command needs it.");
        else
            doctor_fix(doctor, "Correct the file. The daemons do not start until you do.");
        doctor_fix(doctor, "The checks below use the default settings.");
        return;
    }
    doctor_say(doctor, LEVEL_OK, "config", "%s", *ours ? ours : "no file; the defaults apply");
    if (!doctor->health)
        return;
    /* A daemon that found no file would read the default one now. */
    if (text_equal(ours, theirs) || (!*theirs && text_equal(ours, CONFIG_DEFAULT_PATH)))
        compare(doctor, doctor->health, &cli->config);
    else
        doctor_say(doctor, LEVEL_NOTE, "config_differs", "the daemon uses %s instead",
                   *theirs ? theirs : "no file");
}

void doctor_check_hub_config(const struct doctor *doctor)
{
    const char *error = doctor->hub_config_error.text;

    if (doctor->hub_config) {
        compare(doctor, doctor->hub, doctor->hub_config);
    } else if (*error && !text_equal(error, doctor->cli->config_error.text)) {
        doctor_say(doctor, LEVEL_FAULT, "bad_config", "%s", error);
        doctor_fix(doctor, "Correct the file. The hub cannot start again until you do.");
    }
}
