/* What each vendor's folder defines, as NAME_vendor. all.h lists them. */
#ifndef GPUTALLY_GPU_VENDOR_H
#define GPUTALLY_GPU_VENDOR_H

#include "gpu/gpu.h"
#include "gpu/log.h"

/* One vendor's GPUs in a lease. There may be none. */
struct gpu_choice {
    int count;
    struct {
        const char *uuid;
        int64_t index, ordinal;
    } at[GPU_MAX_DEVICES];
    bool by_uuid; /* indices cannot be trusted */
    bool mixed;   /* the node has other vendors' GPUs too */
};

/* A NULL value means that the variable must be unset. */
typedef void gpu_variable_setter(const char *name, const char *value, void *arg);

struct gpu_vendor {
    const char *name, *title; /* as `--model` takes it, and as a sentence has it */
    const char *module;       /* in the kernel */
    unsigned pci_id;
    const char *prefixes[2]; /* with which its UUIDs begin */
    bool counts_unopened;    /* it answers GPU_CHANGED even after GPU_OPEN has found a fault */

    /* Fills `answer`, and sets *size to the bytes used. Indices are the vendor's own, from 0.
     * GPU_OPEN always answers GPU_OK; its argument is the number of earlier vendors' devices. */
    enum gpu_result (*call)(const struct gpu_request *request, union gpu_answer *answer,
                            size_t *size);

    /* These two call no driver. The first vendor needs no has_uuid(): it has all the rest. */
    bool (*has_uuid)(const char *uuid);
    /* Sets the variables that keep a program to the chosen GPUs, and off the vendor's others. */
    void (*steer)(const struct gpu_choice *choice, gpu_variable_setter *set, void *arg);

    const struct log_form *log; /* that its own tool writes, or NULL */
};

/* A vendor's number is its place here. */
extern const struct gpu_vendor *const gpu_vendors[];
extern const int gpu_vendor_count;

int gpu_vendor_of(const char *uuid);
/* The first that has cards on the PCI bus, or -1. */
int gpu_vendor_with_cards(void);
int gpu_vendor_number(const struct gpu_vendor *vendor);

#endif
