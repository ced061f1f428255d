// A channel's wire for tensors in the host's memory.

#include "core/Wire.h"
#include "core/Error.h"

#include <cstring>

using namespace baton;

void Runs::forEach(const std::function<void(ptrdiff_t)> &visit,
                   size_t dims) const {
  if (dims == 0)
    return visit(0);
  auto [size, stride] = outer[dims - 1];
  forEach(
      [&, size = size, stride = stride](ptrdiff_t offset) {
        for (int64_t i = 0; i < size; ++i)
          visit(offset + i * stride);
      },
      dims - 1);
}

namespace {
class HostWire final : public Wire {
public:
  explicit HostWire(std::unique_ptr<Transport> transport)
      : transport(std::move(transport)) {}

  std::unique_ptr<Flight> post(bool sends, const Runs &tensor,
                               void *) override {
    auto flight = std::make_unique<HostFlight>(*transport);
    Transfer &transfer = flight->transfer;
    int size = transport->getSize();
    transfer.peer = (transport->getRank() + (sends ? 1 : size - 1)) % size;
    transfer.data = tensor.data;
    transfer.bytes = tensor.bytes;
    if (!tensor.outer.empty()) {
      flight->packed.resize(tensor.bytes);
      std::byte *next = transfer.data = flight->packed.data();
      tensor.forEach(
          [&](ptrdiff_t offset) {
            std::memcpy(next, tensor.data + offset, tensor.runBytes);
            next += tensor.runBytes;
          },
          tensor.outer.size());
    }
    sends ? transport->send(transfer) : transport->receive(transfer);
    return flight;
  }

  void abandon() noexcept override { transport->abort(); }

private:
  struct HostFlight final : Flight {
    explicit HostFlight(Transport &transport) : transport(transport) {}

    bool poll() override {
      if (!transfer.complete)
        transport.poll();
      if (!transfer.complete)
        return false;
      if (!transfer.matched)
        throw Error(Status::RunFailure, "the receive from rank ", transfer.peer,
                    " is for ", transfer.bytes, " bytes, but the message has ",
                    transfer.sentBytes);
      return true;
    }

    Transport &transport;
    Transfer transfer;
    std::vector<std::byte> packed;
  };

  std::unique_ptr<Transport> transport;
};
} // namespace

std::unique_ptr<Wire>
baton::makeHostWire(std::unique_ptr<Transport> transport) {
  return std::make_unique<HostWire>(std::move(transport));
}
