// Moves one micro-batch's inputs and outputs to and from a GPU.

#ifndef BATON_RUNTIME_EXEC_RESIDENCE_H
#define BATON_RUNTIME_EXEC_RESIDENCE_H

#include "exec/RankServices.h"

#include <map>

namespace baton {

/// A micro-batch's rows of the inputs and outputs, while they are on the GPU.
class Residence {
public:
  Residence(RankServices &rank, BufferPool &pool) : rank(rank), pool(pool) {}

  /// Starts a copy that may overlap the previous micro-batch's compute. If
  /// a later micro-batch reuses `rows`, `end` waits until it is read.
  void uploadInput(size_t argument, const std::byte *rows, size_t bytes,
                   int64_t microbatch, bool isReused);
  /// Later compute waits until the input has arrived.
  std::byte *useInput(size_t argument);

  /// Where to compute the rows that are to end up at `destination`.
  std::byte *placeOutput(std::byte *destination, size_t bytes);
  void downloadOutputs(int64_t microbatch);
  void awaitOutputs();

  /// Frees the memory, which later compute uses only after the copies.
  void end();

private:
  struct Rows {
    Buffer buffer;
    size_t bytes = 0;
    std::byte *destination = nullptr;
    Fence copied{};
    bool isReused = false;
  };

  RankServices &rank;
  BufferPool &pool;
  std::pmr::map<size_t, Rows> inputs{&rank.recycler};
  std::vector<Rows> outputs;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_RESIDENCE_H
