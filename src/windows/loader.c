/* gpu/loader.h. nvml.dll is only ever loaded by its whole path, so a file of that name in the
 * working directory, beside the program or on PATH is never run. */
#include "gpu/loader.h"

#include <stdio.h>
#include <windows.h>

#include "util/text.h"
#include "windows/platform.h"

#define MOST_COPIES 32
#define DLL         L"nvml.dll"

enum {
    SYSTEM,       /* drivers since about 2019 */
    NVSMI,        /* older ones */
    DRIVER_STORE, /* on some machines, the only copy that works */
    PLACES,
};

/* Of folders. The last part of a place may be a pattern; an unknown place is empty. */
struct paths {
    size_t count;
    wchar_t at[MOST_COPIES][PLATFORM_PATH];
};

static bool is_absolute(const wchar_t *path)
{
    return path[0] && path[1] == L':' && path[2] == L'\\';
}

static void find_places(struct paths *places)
{
    wchar_t system[MAX_PATH] = L"", programs[MAX_PATH] = L"";
    DWORD size = sizeof(programs);

    GetSystemDirectoryW(system, ARRAYSIZE(system));
    GetEnvironmentVariableW(L"ProgramW6432", programs, ARRAYSIZE(programs));
    if (!is_absolute(programs))
        RegGetValueW(HKEY_LOCAL_MACHINE, L"SOFTWARE\\Microsoft\\Windows\\CurrentVersion",
                     L"ProgramFilesDir", RRF_RT_REG_SZ, NULL, programs, &size);
    swprintf(places->at[SYSTEM], PLATFORM_PATH, L"%ls", system);
    swprintf(places->at[NVSMI], PLATFORM_PATH, L"%ls\\NVIDIA Corporation\\NVSMI", programs);
    swprintf(places->at[DRIVER_STORE], PLATFORM_PATH, L"%ls\\DriverStore\\FileRepository\\nv*",
             system);
    for (places->count = 0; places->count < PLACES; places->count++)
        if (!is_absolute(places->at[places->count]))
            places->at[places->count][0] = L'\0';
}

const char *loader_search_path(char *out, size_t size)
{
    static struct paths places;
    char place[3 * PLATFORM_PATH];

    find_places(&places);
    out[0] = '\0';
    for (size_t i = 0; i < places.count; i++)
        if (*platform_utf8(place, sizeof(place), places.at[i]))
            text_append(out, size, "%s%s", *out ? "; " : "", place);
    text_copy(out, size, out);
    return out;
}

static void add_copies(struct paths *copies, const wchar_t *place)
{
    const wchar_t *last = wcsrchr(place, L'\\');
    WIN32_FIND_DATAW folder;
    HANDLE search = last ? FindFirstFileW(place, &folder) : INVALID_HANDLE_VALUE;

    if (search == INVALID_HANDLE_VALUE)
        return;
    do {
        if (copies->count == MOST_COPIES)
            break;

        wchar_t *path = copies->at[copies->count];
        swprintf(path, PLATFORM_PATH, L"%.*ls\\%ls\\" DLL, (int)(last - place), place,
                 folder.cFileName);
        copies->count += GetFileAttributesW(path) != INVALID_FILE_ATTRIBUTES;
    } while (FindNextFileW(search, &folder));
    FindClose(search);
}

static HMODULE load(const wchar_t *file, char *path, size_t size, struct error *err)
{
    char name[3 * PLATFORM_PATH];

    text_copy(path, size, platform_utf8(name, sizeof(name), file));

    HMODULE library =
        LoadLibraryExW(file, NULL, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_SYSTEM32);
    if (!library)
        platform_error(err, name);
    return library;
}

/* NVML counts its starts, so the caller's own does no harm. */
static bool starts(HMODULE library)
{
    int (*init)(void) = (int (*)(void))(void (*)(void))GetProcAddress(library, "nvmlInit_v2");

    return init && init() == 0;
}

/* A copy can outlive its driver, so one that does not start gives way to one that does. If none
 * does, the first is returned for the caller to find out why. */
void *loader_open(const char *name, char *path, size_t size, struct error *err)
{
    static struct paths places, copies;
    const wchar_t *fallback = NULL;
    struct error broken = {""};
    char looked[400];

    (void)name; /* only NVML is asked for, and Windows has its own name for that */
    find_places(&places);
    copies.count = 0;
    for (size_t i = 0; i < places.count; i++)
        add_copies(&copies, places.at[i]);
    for (size_t i = 0; i < copies.count; i++) {
        HMODULE library = load(copies.at[i], path, size, *broken.text ? NULL : &broken);

        if (library && (copies.count == 1 || starts(library)))
            return library;
        if (library && !fallback)
            fallback = copies.at[i];
        if (library)
            FreeLibrary(library);
    }
    if (fallback)
        return load(fallback, path, size, err);
    path[0] = '\0';
    error_format(err, 0, "%s%slooked for nvml.dll in %s", broken.text, *broken.text ? "; " : "",
                 loader_search_path(looked, sizeof(looked)));
    return NULL;
}

void *loader_symbol(void *library, const char *name)
{
    return (void *)GetProcAddress(library, name);
}
