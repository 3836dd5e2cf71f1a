#include "cli/state_dir.h"

#include <stdio.h>
#include <unistd.h>

#include "api/spool.h"
#include "util/text.h"

/* Each link leads to a folder within the state directory. */
static bool follow(const char *socket, const char *suffix, const char *otherwise,
                   char folder[PATH_MAX])
{
    char link[PATH_MAX];

    snprintf(link, sizeof(link), "%s%s", socket, suffix);

    ssize_t length = readlink(link, folder, PATH_MAX - 1);
    char *slash = length > 0 ? memrchr(folder, '/', (size_t)length) : NULL;
    if (slash)
        *slash = '\0';
    else
        snprintf(folder, PATH_MAX, "%s", otherwise);
    return slash;
}

bool state_dir_of_node(const struct config *config, const char *socket, char folder[PATH_MAX])
{
    return follow(socket, SPOOL_SUFFIX, config->node.state_dir, folder) ||
           text_equal(socket, config->node.socket);
}

bool state_dir_of_hub(const struct config *config, const char *socket, char folder[PATH_MAX])
{
    return follow(socket, "." CONFIG_HUB_BOOKS, config->hub.state_dir, folder) ||
           text_equal(socket, config->hub.socket);
}
