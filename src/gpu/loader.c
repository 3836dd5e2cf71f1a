#include "gpu/loader.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/file.h"
#include "util/text.h"

/* Under a huge limit on descriptors, start-up maps tens of GiB and takes tens of seconds. */
static void limit_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > 4096) {
        limit.rlim_cur = 4096;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

void *loader_open(const char *name, char *path, size_t size, struct error *err)
{
    char wsl[128] = "/usr/lib/wsl/lib/";
    struct link_map *map;

    limit_descriptors();
    text_append(wsl, sizeof(wsl), "%s", name);

    void *library = dlopen(name, RTLD_LAZY);
    if (!library && access(wsl, F_OK) == 0)
        library = dlopen(wsl, RTLD_LAZY);
    if (!library) {
        error_format(err, 0, "%s", dlerror());
    } else if (dlinfo(library, RTLD_DI_LINKMAP, &map) == 0) {
        char *real = realpath(map->l_name, NULL);

        text_copy(path, size, real ? real : map->l_name);
        free(real);
    }
    return library;
}

void *loader_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}

const char *loader_search_path(char *out, size_t size)
{
    void *self = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo need, *info = NULL;

    out[0] = '\0';
    if (self && dlinfo(self, RTLD_DI_SERINFOSIZE, &need) == 0 &&
        (info = malloc(sizeof(need) + need.dls_size))) {
        const Dl_serpath *folders = info->dls_serpath;

        *info = need;
        if (dlinfo(self, RTLD_DI_SERINFO, info) == 0)
            for (unsigned i = 0; i < info->dls_cnt; i++)
                text_append(out, size, "%s%s", i ? ":" : "", folders[i].dls_name);
    }
    free(info);
    if (self)
        dlclose(self);
    text_copy(out, size, out);
    return out;
}

/* Every format of the cache ends in a table of strings, which has each library's whole path. */
bool loader_find_cached(const char *name, char *path, size_t size)
{
    size_t length = 0;
    char *cache = file_load(LOADER_CACHE, 16 << 20, &length, NULL);
    bool found = false;

    for (size_t at = 0; cache && at < length && !found; at += strlen(cache + at) + 1) {
        const char *slash = strrchr(cache + at, '/');

        found = slash && text_equal(slash + 1, name);
        if (found)
            text_copy(path, size, strchr(cache + at, '/'));
    }
    free(cache);
    return found;
}
