// The processes that a launcher started, each of which is one rank.

#ifndef BATON_PYTHON_JOB_H
#define BATON_PYTHON_JOB_H

#include "common/Tensor.h"
#include "hal/Transport.h"

#include <functional>

namespace baton::python {

/// It has a connection of its own, which outlasts a run that fails. So every
/// process can hear the cause. All call it in one order, without the GIL.
class Job {
public:
  using Connect = std::function<std::unique_ptr<Transport>()>;

  explicit Job(Connect connect)
      : connect(std::move(connect)), transport(this->connect()),
        name(transport->getName()), rank(transport->getRank()),
        size(transport->getSize()) {}

  /// Every rank's text, on every rank.
  std::vector<std::string> gather(const std::string &text);
  /// Gives every rank the `root`'s tensor, whose element type all know. It goes
  /// into `tensor`'s memory if that has its type.
  void broadcast(int root, Tensor &tensor);
  void close() { transport.reset(); }

  Connect connect;
  Clock::duration timeout = std::chrono::seconds(300);

private:
  void exchange(bool sends, int peer, void *data, size_t bytes);
  void exchange(bool sends, int peer, std::string &text);

  std::unique_ptr<Transport> transport;

public:
  const std::string name;
  const int rank;
  const int size;
};

} // namespace baton::python

#endif // BATON_PYTHON_JOB_H
