#include <errno.h>

#include "unit.h"
#include "util/json.h"

static int allocations_left;

static void *fail_once(size_t size)
{
    return allocations_left-- == 0 ? NULL : malloc(size);
}

static char text[] = "{\"boot_id\":\"0f6c1b1e-8d0e-4c55-9f0a-3b1f6f0a7c21\",\"us\":1}";

static json_t *from_memory(void)
{
    return json_parse(text, strlen(text), NULL);
}

static json_t *from_a_file(void)
{
    FILE *file = fmemopen(text, strlen(text), "r");
    json_t *json = json_parse_file(file);
    int why = errno;

    fclose(file);
    errno = why;
    return json;
}

static void check_each_allocation(json_t *(*parse)(void))
{
    json_t *whole = json_loads(text, 0, NULL), *json = NULL;
    int failures = 0;

    json_set_alloc_funcs(fail_once, free);
    for (; !json; failures++) {
        allocations_left = failures;
        json = parse();
        assert_true(json ? json_equal(json, whole) : errno == ENOMEM);
    }
    json_set_alloc_funcs(malloc, free);
    assert_true(failures > 5);
    json_decref(json);
    json_decref(whole);
}

static void text_is_never_changed_for_want_of_memory(void **state)
{
    (void)state;
    check_each_allocation(from_memory);
    check_each_allocation(from_a_file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(text_is_never_changed_for_want_of_memory)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
