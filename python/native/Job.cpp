// The processes that a launcher started, each of which is one rank.

#include "Job.h"
#include "Interpreter.h"
#include "common/Error.h"

using namespace baton;
using python::Job;

void Job::exchange(bool sends, int peer, void *data, size_t bytes) {
  if (!transport)
    throw Error(Status::RunFailure, "rank ", rank,
                " has lost the other ranks; start the job again");
  Transfer transfer;
  transfer.peer = peer;
  transfer.channel = Channel::Control;
  transfer.data = static_cast<std::byte *>(data);
  transfer.bytes = bytes;
  try {
    sends ? transport->send(transfer) : transport->receive(transfer);
    Clock::time_point deadline = Clock::now() + timeout;
    while (!transport->wait(transfer, Clock::now() + kSignalInterval)) {
      checkSignals();
      if (Clock::now() > deadline)
        throw Error(Status::RunFailure, "rank ", rank, " has waited ",
                    std::chrono::duration<double>(timeout).count(),
                    " s for rank ", peer,
                    "; every rank must make the same calls, and if that one is "
                    "only slow, raise timeout=");
    }
    if (!transfer.matched)
      throw Error(Status::RunFailure, "ranks ", rank, " and ", peer,
                  " are out of step; every rank must make the same calls");
  } catch (...) {
    transport->abort();
    close();
    throw;
  }
}

void Job::exchange(bool sends, int peer, std::string &text) {
  uint64_t length = text.size();
  exchange(sends, peer, &length, sizeof length);
  text.resize(length);
  if (length > 0)
    exchange(sends, peer, text.data(), length);
}

std::vector<std::string> Job::gather(const std::string &text) {
  std::vector<std::string> texts(size, text);
  if (rank != 0)
    exchange(true, 0, texts[rank]);
  for (int peer = 1; rank == 0 && peer < size; ++peer)
    exchange(false, peer, texts[peer]);
  for (int peer = 1; peer < size; ++peer)
    for (int from = 0; from < size; ++from)
      if (from != peer && (rank == 0 || rank == peer))
        exchange(rank == 0, peer - rank, texts[from]);
  return texts;
}

void Job::broadcast(int root, Tensor &tensor) {
  bool sends = rank == root;
  for (int peer = 0; peer < size; ++peer) {
    if (sends ? peer == root : peer != root)
      continue;
    Shape shape = tensor.type.shape;
    exchange(sends, peer, shape.data(), shape.size() * sizeof(int64_t));
    if (!sends && (!tensor.data || shape != tensor.type.shape))
      tensor = Tensor::allocate({tensor.type.element, shape});
    exchange(sends, peer, tensor.data.get(), tensor.type.getBytes());
  }
}
