/* Runs a host artefact in this process, with a thread for each rank. */

#ifndef BATON_RUNTIME_PROGRAM_H
#define BATON_RUNTIME_PROGRAM_H

#include "baton/runtime/error.h"
#include "baton/runtime/view.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time may use a program. */
typedef struct BatonProgramData *BatonProgram;

/* `weights` is a safetensors file or index, or null. No wait lasts longer than
 * `timeoutSeconds`; 0 means 300. */
BATON_API BatonError batonProgramLoad(const char *artefact, const char *weights,
                                      double timeoutSeconds,
                                      BatonProgram *program);
BATON_API void batonProgramDestroy(BatonProgram program);

/* The inputs are whole and dense, and have the program's element types. After a
 * failure, which names its first cause, the program can run again. */
BATON_API BatonError batonProgramRun(BatonProgram program,
                                     const BatonView *inputs, size_t count);
/* One of the last run's outputs, valid until the next run. */
BATON_API BatonError batonProgramGetOutput(BatonProgram program, size_t index,
                                           BatonView *output);

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_PROGRAM_H */
