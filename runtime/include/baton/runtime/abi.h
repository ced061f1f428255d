/* The contract between generated code and the runtime. */

#ifndef BATON_RUNTIME_ABI_H
#define BATON_RUNTIME_ABI_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Covers this header and manifest.json. A service or a member of BatonCall is
 * only ever added at the end, so that a newer runtime still runs older code.
 * Code that uses it names a feature in its manifest, which an older runtime
 * refuses. */
enum { BATON_FORMAT_VERSION = 1 };

/* The x86-64 extensions that a manifest may require, as LLVM spells them. */
/* clang-format off */
#define BATON_X86_FEATURES(X)                                                  \
  X("sse3") X("ssse3") X("sse4.1") X("sse4.2") X("sse4a") X("popcnt") X("avx") \
  X("avx2") X("fma") X("fma4") X("xop") X("bmi") X("bmi2") X("f16c")           \
  X("lzcnt") X("movbe") X("gfni") X("avxvnni") X("avx512f") X("avx512vl")      \
  X("avx512bw") X("avx512dq") X("avx512cd") X("avx512vbmi") X("avx512vbmi2")   \
  X("avx512ifma") X("avx512vnni") X("avx512bitalg") X("avx512vpopcntdq")       \
  X("avx512bf16") X("avx512fp16")
/* clang-format on */

/* What generated code returns. A positive value n means that the check at the
 * manifest's site n - 1 failed. */
enum {
  BATON_CODE_OK = 0,
  BATON_CODE_SERVICE_FAILED = -1 /* The runtime holds the reason. */
};

/* A dense row-major tensor, aligned to its element. */
struct BatonTensor {
  void *data;
  const int64_t *sizes;
};

/* Runs tasks [begin, end). Each argument is one or more 64-bit words. */
typedef int32_t (*BatonKernel)(const int64_t *arguments, int64_t begin,
                               int64_t end);

/* The block size that CUDA kernels are generated for. Their first parameter
 * points to an int32_t, which the first check that fails sets to its status. */
enum { BATON_CUDA_BLOCK_THREADS = 256 };

/* The type of a GEMM's factors. Products of 16-bit floats are summed and stored
 * in f32. */
enum { BATON_GEMM_F32, BATON_GEMM_F64, BATON_GEMM_F16, BATON_GEMM_BF16 };

/* Strides are in elements, and each row is contiguous. */
struct BatonMatrices {
  void *data;
  int64_t batchStride;
  int64_t rowStride;
};

/* out[batch, rows, columns] = lhs[batch, rows, depth] * rhs[batch, depth,
 * columns] */
struct BatonGemm {
  int64_t type;
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  struct BatonMatrices lhs;
  struct BatonMatrices rhs;
  struct BatonMatrices out;
};

enum {
  /* The operand is stored transposed, and its `rowStride` is that of the rows
   * as they are stored. */
  BATON_PRODUCT_LHS_TRANSPOSED = 1,
  BATON_PRODUCT_RHS_TRANSPOSED = 2,
  /* `out`, `bias` and `addend` have the factors' type. Sums are still f32. */
  BATON_PRODUCT_NARROW = 4,
  BATON_PRODUCT_BIAS = 8,
  BATON_PRODUCT_ADDEND = 16,
  /* At most one of these two. GELU is the form with tanh. */
  BATON_PRODUCT_RELU = 32,
  BATON_PRODUCT_GELU = 64
};

/* out = activation(lhs * rhs + bias + addend), as far as `flags` has those. */
struct BatonProduct {
  struct BatonGemm gemm;
  int64_t flags;
  /* One element for each column, next to each other. */
  void *bias;
  /* Either `out` itself, or apart from it. */
  struct BatonMatrices addend;
};

/* A tensor of four dimensions. Strides are in elements. */
struct BatonStrided {
  void *data;
  int64_t sizes[4];
  int64_t strides[4];
};

/* out = softmax(scale * queries * keys' + bias) * values. Each tensor is batch
 * x heads x positions x features, with contiguous features, and has `type`.
 * Keys and values may have fewer heads, each of which serves that many
 * neighbouring heads of the queries. */
struct BatonAttention {
  int64_t type;
  double scale;
  /* Whether a query sees only the keys up to its own position. */
  int64_t isCausal;
  struct BatonStrided queries;
  struct BatonStrided keys;
  struct BatonStrided values;
  /* Batch or 1 x heads or 1 x queries x keys. Its data may be null. */
  struct BatonStrided bias;
  struct BatonStrided out;
};

/* A cross-correlation. Images are batch x channels x height x width, and the
 * filter is out's channels x a group's channels x height x width, in any
 * layout. All have `type`; 16-bit floats are summed in f32. */
struct BatonConvolution {
  int64_t type;
  /* The zeros on each side. */
  int64_t padding[2];
  int64_t strides[2];
  int64_t dilations[2];
  struct BatonStrided image;
  struct BatonStrided filter;
  struct BatonStrided out;
};

enum {
  BATON_REDUCE_NONE,
  BATON_REDUCE_SUM,
  BATON_REDUCE_MAX,
  BATON_REDUCE_MIN
};
enum {
  BATON_ELEMENT_BOOL,
  BATON_ELEMENT_SIGNED,
  BATON_ELEMENT_FLOAT,
  BATON_ELEMENT_BFLOAT
};

/* Each rank's tensor is cut along `split`, unless that is -1. The ranks' parts
 * are then reduced, or else joined along `concat`. */
struct BatonCollective {
  int64_t reduction;
  int64_t split;
  int64_t concat;
  int64_t elementKind;
  int64_t elementBytes;
  int64_t rank;
  const int64_t *sizes;
  /* From `allocate`. */
  void *data;
};

/* One tensor of an offload. */
struct BatonOffload {
  /* Counts in the manifest's `keys`. */
  int64_t key;
  /* Whether a reload may follow. */
  int64_t isAwaited;
  /* From `allocate`. */
  void *data;
  const int64_t *sizes;
};

struct BatonCall;

/* What generated code may ask of the runtime. A service fails by returning
 * null or a negative number, and its caller then returns at once. */
struct BatonServices {
  /* Scratch memory, valid until the function returns. At most once a call. */
  void *(*arena)(struct BatonCall *, int64_t bytes);
  /* Memory that is valid until it is freed or the micro-batch has drained. */
  void *(*allocate)(struct BatonCall *, int64_t bytes);
  int64_t (*deallocate)(struct BatonCall *, void *data);
  /* Where to write result `index`, given all of its sizes. */
  void *(*result)(struct BatonCall *, int64_t index, const int64_t *sizes);
  int64_t (*launch)(struct BatonCall *, BatonKernel kernel,
                    const int64_t *arguments, int64_t tasks, int64_t work,
                    int64_t site);
  /* Both return a ticket. A micro-batch's tickets count up from 0, its
   * prefetched receives first. `data` comes from `allocate`. */
  int64_t (*send)(struct BatonCall *, int64_t stage, void *data, int64_t bytes,
                  int64_t site);
  int64_t (*receive)(struct BatonCall *, int64_t stage, int64_t elementBytes,
                     int64_t rank, const int64_t *sizes, int64_t site);
  const struct BatonTensor *(*wait)(struct BatonCall *, int64_t ticket,
                                    int64_t site);
  /* Lets the runtime free the transfer's memory once it is complete. */
  int64_t (*release)(struct BatonCall *, int64_t ticket);

  /* For a GPU, where all tensors are in its memory and work is queued in order.
   * `kernel` counts in the manifest's `kernels`. */
  int64_t (*launchThreads)(struct BatonCall *, int64_t kernel,
                           const int64_t *arguments, int64_t argumentCount,
                           int64_t threads, int64_t site);
  int64_t (*multiply)(struct BatonCall *, const struct BatonGemm *gemm,
                      int64_t site);
  /* Waits for the queued work, and returns a copy of up to 8 bytes. */
  const void *(*read)(struct BatonCall *, const void *data, int64_t bytes,
                      int64_t site);
  /* The GPU's copy of one of the code's own constants. */
  void *(*mirror)(struct BatonCall *, const void *constant, int64_t bytes);

  /* Returns a ticket. */
  int64_t (*collective)(struct BatonCall *, const struct BatonCollective *,
                        int64_t site);
  /* Lets the chain's next member run; with `regroup`, until all have called
   * this so or ended. */
  int64_t (*yield)(struct BatonCall *, int64_t regroup);

  /* Both return a ticket. After its last reload, a key is forgotten. */
  int64_t (*offload)(struct BatonCall *, const struct BatonOffload *tensors,
                     int64_t count, int64_t site);
  int64_t (*reload)(struct BatonCall *, int64_t key, int64_t isLast,
                    int64_t site);
  /* Makes a group of streamed arguments valid, until the next turn or the next
   * such call. */
  int64_t (*useWeights)(struct BatonCall *, int64_t group, int64_t site);
  /* `number` counts in the manifest's `external_calls`. */
  int64_t (*callExternal)(struct BatonCall *, int64_t number,
                          const struct BatonTensor *operands);

  int64_t (*multiplyAndFinish)(struct BatonCall *, const struct BatonProduct *,
                               int64_t site);
  /* Both return 1 if a library has taken the work, and 0 if the caller is to
   * launch a kernel of its own. */
  int64_t (*attend)(struct BatonCall *, const struct BatonAttention *,
                    int64_t site);
  int64_t (*convolve)(struct BatonCall *, const struct BatonConvolution *,
                      int64_t site);

  /* An all-to-all of rows, which returns a ticket. Rank `i` sends
   * `counts[i * width + j]` of them to rank `j`, or with `split` receives so
   * many from it. Zeros fill the rest of the result. It waits for a GPU's
   * queued work. */
  int64_t (*exchangeRows)(struct BatonCall *, const struct BatonCollective *,
                          int64_t site, const int64_t *counts);
};

/* One call of a generated function. Generated code has no other state. */
struct BatonCall {
  const struct BatonServices *services;
  /* In the order of the function's `arguments` in the manifest. */
  const struct BatonTensor *arguments;
  /* The sizes of each of the program's inputs, for the whole batch. */
  const int64_t *const *inputSizes;
  int64_t rowOffset;
  int64_t rows;
};

typedef int32_t (*BatonFunction)(struct BatonCall *);

/* Takes the turns of a whole chain's calls of a stage, without `yield`. A
 * failed check's status has the number of its member in the bits from this one
 * up. */
typedef int32_t (*BatonWave)(struct BatonCall *const *);
enum { BATON_MEMBER_SHIFT = 24, BATON_MAX_WAVE = 16 };

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_ABI_H */
