/* What the two files of the simulated libcuda share. */
#ifndef GPUTALLY_SIM_CUDA_H
#define GPUTALLY_SIM_CUDA_H

#include "gpu/nvidia/cuda_abi.h"
#include "model/state.h"

/* Set up by cuInit. */
extern struct sim simulated_node;

/* NULL for a number that CUDA has not given out. */
const struct sim_gpu *simulated_gpu(int device);

#endif
