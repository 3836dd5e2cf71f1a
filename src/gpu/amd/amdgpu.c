/* Each of our calls in terms of amdgpu's files. A call returns 0 or an errno. */
#include "gpu/amd/amdgpu.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "gpu/amd/amdgpu_clients.h"
#include "gpu/amd/amdgpu_gauge.h"
#include "gpu/amd/amdgpu_kfd.h"
#include "gpu/pci.h"
#include "util/file.h"
#include "util/text.h"

#define HWMON "hwmon/hwmon*/"
/* A drain ends at the gauge's last reading, at most this long before it marks the clients. */
#define MARK_DELAY (500 * MSEC)

struct card {
    struct amdgpu_device device;
    struct amdgpu_gauge gauge;
    int64_t energy;
    usec_t energy_at; /* when it last had another value */
    int64_t lone;     /* the one ROCm process on it; 0 for none, and UNKNOWN for several */
    usec_t mixed_at;  /* when ROCm's work on it was last not all that one process's */
};

static struct card *cards;
static int card_count;

/* A processor's own graphics drives the screen of a node that has a real GPU, and must not be
 * leased in its place. */
static int leave_out_integrated(struct amdgpu_device *devices, int count, bool has_others)
{
    int kept = 0;

    for (int i = 0; i < count; i++)
        has_others |= !devices[i].integrated;
    for (int i = 0; i < count; i++)
        if (!has_others || !devices[i].integrated)
            devices[kept++] = devices[i];
    return kept;
}

static void read_version(struct gpu_driver *driver)
{
    struct utsname system = {0};
    char text[64];

    /* Only AMD's own build of the module has a version. */
    if (file_read("/sys/module/amdgpu/version", text, sizeof(text)) > 0)
        snprintf(driver->version, sizeof(driver->version), "amdgpu %s", text_trim(text));
    else if (uname(&system) == 0)
        snprintf(driver->version, sizeof(driver->version), "amdgpu of Linux %s", system.release);
}

static void open_driver(int64_t others, struct gpu_driver *driver)
{
    struct amdgpu_device devices[GPU_MAX_DEVICES];
    int found = amdgpu_sysfs_list(devices);

    card_count = leave_out_integrated(devices, found, others > 0);
    *driver = (struct gpu_driver){.fault = found ? FAULT_NO_DEVICES : FAULT_NO_AMDGPU};
    if (card_count == 0 || !(cards = calloc((size_t)card_count, sizeof(*cards)))) {
        TEXT_COPY(driver->problem, found ? "amdgpu has no GPU that can be measured"
                                         : "the amdgpu kernel module has taken no AMD GPU");
        return;
    }
    for (int i = 0; i < card_count; i++) {
        cards[i].device = devices[i];
        amdgpu_gauge_init(&cards[i].gauge, &cards[i].device);
    }
    driver->fault = FAULT_NONE;
    driver->devices = card_count;
    read_version(driver);
}

static bool has_changed(int64_t others)
{
    struct amdgpu_device devices[GPU_MAX_DEVICES];
    int count = leave_out_integrated(devices, amdgpu_sysfs_list(devices), others > 0);

    for (int i = 0; i < count && count == card_count; i++)
        if (!text_equal(devices[i].uuid, cards[i].device.uuid) ||
            devices[i].ordinal != cards[i].device.ordinal)
            return true;
    return count != card_count;
}

/* A sensor of the whole GPU, in thousandths of its file's unit. */
static int64_t read_sensor(const struct amdgpu_device *device, const char *name)
{
    errno = EOPNOTSUPP;
    if (device->partition != GPU_WHOLE || amdgpu_sysfs_asleep(device))
        return UNKNOWN;

    int64_t value = amdgpu_sysfs_number(device, name);
    return value == UNKNOWN || value == UINT32_MAX ? UNKNOWN : value / 1000;
}

static int64_t read_power(const struct amdgpu_device *device)
{
    int64_t milliwatts = read_sensor(device, HWMON "power1_average");

    return milliwatts != UNKNOWN ? milliwatts : read_sensor(device, HWMON "power1_input");
}

/* Only Instinct cards say what they are called. */
static void read_name(const struct amdgpu_device *device, char *name, size_t size)
{
    char text[96] = "", id[16] = "";
    uint64_t target = device->target;

    if (amdgpu_sysfs_read(device, "product_name", text, sizeof(text)) <= 0 || !*text_trim(text)) {
        amdgpu_sysfs_read(device, "device", id, sizeof(id));
        snprintf(text, sizeof(text), "AMD GPU %s", text_trim(id));
        if (target)
            text_append(text, sizeof(text), " gfx%u%x%x", (unsigned)(target / 10000),
                        (unsigned)(target / 100 % 100), (unsigned)(target % 100));
    }
    text_printable(name, size, text_trim(text));
    if (device->partition != GPU_WHOLE)
        text_append(name, size, " partition");
}

/* KFD numbers its devices anew when one comes back. */
static int attach(struct card *card, struct gpu_identity *identity)
{
    struct amdgpu_device devices[GPU_MAX_DEVICES], *device = &card->device;
    int count = amdgpu_sysfs_list(devices), i = 0;
    unsigned domain, bus, slot;

    while (i < count && !text_equal(devices[i].uuid, device->uuid))
        i++;
    if (i == count)
        return ENODEV;
    pthread_mutex_lock(&card->gauge.polled.lock);
    *device = devices[i];
    pthread_mutex_unlock(&card->gauge.polled.lock);
    *identity = (struct gpu_identity){.minor = device->minor, .ordinal = device->ordinal};
    TEXT_COPY(identity->uuid, device->uuid);
    read_name(device, identity->name, sizeof(identity->name));
    identity->power_limit = read_sensor(device, HWMON "power1_cap");
    if (identity->power_limit == 0)
        identity->power_limit = UNKNOWN;
    if (sscanf(device->address, "%8x:%2x:%2x", &domain, &bus, &slot) == 3)
        pci_place(domain, bus, slot, identity->place, sizeof(identity->place));
    return 0;
}

/* The counter's unit is known only for Instinct cards, and on one of those it has frozen. */
static int read_energy(struct card *card, int64_t *millijoules)
{
    if (!amdgpu_sysfs_is_instinct(&card->device) || card->device.partition != GPU_WHOLE ||
        amdgpu_sysfs_asleep(&card->device) ||
        (*millijoules = amdgpu_sysfs_metrics(&card->device).millijoules) == UNKNOWN)
        return EOPNOTSUPP;
    if (*millijoules != card->energy)
        card->energy_at = clock_boot();
    card->energy = *millijoules;
    return clock_boot() - card->energy_at > SECOND ? EOPNOTSUPP : 0;
}

/* Errors in the GPU's memory, which all its partitions share. Only cards with ECC count them. */
static int read_vitals(const struct amdgpu_device *device, struct gpu_vitals *vitals)
{
    uint64_t corrected, uncorrected;
    char text[256];

    if (amdgpu_sysfs_asleep(device))
        return EOPNOTSUPP;
    if (amdgpu_sysfs_read(device, "ras/umc_err_count", text, sizeof(text)) < 0)
        return errno;
    if (!amdgpu_parse_property(text, "ce:", &corrected) || corrected > INT32_MAX ||
        !amdgpu_parse_property(text, "ue:", &uncorrected) || uncorrected > INT32_MAX)
        return EOPNOTSUPP;
    *vitals = (struct gpu_vitals){.corrected = (int64_t)corrected,
                                  .uncorrected = (int64_t)uncorrected,
                                  .remapped_rows = UNKNOWN,
                                  .energy = UNKNOWN};
    return 0;
}

static int list_rocm(struct card *card, struct gpu_process *processes, size_t *count)
{
    int found = amdgpu_kfd_list(&card->device, processes);

    if (found < 0)
        return errno;

    int64_t lone = found == 0 ? 0 : found == 1 ? processes[0].pid : UNKNOWN;
    if (lone == UNKNOWN || (card->lone != 0 && card->lone != lone))
        card->mixed_at = clock_boot();
    card->lone = lone;
    *count = (size_t)found;
    return 0;
}

/* sysfs counts the whole GPU's memory, so a partition's is that of its processes. */
static int read_partition_memory(struct card *card, struct gpu_memory *memory)
{
    struct gpu_process processes[GPU_MAX_ITEMS];
    size_t count = 0;
    int why = list_rocm(card, processes, &count);

    *memory = (struct gpu_memory){.total = amdgpu_sysfs_bank(&card->device)};
    for (size_t i = 0; i < count; i++)
        memory->used += max64(processes[i].bytes, 0);
    return why ? why : memory->total == UNKNOWN ? EOPNOTSUPP : 0;
}

static int read_memory(struct card *card, struct gpu_memory *memory)
{
    static const char *const files[][2] = {{"mem_info_vram_total", "mem_info_vram_used"},
                                           {"mem_info_gtt_total", "mem_info_gtt_used"}};

    if (card->device.partition != GPU_WHOLE)
        return read_partition_memory(card, memory);
    *memory = (struct gpu_memory){.includes_reserve = true};
    /* An integrated GPU has most of its memory in the system's. */
    for (int i = 0; i <= card->device.integrated; i++) {
        int64_t total = amdgpu_sysfs_number(&card->device, files[i][0]);
        int64_t used = total == UNKNOWN ? UNKNOWN : amdgpu_sysfs_number(&card->device, files[i][1]);

        if (used == UNKNOWN)
            return errno;
        memory->total += total;
        memory->used += used;
    }
    return memory->total > 0 && memory->used <= memory->total ? 0 : EOPNOTSUPP;
}

/* The gauge is the whole GPU's, and says nothing of one partition. */
static int read_samples(struct card *card, struct ring_sample *samples, size_t *count)
{
    if (card->device.partition != GPU_WHOLE)
        return EOPNOTSUPP;
    amdgpu_clients_mark(&card->device);
    return amdgpu_gauge_drain(&card->gauge, samples, count);
}

static int64_t mean_since(struct card *card, usec_t after)
{
    struct ring_sample samples[GAUGE_SAMPLES];
    int64_t sum = 0, taken = 0;
    size_t count;

    amdgpu_gauge_drain(&card->gauge, samples, &count);
    for (size_t i = 0; i < count; i++) {
        if (samples[i].stamp > after && samples[i].percent <= 100) {
            sum += samples[i].percent;
            taken++;
        }
    }
    return taken ? sum / taken : 0;
}

/* Nothing counts a ROCm process's time. One alone has what the other clients do not explain; among
 * several, no split is possible. */
static int read_rows(struct card *card, usec_t after, struct gpu_row *rows, size_t *count)
{
    struct gpu_process processes[GPU_MAX_ITEMS];
    size_t own = 0;
    int why = list_rocm(card, processes, count);

    if (why || card->mixed_at > (after ? after : clock_boot() - MINUTE))
        return why ? why : EOPNOTSUPP;
    *count = amdgpu_clients_rows(&card->device, after, false, rows);
    if (card->lone == 0 || *count == GPU_MAX_ITEMS)
        return 0;

    int64_t rest = mean_since(card, after);
    for (size_t i = 0; i < *count; i++)
        rest -= rows[i].pid == card->lone ? 0 : rows[i].percent;
    while (own < *count && rows[own].pid != card->lone)
        own++;
    rows[own] = (struct gpu_row){card->lone, clock_boot(), max64(rest, 0)};
    *count += own == *count;
    return 0;
}

/* From the counters that each drain has read already. The device has no figure of its own. */
static int read_video(const struct card *card, usec_t after, struct gpu_row *rows, size_t *count)
{
    struct gpu_row all = {0};

    if (card->device.partition != GPU_WHOLE)
        return EOPNOTSUPP;
    *count = amdgpu_clients_rows(&card->device, after + MARK_DELAY, true, rows);
    for (size_t i = 0; i < *count; i++)
        all.percent = min64(all.percent + rows[i].percent, 100);
    *count += *count < GPU_MAX_ITEMS;
    rows[*count - 1] = all;
    return 0;
}

static int read_number(struct card *card, enum gpu_call call, int64_t *number)
{
    if (call == GPU_ENERGY)
        return read_energy(card, number);
    if (card->device.partition != GPU_WHOLE || (call != GPU_POWER && call != GPU_RATE))
        return EOPNOTSUPP;
    *number = call == GPU_POWER ? read_power(&card->device) : amdgpu_gauge_read(&card->device);
    return *number == UNKNOWN ? errno : 0;
}

static int dispatch(const struct gpu_request *request, union gpu_answer *answer, size_t *size)
{
    struct card *card = &cards[request->index];
    size_t count = 1, each = sizeof(*answer->processes);
    int why = 0;

    switch (request->call) {
    case GPU_ATTACH:
        why = attach(card, &answer->identity);
        each = sizeof(answer->identity);
        break;
    case GPU_MEMORY:
        why = read_memory(card, &answer->memory);
        each = sizeof(answer->memory);
        break;
    case GPU_SAMPLES:
        why = read_samples(card, answer->samples, &count);
        each = sizeof(*answer->samples);
        break;
    case GPU_COMPUTE:
        why = list_rocm(card, answer->processes, &count);
        break;
    case GPU_GRAPHICS:
    case GPU_MPS:
        /* fdinfo does not tell partitions apart, and nothing stands between clients and the GPU. */
        count = request->call == GPU_GRAPHICS && card->device.partition == GPU_WHOLE
                    ? amdgpu_clients_list(&card->device, answer->processes)
                    : 0;
        break;
    case GPU_ROWS:
        why = read_rows(card, request->argument, answer->rows, &count);
        each = sizeof(*answer->rows);
        break;
    case GPU_VIDEO:
        why = read_video(card, request->argument, answer->rows, &count);
        each = sizeof(*answer->rows);
        break;
    case GPU_HEALTH:
        why = read_vitals(&card->device, &answer->vitals);
        each = sizeof(answer->vitals);
        break;
    default:
        why = read_number(card, request->call, &answer->number);
        each = sizeof(answer->number);
    }
    *size = count * each;
    return why;
}

static enum gpu_result call(const struct gpu_request *request, union gpu_answer *answer,
                            size_t *size)
{
    if (request->call == GPU_OPEN) {
        open_driver(request->argument, &answer->driver);
        *size = sizeof(answer->driver);
        return GPU_OK;
    }
    if (request->call == GPU_CHANGED) {
        answer->number = has_changed(request->argument);
        *size = sizeof(answer->number);
        return GPU_OK;
    }

    bool listed = request->index >= 0 && request->index < card_count;
    int why = listed ? dispatch(request, answer, size) : ENODEV;
    if (why == 0)
        return GPU_OK;

    bool lost = why == ENODEV || !amdgpu_sysfs_present(&cards[request->index].device);
    TEXT_COPY(answer->why, lost           ? "amdgpu no longer has it"
                           : why == EPERM ? "it is being reset or suspended"
                                          : strerror(why));
    *size = sizeof(answer->why);
    if (lost)
        return GPU_LOST;
    return why == EOPNOTSUPP || why == ENOENT || why == EACCES ? GPU_UNSUPPORTED : GPU_FAILED;
}

static bool has_uuid(const char *uuid)
{
    const char *digits = text_after(uuid, "GPU-");

    return digits ? strlen(digits) == 16 && strspn(digits, "0123456789abcdef") == 16
                  : text_after(uuid, "AMD-") != NULL;
}

/* ROCR_VISIBLE_DEVICES chooses for all of ROCm. HIP then chooses again among those, by
 * HIP_VISIBLE_DEVICES or else by CUDA_VISIBLE_DEVICES, and OpenCL by GPU_DEVICE_ORDINAL. So the
 * same number in two of them would hide the GPU, and so might a value that the caller had set. */
static void steer(const struct gpu_choice *choice, gpu_variable_setter *set, void *arg)
{
    char names[UUID_SIZE * GPU_MAX_DEVICES] = "", places[4 * GPU_MAX_DEVICES] = "";

    /* ROCm knows a GPU by its serial number, if it has one, and otherwise by its place. */
    for (int i = 0; i < choice->count; i++) {
        if (text_after(choice->at[i].uuid, "GPU-"))
            text_append(names, sizeof(names), "%s%s", *names ? "," : "", choice->at[i].uuid);
        else if (choice->at[i].ordinal != UNKNOWN)
            text_append(names, sizeof(names), "%s%lld", *names ? "," : "",
                        (long long)choice->at[i].ordinal);
        text_append(places, sizeof(places), "%s%d", i ? "," : "", i);
    }
    set("ROCR_VISIBLE_DEVICES", names, arg);
    if (choice->count == 0)
        return;
    /* The empty CUDA_VISIBLE_DEVICES that hides NVIDIA's must not be the one that HIP reads. */
    set("CUDA_VISIBLE_DEVICES", choice->mixed ? "" : NULL, arg);
    set("HIP_VISIBLE_DEVICES", choice->mixed ? places : NULL, arg);
    set("GPU_DEVICE_ORDINAL", NULL, arg);
}

const struct gpu_vendor amd_vendor = {"amd",
                                      "AMD",
                                      "amdgpu",
                                      0x1002,
                                      {"GPU-", "AMD-"},
                                      .counts_unopened = true,
                                      .call = call,
                                      .has_uuid = has_uuid,
                                      .steer = steer};
