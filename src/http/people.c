#include "http/people.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

#include "util/array.h"
#include "util/field.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define MOST_PEOPLE  1024 /* past it, the one who was asked about longest ago is forgotten */
#define MOST_LOOKUPS 4
#define MOST_GROUPS  65536 /* of one user */
#define KEEP_TIME    MINUTE
#define RETRY_TIME   (5 * SECOND)
#define LOOKUP_TIME  (20 * SECOND)

struct entry {
    struct people *people;
    bool by_name;
    struct person person; /* with the name or uid that it was asked by */
    bool asking, answered;
    usec_t asked_at, until;
    char groups[CONFIG_TEXT_SIZE]; /* admin_group, as it was then */
};

struct people {
    struct tasks *tasks;
    const struct config *config;
    void (*on_news)(void *arg);
    void *arg;
    ARRAY(struct entry *) entries;
    int lookups;
    bool failing;
};

static bool is_among(gid_t wanted, const gid_t *groups, int count)
{
    for (int i = 0; i < count; i++)
        if (groups[i] == wanted)
            return true;
    return false;
}

static bool is_in_any(const char *user, gid_t primary, char *list)
{
    int count = MOST_GROUPS;
    gid_t *groups = *list ? calloc(MOST_GROUPS, sizeof(*groups)) : NULL;
    bool found = false;
    char *rest = NULL;
    int64_t number;

    if (!groups || getgrouplist(user, primary, groups, &count) < 0)
        count = 0;
    /* A group's name may hold spaces, as those of Active Directory do. */
    for (char *word = strtok_r(list, ",", &rest); word && !found;
         word = strtok_r(NULL, ",", &rest)) {
        const char *name = text_trim(word);
        const struct group *group = getgrnam(name);

        if (group)
            found = is_among(group->gr_gid, groups, count);
        else if (integer_parse(name, 0, UINT32_MAX, &number, NULL) == 0)
            found = is_among((gid_t)number, groups, count);
    }
    free(groups);
    return found;
}

/* Prints an empty object if there is no such account, and nothing if that cannot be told. */
static void look_up(void *arg)
{
    struct entry *entry = arg;
    struct user user = entry->person.user;

    errno = 0;

    const struct passwd *account = entry->by_name ? getpwnam(user.name) : getpwuid(user.uid);
    if (!account) {
        if (errno == 0 || errno == ENOENT || errno == ESRCH)
            task_print_line(json_object());
        return;
    }
    user.uid = account->pw_uid;
    TEXT_COPY(user.name, account->pw_name);
    task_print_line(json_pack("{s:I, s:s, s:b}", "uid", (json_int_t)user.uid, "name", user.name,
                              "admin", is_in_any(user.name, account->pw_gid, entry->groups)));
}

static void on_answer(struct evbuffer *output, void *arg)
{
    struct entry *entry = arg;
    struct people *people = entry->people;
    struct user *user = &entry->person.user;
    json_t *answer = task_read_line(output), *uid = json_object_get(answer, "uid");

    if (answer && entry->by_name)
        user->uid = uid ? (uid_t)json_integer_value(uid) : NO_UID;
    else if (answer)
        TEXT_COPY(user->name, json_string_value(json_object_get(answer, "name")));
    else if (!people->failing)
        log_warning("the name service did not answer about a caller");
    entry->person.in_admin_group = field_is(answer, "admin");
    entry->answered = answer != NULL;
    entry->asking = false;
    entry->until = clock_boot() + (answer ? KEEP_TIME : RETRY_TIME);
    people->failing = !answer;
    people->lookups--;
    json_decref(answer);
    people->on_news(people->arg);
}

static struct entry *make_room(struct people *people)
{
    struct entry *oldest = NULL;

    if (people->entries.count < MOST_PEOPLE && array_reserve(&people->entries, 1) == 0 &&
        (oldest = malloc(sizeof(*oldest))))
        return people->entries.at[people->entries.count++] = oldest;
    ARRAY_FOREACH(entry, &people->entries)
        if (!(*entry)->asking && (!oldest || (*entry)->asked_at < oldest->asked_at))
            oldest = *entry;
    return oldest;
}

static struct entry *find_entry(struct people *people, uid_t uid, const char *name)
{
    struct user local;
    char number[12];

    ARRAY_FOREACH(each, &people->entries) {
        const struct user *user = &(*each)->person.user;

        if ((*each)->by_name ? text_equal(user->name, name) : !name && user->uid == uid)
            return *each;
    }

    struct entry *entry = make_room(people);
    if (!entry)
        return NULL;
    *entry =
        (struct entry){.people = people, .by_name = name, .person.user.uid = name ? NO_UID : uid};
    snprintf(number, sizeof(number), "%u", (unsigned)uid);
    TEXT_COPY(entry->person.user.name, name);
    if (user_find_local(name ? name : number, &local) &&
        (name ? text_equal(local.name, name) : local.uid == uid))
        entry->person.user = local;
    return entry;
}

enum knowledge people_find(struct people *people, uid_t uid, const char *name,
                           struct person *person)
{
    const char *groups = people->config->privacy.admin_group;
    struct entry *entry = find_entry(people, uid, name);

    *person = (struct person){.user.uid = name ? NO_UID : uid};
    if (!entry)
        return PERSON_UNKNOWN;
    entry->asked_at = clock_boot();
    person->user = entry->person.user;
    if (entry->asking)
        return PERSON_AWAITED;
    if (entry->asked_at < entry->until && text_equal(entry->groups, groups)) {
        person->in_admin_group = entry->person.in_admin_group;
        return entry->answered ? PERSON_KNOWN : PERSON_UNKNOWN;
    }
    if (people->lookups == MOST_LOOKUPS)
        return PERSON_AWAITED;
    entry->until = 0;
    TEXT_COPY(entry->groups, groups);
    entry->asking = task_start(people->tasks, look_up, on_answer, entry, LOOKUP_TIME) == 0;
    people->lookups += entry->asking;
    return entry->asking ? PERSON_AWAITED : PERSON_UNKNOWN;
}

struct people *people_create(struct tasks *tasks, const struct config *config,
                             void (*on_news)(void *arg), void *arg)
{
    struct people *people = calloc(1, sizeof(*people));

    if (people)
        *people = (struct people){.tasks = tasks, .config = config, .on_news = on_news, .arg = arg};
    return people;
}

void people_destroy(struct people *people)
{
    if (!people)
        return;
    ARRAY_FOREACH(entry, &people->entries)
        free(*entry);
    array_free(&people->entries);
    free(people);
}
