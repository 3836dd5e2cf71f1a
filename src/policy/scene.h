/* For policy_governs(). */
#include "policy/round.h"
