/* The table of vendors, with one more row. */
#include "../../../src/gpu/all.h"
VENDOR(toy)
