/* amdgpu's file formats. */
#include "gpu/amd/amdgpu.h"
#include "gpu/amd/amdgpu_parse.h"
#include "gpu/nvidia/nvml.h"
#include "unit.h"

#define CLIENT "pos:\t0\ndrm-driver:\tamdgpu\ndrm-pdev:\t0000:c1:00.0\ndrm-client-id:\t42\n"

static struct amdgpu_metrics metrics(int revision, uint16_t size, size_t percent_at,
                                     uint16_t percent, size_t energy_at, uint64_t energy)
{
    unsigned char bytes[4096] = {[2] = 1, [3] = (unsigned char)revision};

    memcpy(bytes, &size, sizeof(size));
    memcpy(bytes + percent_at, &percent, sizeof(percent));
    memcpy(bytes + energy_at, &energy, sizeof(energy));
    assert_false(amdgpu_parse_metrics(bytes, size - 1u).understood);
    return amdgpu_parse_metrics(bytes, size);
}

static void each_known_revision_is_read_at_its_own_offsets(void **state)
{
    static const uint16_t rows[][4] = {{1, 96, 16, 24},   {2, 104, 16, 24}, {3, 120, 16, 24},
                                       {4, 288, 12, 24},  {5, 360, 12, 88}, {6, 1664, 12, 16},
                                       {7, 2208, 12, 24}, {8, 3872, 12, 24}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct amdgpu_metrics got = metrics(rows[i][0], rows[i][1], rows[i][2], 87, rows[i][3],
                                            ((uint64_t)5000000000 << 16) + 32768);

        assert_int_equal(got.percent, 87);
        assert_int_equal(got.millijoules, 5000000000500);
    }
}

/* The start of the list that Linux makes for an MI300: types are 2 for u16, 4 for u32, 6 for u64.
 */
static void revision_9_is_a_list(void **state)
{
    static const struct {
        uint64_t id, type, values, value;
    } entries[] = {{0, 2, 1, 41},      {1, 2, 1, 35},
                   {2, 2, 1, 40},      {3, 2, 1, 650},
                   {4, 2, 1, 87},      {5, 2, 1, 12},
                   {6, 6, 1, 5300},    {7, 6, 1, ((uint64_t)5000000000 << 16) + 32768},
                   {8, 6, 1, 1234567}, {40, 4, 8, 0}};
    unsigned char bytes[256] = {[2] = 1, [3] = 9, [4] = COUNT_OF(entries)};
    size_t size = 8;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        uint64_t word = 3u << 24 | entries[i].type << 20 | entries[i].id << 10 | entries[i].values;

        memcpy(bytes + size, &word, 8);
        memcpy(bytes + size + 8, &entries[i].value, 8);
        size += 8 + (entries[i].values << entries[i].type / 2);
    }
    for (bytes[0] = 4; bytes[0] < size; bytes[0]++)
        assert_int_equal(amdgpu_parse_metrics(bytes, bytes[0]).percent, UNKNOWN);
    assert_int_equal(amdgpu_parse_metrics(bytes, size).percent, 87);
    assert_int_equal(amdgpu_parse_metrics(bytes, size).millijoules, 5000000000500);
}

static void all_ones_and_unknown_layouts_give_no_figure(void **state)
{
    struct amdgpu_metrics blank = metrics(3, 120, 16, UINT16_MAX, 24, UINT64_MAX);

    (void)state;
    assert_true(blank.understood && blank.percent == UNKNOWN && blank.millijoules == UNKNOWN);
    assert_int_equal(metrics(10, 120, 16, 87, 24, 1).percent, UNKNOWN);
    assert_int_equal(metrics(5, 120, 12, 87, 88, 1).percent, UNKNOWN);
}

static struct amdgpu_fdinfo fdinfo(const char *text)
{
    struct amdgpu_fdinfo info;

    assert_true(amdgpu_parse_fdinfo(text, &info));
    assert_string_equal(info.address, "0000:c1:00.0");
    assert_int_equal(info.client, 42);
    return info;
}

static void sizes_come_in_any_unit_and_are_not_added_twice(void **state)
{
    (void)state;
    assert_int_equal(fdinfo(CLIENT "drm-memory-vram:\t2048 KiB\n").vram, 2 << 20);
    assert_int_equal(fdinfo(CLIENT "drm-total-gtt: 4097").gtt, 4097);
    assert_int_equal(fdinfo(CLIENT "drm-total-vram:\t9 MiB\ndrm-resident-vram:\t3 MiB\n"
                                   "drm-memory-vram:\t3072 KiB\n")
                         .vram,
                     3 << 20);
    assert_int_equal(fdinfo(CLIENT "drm-memory-vram:\t18446744073709551615 KiB\n").vram, UNKNOWN);
    assert_int_equal(fdinfo(CLIENT "drm-memory-vram:\t3 bananas\n").vram, UNKNOWN);
}

static void video_makes_a_tenant_but_no_shader_time(void **state)
{
    struct amdgpu_fdinfo video = fdinfo(CLIENT "drm-engine-dec:\t5 ns\ndrm-engine-dec:\t0 ns\n");

    (void)state;
    assert_true(video.has_worked && video.shader_ns == 0 && video.video_ns == 5);
    assert_int_equal(
        fdinfo(CLIENT "drm-engine-enc_1:\t1 ns\ndrm-engine-jpeg:\t2 ns\ndrm-engine-dma:\t4 ns\n")
            .video_ns,
        3);
    assert_false(fdinfo(CLIENT "drm-engine-capacity-gfx:\t2\n").has_worked);
    assert_int_equal(fdinfo(CLIENT "drm-engine-gfx:\t5 ns\ndrm-engine-compute:\t7 ns").shader_ns,
                     12);
}

static void other_drivers_and_the_first_format_are_passed_over(void **state)
{
    struct amdgpu_fdinfo info;

    (void)state;
    assert_false(amdgpu_parse_fdinfo("drm-driver:\ti915\n" CLIENT, &info));
    assert_false(
        amdgpu_parse_fdinfo("pdev:\t0000:c1:00.0\nvram mem:\t9 kB\ngfx0:\t1.50%\n", &info));
}

static void a_uuid_tells_its_vendor(void **state)
{
    (void)state;
    assert_int_equal(gpu_vendor_of("GPU-0fedcba987654321"), gpu_vendor_number(&amd_vendor));
    assert_int_equal(gpu_vendor_of("AMD-0000:c1:00.0"), gpu_vendor_number(&amd_vendor));
    assert_int_equal(gpu_vendor_of("GPU-0fedcba9-8765-4321-0fed-cba987654321"),
                     gpu_vendor_number(&nvidia_vendor));
    assert_int_equal(gpu_vendor_of(""), gpu_vendor_number(&nvidia_vendor));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_known_revision_is_read_at_its_own_offsets),
        cmocka_unit_test(revision_9_is_a_list),
        cmocka_unit_test(all_ones_and_unknown_layouts_give_no_figure),
        cmocka_unit_test(sizes_come_in_any_unit_and_are_not_added_twice),
        cmocka_unit_test(video_makes_a_tenant_but_no_shader_time),
        cmocka_unit_test(other_drivers_and_the_first_format_are_passed_over),
        cmocka_unit_test(a_uuid_tells_its_vendor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
