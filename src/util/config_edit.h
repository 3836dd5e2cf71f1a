/* Setting a key in the text of a configuration file. Every line that is there stays. */
#ifndef GPUTALLY_UTIL_CONFIG_EDIT_H
#define GPUTALLY_UTIL_CONFIG_EDIT_H

#include <stdbool.h>

/* Whether a line gives the key a value. */
bool config_edit_has(const char *text, const char *section, const char *key);

/* The new text, to be freed; NULL when memory is short. A line that set the key is now a comment.
 */
char *config_edit_set(const char *text, const char *section, const char *key, const char *value);

#endif
