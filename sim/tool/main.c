/* gputally-sim: makes a simulated GPU node, loads it, breaks it and tells the truth about it. */
#include "tool/keys.h"
#include "tool/verbs.h"
#include "tool/versions.h"
#include "util/array.h"
#include "util/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

int verb_misused(struct error *err, const char *why)
{
    error_format(err, 0, "%s", why);
    return VERB_MISUSED;
}

int verb_options(int argc, char **argv, const struct option *options, char **values,
                 struct error *err)
{
    static char present[] = "";

    opterr = 0;
    for (int found, index; (found = getopt_long(argc, argv, ":", options, &index)) != -1;) {
        if (found != 0) {
            error_format(err, 0, "%s '%.64s'", found == ':' ? "no value for" : "unknown option",
                         argv[optind - 1]);
            return VERB_MISUSED;
        }
        values[index] = optarg ? optarg : present;
    }
    return 0;
}

int verb_open(struct sim *sim, const char *path, struct error *err)
{
    const char *why = state_open(sim, path);
    return why ? error_set(err, "%s: %s", path, why) : 0;
}

/* The libraries are in ../lib/gputally/sim from the program, whether built or installed. */
static int find_libraries(char folder[PATH_MAX], struct error *err)
{
    if (!realpath("/proc/self/exe", folder))
        return error_errno(err, "cannot tell where this program is");
    for (int i = 0; i < 2; i++) {
        char *slash = strrchr(folder, '/');
        if (slash)
            *slash = '\0';
    }
    text_append(folder, PATH_MAX, "/lib/gputally/sim");
    return 0;
}

static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\'", stdout);
        putchar(*value);
    }
    puts("'");
}

static int env_main(int argc, char **argv, struct error *err)
{
    static const struct option options[] = {{.name = "stub"}, {0}};
    char *stub = NULL;
    if (verb_options(argc, argv, options, &stub, err) < 0)
        return VERB_MISUSED;
    if (argc - optind != 1)
        return verb_misused(err, "give one file");

    struct sim sim;
    char file[PATH_MAX], base[PATH_MAX];
    if (verb_open(&sim, argv[optind], err) < 0 || find_libraries(base, err) < 0)
        return VERB_FAILED;
    if (!realpath(argv[optind], file))
        return error_errno(err, "%s", argv[optind]);
    const struct version_range *range = versions_find(sim.state->driver, err);
    if (!range)
        return VERB_FAILED;

    const char *subfolder = stub ? "stubs" : range->folder, *inherited = getenv("LD_LIBRARY_PATH");
    char library[PATH_MAX + 64], *path;
    snprintf(library, sizeof(library), "%s/%s/libnvidia-ml.so.1", base, subfolder);
    if (access(library, R_OK) < 0)
        return error_errno(err, "the simulated driver %s", library);

    /* The base folder also has libcuda. */
    char first[PATH_MAX + 64] = "";
    if (*subfolder)
        snprintf(first, sizeof(first), "%s/%s:", base, subfolder);
    bool inherits = inherited && *inherited;
    if (asprintf(&path, "%s%s%s%s", first, base, inherits ? ":" : "", inherits ? inherited : "") <
        0)
        return error_memory(err);
    print_export("GPUTALLY_SIM", file);
    print_export("LD_LIBRARY_PATH", path);
    free(path);
    return 0;
}

static int set_main(int argc, char **argv, struct error *err)
{
    static const struct option options[] = {{.name = "gpu", .has_arg = required_argument}, {0}};
    char *gpus = NULL;
    if (verb_options(argc, argv, options, &gpus, err) < 0)
        return VERB_MISUSED;
    if (argc - optind < 2)
        return verb_misused(err, "give a file and at least one KEY=VALUE");

    struct sim sim;
    if (verb_open(&sim, argv[optind], err) < 0)
        return VERB_FAILED;
    /* Only another `set` ever waits for this. */
    if (flock(sim.fd, LOCK_EX) < 0)
        return error_errno(err, "cannot lock %s", argv[optind]);
    if (keys_apply(&sim, gpus, argv + optind + 1, argc - optind - 1, false, err) < 0)
        return VERB_MISUSED;
    return 0;
}

static const struct verb {
    const char *name;
    int (*run)(int argc, char **argv, struct error *err);
    const char *arguments;
} verbs[] = {
    {"init", init_main,
     "FILE [--gpus N] [--driver VERSION] [--minors LIST] [--name TEXT]\n"
     "          [--memory SIZE] [--ring N] [--period DUR] [KEY=VALUE...]"},
    {"env", env_main, "FILE [--stub]"},
    {"load", load_main,
     "[--gpu LIST] [--label NAME] [--kind KIND] [--repeat N] [--ready]\n"
     "          util=PERCENT,mem=SIZE,for=DUR[,cpu=SHARE][,watts=N][,context=no]..."},
    {"set", set_main, "FILE [--gpu LIST] KEY=VALUE..."},
    {"truth", truth_main, "FILE"},
};

static void print_usage(FILE *out, const struct verb *only)
{
    fputs("Usage:\n", out);
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (!only || only == &verbs[i])
            fprintf(out, "  gputally-sim %s %s\n", verbs[i].name, verbs[i].arguments);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct error err = {""};
    int status = verb->run(argc, argv, &err);
    if (status == 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = error_errno(&err, "cannot write the output");
    if (status == 0)
        return 0;

    fprintf(stderr, "gputally-sim %s: %s\n", verb->name, err.text);
    if (status != VERB_MISUSED)
        return 1;
    print_usage(stderr, verb);
    return 2;
}

int main(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : NULL;
    if (word && text_equal(word, "--version")) {
        puts("gputally-sim " GPUTALLY_VERSION);
        return 0;
    }
    if (word && (text_equal(word, "--help") || text_equal(word, "-h"))) {
        print_usage(stdout, NULL);
        puts("A simulated NVIDIA driver. docs/developers/simulator.md describes the keys.");
        return 0;
    }
    for (size_t i = 0; word && i < COUNT_OF(verbs); i++)
        if (text_equal(word, verbs[i].name))
            return run(&verbs[i], argc - 1, argv + 1);

    if (word)
        fprintf(stderr, "gputally-sim: unknown verb '%.64s'\n", word);
    print_usage(stderr, NULL);
    return 2;
}
