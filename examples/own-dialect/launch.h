/* What the code that Mini generates calls. */

#ifndef MINI_LAUNCH_H
#define MINI_LAUNCH_H

#include "baton/runtime/external.h"
#include "kernels.h"

/* Returns 0 if it fails. */
int miniLaunch(void *stream, int kernel, const DLTensor *a, const DLTensor *b,
               const DLTensor *out);

#endif /* MINI_LAUNCH_H */
