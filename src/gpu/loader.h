/* Loading a driver's library, and where it was looked for. windows/loader.c has its own way. */
#ifndef GPUTALLY_GPU_LOADER_H
#define GPUTALLY_GPU_LOADER_H

#include <stdbool.h>
#include <stddef.h>

#include "util/error.h"

#define LOADER_CACHE "/etc/ld.so.cache"

/* Loads the library for good, and gives the path of its file. */
void *loader_open(const char *name, char *path, size_t size, struct error *err);

/* NULL if the library lacks it. */
void *loader_symbol(void *library, const char *name);

/* The folders that this process searches, in order, with colons between. Returns `out`. */
const char *loader_search_path(char *out, size_t size);

/* The file that the loader's cache gives for that name; false if it gives none. */
bool loader_find_cached(const char *name, char *path, size_t size);

#endif
