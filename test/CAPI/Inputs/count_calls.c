/* Preloaded, it counts what a process allocates and the threads it starts. */

#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "baton/runtime/program.h"

#include <dlfcn.h>
#include <stdatomic.h>

static atomic_long calls;

/* NOLINTBEGIN(bugprone-macro-parentheses,readability-identifier-naming) */
#define COUNT(Result, name, parameters, arguments)                             \
  Result name parameters {                                                     \
    static Result(*next) parameters;                                           \
    if (!next)                                                                 \
      next = (Result(*) parameters)dlsym(RTLD_NEXT, #name);                    \
    ++calls;                                                                   \
    return next arguments;                                                     \
  }

COUNT(void *, malloc, (size_t a), (a))
COUNT(void *, calloc, (size_t a, size_t b), (a, b))
COUNT(void *, realloc, (void *a, size_t b), (a, b))
COUNT(void *, aligned_alloc, (size_t a, size_t b), (a, b))
COUNT(int, posix_memalign, (void **a, size_t b, size_t c), (a, b, c))
COUNT(void *, mmap, (void *a, size_t b, int c, int d, int e, long f),
      (a, b, c, d, e, f))
COUNT(int, pthread_create, (void *a, void *b, void *c, void *d), (a, b, c, d))
/* NOLINTEND(bugprone-macro-parentheses,readability-identifier-naming) */

/* Returns the calls in so many runs, or -1. With `submits`, each is two runs in
 * flight. */
long countCalls(BatonProgram program, const DLTensor *input, int runs,
                int submits) {
  long before = calls;
  for (int run = 0; run < runs; ++run) {
    BatonRunTicket tickets[2];
    DLTensor output;
    if (batonProgramBindInput(program, 0, input))
      return -1;
    if (!submits && (batonProgramRun(program, NULL) ||
                     batonProgramGetOutput(program, 0, &output)))
      return -1;
    for (int i = 0; submits && i < 2; ++i)
      if (batonProgramSubmit(program, NULL, &tickets[i]))
        return -1;
    for (int i = 0; submits && i < 2; ++i) {
      if (batonRunTicketGetOutput(tickets[i], 0, &output))
        return -1;
      batonRunTicketDestroy(tickets[i]);
    }
  }
  return calls - before;
}
