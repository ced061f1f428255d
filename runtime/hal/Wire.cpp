// A channel's wire for tensors in the host's memory.

#include "hal/Wire.h"
#include "common/Error.h"

using namespace baton;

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
      transfer.data = flight->packed.data();
      tensor.gather(transfer.data);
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
