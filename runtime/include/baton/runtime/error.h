/* How the runtime's C functions report failure. */

#ifndef BATON_RUNTIME_ERROR_H
#define BATON_RUNTIME_ERROR_H

#define BATON_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Null means success. Whoever is given any other must destroy it or pass it on.
 */
typedef struct BatonErrorData *BatonError;

BATON_API BatonError batonErrorCreate(const char *message);
/* Valid until the error is destroyed. */
BATON_API const char *batonErrorGetMessage(BatonError error);
BATON_API void batonErrorDestroy(BatonError error);

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_ERROR_H */
