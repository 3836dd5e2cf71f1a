#include <errno.h>

#include "unit.h"
#include "util/json.h"

static int allocations_left;

static void *fail_once(size_t size)
{
    return allocations_left-- == 0 ? NULL : malloc(size);
}

static void text_is_never_changed_for_want_of_memory(void **state)
{
    static const char text[] = "{\"boot_id\":\"0f6c1b1e-8d0e-4c55-9f0a-3b1f6f0a7c21\",\"us\":1}";
    json_t *whole = json_loads(text, 0, NULL), *json = NULL;
    int failures = 0;

    (void)state;
    json_set_alloc_funcs(fail_once, free);
    for (; !json; failures++) {
        allocations_left = failures;
        json = json_parse(text, strlen(text), NULL);
        assert_true(json ? json_equal(json, whole) : errno == ENOMEM);
    }
    json_set_alloc_funcs(malloc, free);
    assert_true(failures > 5);
    json_decref(json);
    json_decref(whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(text_is_never_changed_for_want_of_memory)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
