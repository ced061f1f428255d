// Connects ranks whose tensors are on GPUs.

#include "drivers/cuda/LinkTransport.h"
#include "common/Error.h"
#include "drivers/cuda/Link.h"
#include "hal/Collectives.h"
#include "hal/Polling.h"

#include <bit>

using namespace baton;
using namespace baton::cuda;

using Mailboxes = std::map<Manifest::Edge, std::shared_ptr<Mailbox>>;

static bool doRanksShareGpus(CudaDevice &device, Collectives &group) {
  std::vector<std::string> gpus =
      group.gather(device.getContext().getIdentity());
  bool shared = std::set(gpus.begin(), gpus.end()).size() < gpus.size();
  return !group.broadcast(shared ? "shared" : "").empty();
}

/// The ranks are threads, so they can read rank 0's.
static Mailboxes shareMailboxes(const Mailboxes &own, Collectives &group) {
  auto address = std::bit_cast<const Mailboxes *>(static_cast<uintptr_t>(
      std::stoull(group.broadcast(concat(std::bit_cast<uintptr_t>(&own))))));
  Mailboxes shared = *address;
  group.gather("");
  return shared;
}

namespace {
class LinkTransport final : public Transport {
public:
  LinkTransport(CudaDevice &device, Transport &host)
      : device(device), host(host) {}
  LinkTransport(const LinkTransport &) = delete;
  LinkTransport &operator=(const LinkTransport &) = delete;
  ~LinkTransport() override {
    device.watch(nullptr, nullptr);
    // In the global order, since closing one may wait for its peer.
    while (!links.empty())
      links.erase(links.begin());
  }

  void connect();

  std::string_view getName() const override {
    return usesNccl ? "nccl" : host.getName();
  }
  int getRank() const override { return host.getRank(); }
  int getSize() const override { return host.getSize(); }

  void send(Transfer &transfer) override {
    if (transfer.channel == Channel::Control)
      return host.send(transfer);
    getLink({getRank(), transfer.peer}, /*sends=*/true).post(transfer);
  }

  void receive(Transfer &transfer) override {
    if (transfer.channel == Channel::Control)
      return host.receive(transfer);
    getLink({transfer.peer, getRank()}, /*sends=*/false).post(transfer);
  }

  void poll() override {
    device.checkKernels();
    host.poll();
    // A link may wait for the device, which polls this transport meanwhile.
    if (std::exchange(pollingLinks, true))
      return;
    for (const auto &[key, link] : links)
      link->poll();
    if (ncclGroup)
      ncclGroup->poll();
    pollingLinks = false;
  }

  bool wait(Transfer &transfer, Clock::time_point deadline) override {
    if (transfer.channel == Channel::Control)
      return host.wait(transfer, deadline);
    return pollUntil(deadline, [&] {
      if (!transfer.complete)
        poll();
      return transfer.complete.load();
    });
  }

  void abort() noexcept override {
    isAborted = true;
    host.abort();
    for (const auto &[key, link] : links)
      link->abort();
    if (ncclGroup)
      ncclGroup->abort();
  }

private:
  Link &getLink(Manifest::Edge edge, bool sends) const {
    if (isAborted)
      throw PeerFailed();
    return *links.at({edge, sends});
  }

  CudaDevice &device;
  Transport &host;
  /// By the edge, and whether this is its sending end.
  std::map<std::pair<Manifest::Edge, bool>, std::unique_ptr<Link>> links;
  std::unique_ptr<Group> stagedGroup;
  std::unique_ptr<GpuGroup> ncclGroup;
  bool usesNccl = false;
  bool pollingLinks = false;
  bool isAborted = false;
};
} // namespace

void LinkTransport::connect() {
  const AcceleratorSetup &setup = device.getSetup();
  Collectives group(host);
  const auto &edges = setup.manifest.edges;
  // If NCCL has taken these ranks once, it will again.
  usesNccl = getSize() > 1 &&
             (host.getName() == "nccl" || !doRanksShareGpus(device, group));
  auto loadNccl = [&](const char *symbol) {
    std::filesystem::path path = setup.pluginDirectory / "libbaton-nccl.so";
    return loadPlugin(
        path, symbol, "NCCL",
        concat("ranks on different GPUs need it, so pip install nvidia-nccl-cu",
               CUDA_VERSION / 1000,
               std::filesystem::exists(path) ? "" : " and build Baton again",
               ", or give all ranks one GPU with CUDA_VISIBLE_DEVICES"));
  };
  decltype(&batonCreateNcclLink) createNcclLink = nullptr;
  if (usesNccl)
    group.together([&] {
      createNcclLink = reinterpret_cast<decltype(createNcclLink)>(
          loadNccl("batonCreateNcclLink"));
    });
  Mailboxes own;
  for (Manifest::Edge edge : edges)
    own[edge] = makeMailbox();
  Mailboxes mailboxes = host.isOneProcess() ? shareMailboxes(own, group) : own;

  // NCCL connects on first use and blocks the host, so touch every edge now, in
  // one global order.
  try {
    for (Manifest::Edge edge : edges) {
      for (bool sends : {true, false}) {
        if (edge[sends ? 0 : 1] != getRank())
          continue;
        LinkEnd end{device, host, edge[sends ? 1 : 0], sends};
        std::unique_ptr<Link> link;
        if (end.peer == getRank() || (!usesNccl && host.isOneProcess()))
          link = makeCopyLink(end, mailboxes.at(edge));
        else if (usesNccl)
          link.reset(createNcclLink(end));
        else
          link = makeStagedLink(end);
        links[{edge, sends}] = std::move(link);
      }
    }
    const Manifest &manifest = setup.manifest;
    if (usesNccl && manifest.hasCollectives && manifest.width > 1)
      ncclGroup.reset(reinterpret_cast<decltype(&batonCreateNcclGroup)>(
          loadNccl("batonCreateNcclGroup"))(device, host, manifest.width));
    else
      stagedGroup = makeStagedGroup(device, host, manifest.width);
  } catch (...) {
    abort();
    throw;
  }
  device.watch(this, ncclGroup ? ncclGroup.get() : stagedGroup.get());
}

std::unique_ptr<Transport> cuda::connectLinks(CudaDevice &device,
                                              Transport &host) {
  auto transport = std::make_unique<LinkTransport>(device, host);
  transport->connect();
  return transport;
}
