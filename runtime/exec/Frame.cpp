// One micro-batch in flight, and the services that its code calls.

#include "exec/Frame.h"
#include "common/Error.h"
#include "hal/Dlpack.h"
#include "hal/Polling.h"

#include <algorithm>
#include <utility>

using namespace baton;
using Category = Trace::Category;

/// How many transfers the host may get ahead of a GPU. Far beyond, the driver's
/// queue would fill, and a launch would block with no timeout.
constexpr size_t kMostQueued = 64;

/// Holds an exception until the generated code has returned.
template <auto Service, typename... Args>
auto Frame::serve(BatonCall *call, Args... arguments) {
  auto *frame = static_cast<Frame *>(call);
  using Result = decltype((frame->*Service)(arguments...));
  try {
    if (frame->rank.isStopped.load(std::memory_order_relaxed))
      throw PeerFailed();
    frame->selectStream();
    return (frame->*Service)(arguments...);
  } catch (...) {
    frame->failure = std::current_exception();
    if constexpr (std::is_pointer_v<Result>)
      return Result{};
    else
      return Result{-1};
  }
}

const BatonServices Frame::kServices = {
    .arena = serve<&Frame::arena>,
    .allocate = serve<&Frame::allocate>,
    .deallocate = serve<&Frame::deallocate>,
    .result = serve<&Frame::result>,
    .launch = serve<&Frame::launch>,
    .send = serve<&Frame::send>,
    .receive = serve<&Frame::receive>,
    .wait = serve<&Frame::wait>,
    .release = serve<&Frame::release>,
    .launchThreads = serve<&Frame::launchThreads>,
    .multiply = serve<&Frame::multiply>,
    .read = serve<&Frame::read>,
    .mirror = serve<&Frame::mirror>,
    .collective = serve<&Frame::collective>,
    .yield = serve<&Frame::yield>,
    .offload = serve<&Frame::offload>,
    .reload = serve<&Frame::reload>,
    .useWeights = serve<&Frame::useWeights>,
    .callExternal = serve<&Frame::callExternal>,
    .multiplyAndFinish = serve<&Frame::multiplyAndFinish>,
    .attend = serve<&Frame::attend>,
    .convolve = serve<&Frame::convolve>,
    .exchangeRows = serve<&Frame::exchangeRows>};

Frame::Frame(RankServices &rank, size_t member)
    : BatonCall{&kServices, nullptr, nullptr, 0, 0}, rank(rank),
      member(member) {}

void Frame::start(int64_t index, int64_t firstRow, int64_t rowCount,
                  const int64_t *const *wholeSizes) {
  microbatch = index;
  rowOffset = firstRow;
  rows = rowCount;
  inputSizes = wholeSizes;
}

void Frame::bind(const BatonTensor *tensors, ResultPlacer placer) {
  arguments = tensors;
  placeResult = std::move(placer);
}

void Frame::call(BatonFunction function) {
  int32_t status = function(this);
  rank.chainHasFailed |= status != BATON_CODE_OK;
  if (failure)
    std::rethrow_exception(std::exchange(failure, nullptr));
  // Another member has the reason.
  if (status == BATON_CODE_SERVICE_FAILED)
    return;
  checkStatus(status);
  flush();
}

void Frame::call(BatonWave wave, std::span<Frame *const> members) {
  std::array<BatonCall *, BATON_MAX_WAVE> calls{};
  for (size_t i = 0; i < members.size(); ++i)
    calls.at(i) = members[i];
  int32_t status = wave(calls.data());
  for (Frame *frame : members)
    if (frame->failure)
      std::rethrow_exception(std::exchange(frame->failure, nullptr));
  members[status >> BATON_MEMBER_SHIFT]->checkStatus(
      status & ((1 << BATON_MEMBER_SHIFT) - 1));
  members.back()->flush();
}

void Frame::selectStream() const {
  if (rank.accelerator)
    rank.accelerator->selectStream(member);
}

void Frame::flush() const {
  if (rank.accelerator)
    rank.accelerator->flush();
}

Trace::Span Frame::makeSpan(Category category, int64_t site) const {
  return {category,
          microbatch,
          rank.trace ? Clock::now() : Clock::time_point(),
          {},
          &rank.manifest.sites.at(site)};
}

void Frame::checkStatus(int32_t status) const {
  if (status == BATON_CODE_OK)
    return;
  const Manifest::Site &site = rank.manifest.sites.at(status - 1);
  // Every `?` follows from these, so they show which sizes disagree.
  std::string shapes;
  for (size_t i = 0; inputSizes && i < rank.manifest.inputs.size(); ++i) {
    TensorType type = rank.manifest.inputs[i];
    if (std::ranges::count(type.shape, kDynamic) == 0)
      continue;
    std::copy_n(inputSizes[i], type.shape.size(), type.shape.begin());
    shapes += concat(shapes.empty() ? "; " : ", ", "input ", i, " is a ",
                     type.getName());
  }
  throw Error(Status::RunFailure, site.location, ": ", site.text, " (rank ",
              rank.number, ", micro-batch ", microbatch, ")", shapes);
}

void Frame::drain() {
  selectStream();
  keys.clear();
  lingering = nullptr;
  for (Ticket &ticket : tickets) {
    redeem(ticket, *ticket.span.site);
    for (const Offloader::SharedCopy &copy : ticket.copies)
      rank.offloader->await(*copy);
  }
  if (rank.accelerator)
    residence.end();
  tickets.clear();
  released.clear();
  buffers.clear();
}

static size_t checkSize(int64_t bytes) {
  if (bytes < 0)
    throw Error(Status::RunFailure,
                "the program computed a negative size for a tensor; its inputs "
                "may be too small");
  return bytes;
}

void *Frame::arena(int64_t bytes) {
  Buffer &buffer = rank.members[member].arena;
  pool.reserve(buffer, checkSize(bytes));
  return buffer.get();
}

std::byte *Frame::acquire(size_t bytes) {
  for (; !released.empty() && released.front()->isOver();
       released.pop_front()) {
    const Ticket &ticket = *released.front();
    buffers.erase(ticket.transfer.data);
    if (ticket.exchange)
      buffers.erase(const_cast<std::byte *>(ticket.exchange->source));
  }
  Buffer buffer = pool.acquire(bytes);
  std::byte *data = buffer.get();
  buffers.emplace(data, std::move(buffer));
  return data;
}

void *Frame::allocate(int64_t bytes) { return acquire(checkSize(bytes)); }

int64_t Frame::deallocate(void *data) {
  buffers.erase(data);
  return 0;
}

void *Frame::result(int64_t index, const int64_t *sizes) {
  return placeResult(index, sizes);
}

int64_t Frame::launch(BatonKernel kernel, const int64_t *words, int64_t tasks,
                      int64_t work, int64_t site) {
  Trace::Span span = makeSpan(Category::Compute, site);
  if (rank.manifest.width > 2)
    rank.hostGroup->advance();
  checkStatus(rank.host.launch(kernel, words, tasks, work));
  if (rank.trace)
    rank.trace->addUntilNow(span);
  return 0;
}

Accelerator &Frame::getAccelerator() const {
  if (!rank.accelerator)
    throw Error(Status::InvalidInput,
                "the artefact's code is for a GPU, but its manifest is not; "
                "compile the model again");
  return *rank.accelerator;
}

int64_t Frame::launchThreads(int64_t kernel, const int64_t *words,
                             int64_t count, int64_t threads, int64_t site) {
  getAccelerator().launch(kernel, {words, words + count}, threads,
                          makeSpan(Category::Compute, site));
  return 0;
}

int64_t Frame::multiply(const BatonGemm *gemm, int64_t site) {
  BatonProduct product{*gemm, 0, nullptr, {}};
  return multiplyAndFinish(&product, site);
}

int64_t Frame::multiplyAndFinish(const BatonProduct *product, int64_t site) {
  getAccelerator().multiply(*product, makeSpan(Category::Compute, site));
  return 0;
}

int64_t Frame::attend(const BatonAttention *attention, int64_t site) {
  return getAccelerator().attend(*attention, makeSpan(Category::Compute, site));
}

int64_t Frame::convolve(const BatonConvolution *convolution, int64_t site) {
  return getAccelerator().convolve(*convolution,
                                   makeSpan(Category::Compute, site));
}

void Frame::download(void *to, const void *from, size_t bytes, int64_t site) {
  Accelerator &accelerator = getAccelerator();
  accelerator.flush();
  if (rank.rehearsing)
    throw RehearsalEnds();
  Trace::Span span = makeSpan(Category::Wait, site);
  accelerator.wait(accelerator.download(static_cast<std::byte *>(to),
                                        static_cast<const std::byte *>(from),
                                        bytes, microbatch));
  if (rank.trace)
    rank.trace->addUntilNow(span);
}

const void *Frame::read(const void *data, int64_t bytes, int64_t site) {
  download(&lastRead, data, bytes, site);
  return &lastRead;
}

void *Frame::mirror(const void *constant, int64_t bytes) {
  Buffer &copy = rank.mirrors[constant];
  if (copy)
    return copy.get();
  if (rank.accelerator)
    copy = rank.pool.acquireNew(bytes);
  return rank.makeVisible(
      static_cast<std::byte *>(const_cast<void *>(constant)), bytes, copy);
}

Frame::Ticket &Frame::addTicket(Category category, int64_t stage, void *data,
                                size_t bytes, int64_t site) {
  flush();
  Trace::Span span = makeSpan(category, site);
  int width = rank.manifest.width;
  if (category == Category::Send || category == Category::Recv)
    span.peer = static_cast<int>(stage) * width + rank.number % width;
  span.bytes = bytes;
  Ticket &ticket = tickets.emplace_back(&rank.recycler);
  ticket.span = span;
  ticket.transfer.peer = span.peer;
  ticket.transfer.data = static_cast<std::byte *>(data);
  ticket.transfer.bytes = bytes;
  ticket.transfer.microbatch = microbatch;
  // A trace needs the time at which it ended.
  ticket.transfer.mayBeQueued = !rank.trace;
  ticket.redeemed = rank.rehearsing || category == Category::Copy;
  ticket.transfer.complete = rank.rehearsing;
  return ticket;
}

int64_t Frame::send(int64_t stage, void *data, int64_t bytes, int64_t site) {
  Ticket &ticket = addTicket(Category::Send, stage, data, bytes, site);
  if (!rank.rehearsing)
    rank.transport->send(ticket.transfer);
  return std::ssize(tickets) - 1;
}

int64_t Frame::receive(int64_t stage, int64_t elementBytes, int64_t dims,
                       const int64_t *sizes, int64_t site) {
  size_t bytes =
      countBytes({ElementType::Kind::Signed, static_cast<size_t>(elementBytes)},
                 {sizes, sizes + dims});
  Ticket &ticket =
      addTicket(Category::Recv, stage, allocate(static_cast<int64_t>(bytes)),
                bytes, site);
  ticket.sizes.assign(sizes, sizes + dims);
  ticket.tensor = {ticket.transfer.data, ticket.sizes.data()};
  if (!rank.rehearsing)
    rank.transport->receive(ticket.transfer);
  return std::ssize(tickets) - 1;
}

int64_t Frame::exchangeRows(const BatonCollective *collective, int64_t site,
                            const int64_t *counts) {
  int width = rank.manifest.width;
  std::pmr::vector<int64_t> onHost(&rank.recycler);
  if (counts && rank.accelerator) {
    onHost.resize(static_cast<size_t>(width) * width);
    download(onHost.data(), counts, onHost.size() * sizeof(int64_t), site);
    counts = onHost.data();
  }
  Exchange exchange;
  std::pmr::vector<size_t> offsets(counts ? 2 * (width + 1) : 0,
                                   &rank.recycler);
  std::pmr::vector<int64_t> sizes(collective->rank, &rank.recycler);
  try {
    exchange.describe(*collective, width, sizes);
    if (counts && !rank.rehearsing)
      exchange.count(*collective, counts, rank.transport->getRank() % width,
                     offsets);
  } catch (const Error &error) {
    throw Error(error.getStatus(), rank.manifest.sites.at(site).location, ": ",
                error.what());
  }
  size_t bytes = countBytes(exchange.element, sizes);
  Ticket &ticket =
      addTicket(Category::Collective, 0, acquire(bytes), bytes, site);
  ticket.sizes = std::move(sizes);
  ticket.offsets = std::move(offsets);
  ticket.tensor = {ticket.transfer.data, ticket.sizes.data()};
  exchange.scratch = acquire(rank.getGroup().getScratchBytes(exchange));
  exchange.result = &ticket.transfer;
  ticket.exchange = exchange;
  if (rank.rehearsing)
    rank.getGroup().expect(exchange);
  else
    rank.getGroup().start(*ticket.exchange);
  return std::ssize(tickets) - 1;
}

int64_t Frame::yield(int64_t regroup) {
  regroup ? rank.ring.regroup() : rank.ring.yield();
  return rank.chainHasFailed ? -1 : 0;
}

int64_t Frame::useWeights(int64_t group, int64_t site) {
  rank.weights->use(group, makeSpan(Category::Copy, site));
  return 0;
}

int64_t Frame::callExternal(int64_t number, const BatonTensor *operands) {
  const Manifest::ExternalCall &callee = rank.manifest.externalCalls.at(number);
  std::optional<int> gpu;
  if (rank.accelerator)
    gpu = rank.accelerator->getOrdinal();
  std::pmr::vector<DLTensor> tensors(callee.operands.size(), &rank.recycler);
  for (size_t i = 0; i < tensors.size(); ++i)
    tensors[i] =
        describeForDlpack(operands[i].data, gpu, callee.operands[i].element,
                          callee.operands[i].shape.size(), operands[i].sizes);
  Trace::Span span =
      makeSpan(Category::Compute, static_cast<int64_t>(callee.site));
  auto work = [&](void *stream) {
    const BatonExternal &external = rank.externals[number];
    BatonExternalCall call{stream,
                           tensors.data(),
                           callee.inputs,
                           tensors.data() + callee.inputs,
                           tensors.size() - callee.inputs,
                           external.context};
    if (const char *complaint = external.function(&call))
      throw Error(Status::RunFailure, span.site->location, ": @",
                  callee.function, " failed: ", complaint, " (rank ",
                  rank.number, ", micro-batch ", microbatch, ")");
  };
  if (rank.accelerator) {
    rank.accelerator->enqueue(std::ref(work), span);
    return 0;
  }
  work(nullptr);
  if (rank.trace)
    rank.trace->addUntilNow(span);
  return 0;
}

static std::string describeTransfer(const RankServices &rank,
                                    const Trace::Span &span) {
  if (span.category == Category::Collective)
    return concat(span.site->text, " with the other ranks of stage ",
                  rank.number / rank.manifest.width, " in micro-batch ",
                  span.microbatch);
  return concat(span.category == Category::Send ? "send to" : "receive from",
                " rank ", span.peer, " in micro-batch ", span.microbatch);
}

static Error describeTimeout(const RankServices &rank, const Trace::Span &span,
                             const Manifest::Site &site) {
  return Error(Status::RunFailure, site.location, ": rank ", rank.number,
               " has waited ",
               std::chrono::duration<double>(rank.timeout).count(),
               " s for its ", describeTransfer(rank, span),
               "; if that rank is only slow, raise --timeout");
}

void Frame::awaitQueued(RankServices &rank, size_t most) {
  for (; rank.queued.size() > most; rank.queued.pop_front()) {
    const RankServices::Queued &oldest = rank.queued.front();
    if (!pollUntil(Clock::now() + rank.timeout, [&] {
          rank.transport->poll();
          return oldest.end->isComplete();
        }))
      throw describeTimeout(rank, oldest.span, *oldest.waitedAt);
  }
}

void Frame::redeem(Ticket &ticket, const Manifest::Site &site) {
  // In a rehearsal too, so that a run takes the same buffers.
  auto freeScratch = [&] {
    if (ticket.exchange)
      buffers.erase(std::exchange(ticket.exchange->scratch, nullptr));
  };
  if (ticket.redeemed)
    return freeScratch();
  auto describe = [&] { return describeTransfer(rank, ticket.span); };
  Clock::time_point begin = Clock::now();
  if (!(ticket.exchange
            ? rank.getGroup().wait(*ticket.exchange, begin + rank.timeout)
            : rank.transport->wait(ticket.transfer, begin + rank.timeout)))
    throw describeTimeout(rank, ticket.span, site);
  if (!ticket.transfer.matched && ticket.exchange)
    throw Error(Status::RunFailure, ticket.span.site->location, ": rank ",
                rank.number, "'s ", describe(), " has blocks of ",
                ticket.exchange->blockBytes,
                " bytes, and theirs have another size");
  if (!ticket.transfer.matched)
    throw Error(Status::RunFailure, ticket.span.site->location, ": rank ",
                rank.number, "'s ", describe(), " is for ", ticket.span.bytes,
                " bytes, but the message has ", ticket.transfer.sentBytes);
  ticket.redeemed = true;
  if (Fence end = std::move(ticket.transfer.queuedEnd)) {
    rank.accelerator->computeAfter(end);
    rank.queued.push_back({std::move(end), ticket.span, &site});
    // A loop's sends free their memory only as they end, so a host that ran
    // ahead of them would take ever more.
    bool hasLoopsSends = !released.empty() && !released.front()->redeemed;
    awaitQueued(rank, hasLoopsSends ? 0 : kMostQueued);
  }
  freeScratch();
  if (!rank.trace)
    return;
  ticket.span.end = ticket.transfer.completedAt;
  rank.trace->add(ticket.span);
  rank.trace->add({Category::Wait, microbatch, begin, Clock::now(), &site,
                   ticket.span.peer, ticket.span.bytes});
}

const BatonTensor *Frame::wait(int64_t ticket, int64_t site) {
  flush();
  redeem(tickets.at(ticket), rank.manifest.sites.at(site));
  awaitCopies(tickets[ticket], rank.manifest.sites[site]);
  return &tickets[ticket].tensor;
}

int64_t Frame::release(int64_t ticket) {
  if (tickets.at(ticket).span.category == Category::Copy)
    releaseCopies(tickets[ticket]);
  else
    released.push_back(&tickets[ticket]);
  return 0;
}
