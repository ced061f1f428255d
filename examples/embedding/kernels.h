/* The toy's own kernel. */

#ifndef TOY_KERNELS_H
#define TOY_KERNELS_H

#include "baton/runtime/external.h"

/* NOLINTNEXTLINE(readability-identifier-naming): the program's name for it. */
const char *toy_erf(const BatonExternalCall *call);

#endif /* TOY_KERNELS_H */
