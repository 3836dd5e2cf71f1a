/* Whatever the text, the results are jansson's. */
#include <stdio.h>
#include <stdlib.h>

#include "api/compact.h"
#include "random.h"
#include "unit.h"
#include "util/array.h"
#include "util/json.h"

static void check_text(char *ours, char *theirs)
{
    assert_string_equal(ours ? ours : "none", theirs ? theirs : "none");
    free(ours);
    free(theirs);
}

static void check(const char *text)
{
    json_t *ours = compact_read(text), *theirs = json_loads(text, 0, NULL);

    /* With all seventeen digits. */
    check_text(json_dumps(ours, 0), json_dumps(theirs, 0));
    check_text(compact_write(theirs), json_dumps(theirs, JSON_FLAGS | JSON_COMPACT));
    json_decref(ours);
    json_decref(theirs);
}

static void a_document_with_any_byte_changed_or_cut_off(void **state)
{
    static const char document[] = "{\"a\":[0,10,-3,0.5,12.0,1e3,null,true,false,[],{}],\"b\":{"
                                   "\"\":\"x\",\"c\":\"\\n\xc3\xa9\"},"
                                   "\"\\\"\":9223372036854775807}\n";
    char text[sizeof(document)];

    (void)state;
    for (size_t at = 0; at < sizeof(document) - 1; at++) {
        for (int byte = 0; byte < 0x100; byte += byte < 0x80 ? 1 : 0x10) {
            memcpy(text, document, sizeof(text));
            text[at] = (char)byte;
            check(text);
            /* Without the last field, whose name is not plain. */
            memcpy(strstr(document, ",\"\\\"") - document + text, "}", 2);
            check(text);
        }
    }
}

static void numbers_of_every_length(void **state)
{
    static const char *const edges[] = {"[0.0,-0.0,-0,0.0001,0.000099,0.000001,999999999.999999]",
                                        "[1000000000.000001,999999999999.999,1000000000000.0]",
                                        "[9223372036854775808]", "[18446744073709551617]"};
    uint64_t seed = 1;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        check(edges[i]);
    for (int i = 0; i < 20000; i++) {
        int64_t length = 1 + random_below(&seed, 20), point = random_below(&seed, length);
        char text[32] = "[", *next = text + 1;

        for (int64_t at = 0; at < length; at++) {
            if (at > 0 && at == point)
                *next++ = '.';
            *next++ = (char)('0' + random_below(&seed, 3) / 2 * random_below(&seed, 10));
        }
        text[1] = (char)(text[1] + (point != 1 && text[1] == '0'));
        *next = ']';
        check(text);
    }
}

static void the_first_of_several_is_read_unless_it_has_a_name_twice(void **state)
{
    static const char *const texts[] = {"[{\"a\":1}],2", "[{\"a\": 1}]]",
                                        "[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]"};
    size_t length;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        json_t *json = compact_read_first(texts[i], &length);

        assert_int_equal(json_array_size(json), 1);
        assert_int_equal(length, strlen(texts[i]) - (i == 0 ? 2 : 1));
        json_decref(json);
    }
    assert_null(compact_read_first("[{\"a\":1,\"a\":2}]", &length));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_document_with_any_byte_changed_or_cut_off),
        cmocka_unit_test(numbers_of_every_length),
        cmocka_unit_test(the_first_of_several_is_read_unless_it_has_a_name_twice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
