// The programs and run tickets of the C interface, over a session.

#include "api/Program.h"
#include "api/Boundary.h"
#include "hal/Dlpack.h"
#include "session/Session.h"

#include <algorithm>
#include <utility>

using namespace baton;

namespace {
/// The functions that the caller registered, with their names kept.
struct Externals {
  explicit Externals(const BatonProgramOptions &options);

  std::deque<std::string> names;
  std::vector<BatonExternal> functions;
};
} // namespace

struct BatonProgramData {
  BatonProgramData(std::shared_ptr<Session> session,
                   std::shared_ptr<const Externals> externals, Entry &entry);

  Request describeRun(void *stream) const;

  std::shared_ptr<Session> session;
  std::shared_ptr<const Externals> externals;
  Entry &entry;
  /// The types that the caller binds the inputs as.
  std::vector<TensorType> inputTypes;
  std::vector<Tensor> inputs;
  std::vector<bool> isBound;
  /// Whether the caller's integers are unsigned, and the program's signed.
  std::vector<bool> mayChangeSign;
  std::vector<std::optional<Tensor>> targets;
  /// Null unless the last blocking run has succeeded.
  const Run *lastRun = nullptr;
};

Entry &baton::getEntry(BatonProgram program) { return program->entry; }

Externals::Externals(const BatonProgramOptions &options) {
  require(options.externals || options.externalCount == 0,
          "the externals are missing");
  for (const auto &[name, function, context] :
       std::span(options.externals, options.externalCount)) {
    require(name && function, "an external needs a name and a function");
    functions.push_back({names.emplace_back(name).c_str(), function, context});
  }
}

BatonProgramData::BatonProgramData(std::shared_ptr<Session> session,
                                   std::shared_ptr<const Externals> externals,
                                   Entry &entry)
    : session(std::move(session)), externals(std::move(externals)),
      entry(entry), inputs(entry.getManifest().inputs.size()),
      isBound(inputs.size()), mayChangeSign(inputs.size()),
      targets(entry.getManifest().outputs.size()) {
  const Manifest &manifest = entry.getManifest();
  for (size_t i = 0; i < inputs.size(); ++i)
    inputTypes.push_back(
        getWholeType(manifest.inputs[i], manifest.inputShards[i],
                     entry.holdsWholeTensors() ? manifest.width : 1));
}

Request BatonProgramData::describeRun(void *stream) const {
  if (auto missing = std::ranges::find(isBound, false);
      missing != isBound.end())
    throw Error(Status::WrongUsage, "input ", missing - isBound.begin(),
                " is not bound; call batonProgramBindInput");
  for (size_t i = 0; i < inputs.size(); ++i)
    if (mayChangeSign[i] && inputs[i].data)
      requireSameAsSigned(inputs[i], concat("input ", i));
  return {inputs, targets, stream};
}

static std::function<std::unique_ptr<Transport>()>
findCommunicator(const BatonProgramOptions &options) {
  require(!options.mpiCommunicator || !options.ncclCommunicator,
          "give a program one communicator, not two");
  if (const void *address = options.mpiCommunicator) {
    // An MPI_Comm is an int or a pointer, and its variable may not last.
    auto copy = reinterpret_cast<decltype(&batonCopyMpiCommunicator)>(
        loadEntry("mpi", "batonCopyMpiCommunicator"))(address);
    return [copy] {
      return std::unique_ptr<Transport>(
          reinterpret_cast<decltype(&batonAdoptMpiCommunicator)>(
              loadEntry("mpi", "batonAdoptMpiCommunicator"))(
              &copy, /*sharesFailure=*/true));
    };
  }
  if (!options.ncclCommunicator)
    return nullptr;
  return [options] {
    return std::unique_ptr<Transport>(
        reinterpret_cast<decltype(&batonAdoptNcclCommunicator)>(
            loadEntry("nccl", "batonAdoptNcclCommunicator"))(
            options.ncclCommunicator, toTimeout(options.timeoutSeconds)));
  };
}

static std::unique_ptr<Artefact> openArtefact(const char *path, int64_t batch,
                                              const Externals &externals) {
  auto general = std::make_unique<Artefact>(path, externals.functions);
  std::unique_ptr<Artefact> variant = general->loadVariant(batch);
  return variant ? std::move(variant) : std::move(general);
}

#undef batonProgramLoad
BatonError batonProgramLoad(const char *artefact,
                            const BatonProgramOptions *options,
                            BatonProgram *program) {
  return batonProgramLoadSized(
      BATON_SIZE_UP_TO(BatonProgramOptions, externalCount), artefact, options,
      program);
}

BatonError batonProgramLoadSized(size_t optionsBytes, const char *artefact,
                                 const BatonProgramOptions *given,
                                 BatonProgram *program) {
  return guard([&] {
    require(artefact && program,
            "batonProgramLoad needs an artefact, and a place for the program");
    BatonProgramOptions options = readOptions(given, optionsBytes);
    auto session = std::make_shared<Session>(
        SessionSettings{.pluginDirectory = findPluginDirectory(),
                        .weights = options.weights ? options.weights : "",
                        .timeout = toTimeout(options.timeoutSeconds),
                        .threads = options.threads,
                        .firstGpu = options.gpu,
                        .allocator = options.allocator,
                        .connect = findCommunicator(options)});
    std::shared_ptr<const Externals> externals;
    // What is refused in here, every rank hears of.
    Entry &entry = session->load(artefact, [&] {
      require(!options.allocator.allocate == !options.allocator.deallocate,
              "an allocator needs both of its functions");
      require(options.gpu >= 0 && options.gpu < 1 << 16 &&
                  options.threads <= 4096,
              "a GPU is numbered from 0, and a rank has at most 4096 threads");
      externals = std::make_shared<Externals>(options);
      auto opened = openArtefact(artefact, options.batch, *externals);
      require(!options.ncclCommunicator ||
                  opened->getManifest().device == "cuda",
              "an NCCL communicator needs an artefact that was compiled with "
              "--device cuda");
      return opened;
    });
    *program = new BatonProgramData(session, externals, entry);
  });
}

BatonError batonProgramLoadEntry(BatonProgram program, const char *artefact,
                                 int64_t batch, BatonProgram *entry) {
  return guard([&] {
    require(program && artefact && entry,
            "batonProgramLoadEntry needs a program, an artefact, and a place "
            "for the entry");
    Entry &loaded = program->session->load(artefact, [&] {
      return openArtefact(artefact, batch, *program->externals);
    });
    *entry = new BatonProgramData(program->session, program->externals, loaded);
  });
}

void batonProgramDestroy(BatonProgram program) {
  if (program)
    program->entry.isClosed = true;
  delete program;
}

size_t batonProgramGetInputCount(BatonProgram program) {
  return program ? program->inputs.size() : 0;
}

size_t batonProgramGetOutputCount(BatonProgram program) {
  return program ? program->targets.size() : 0;
}

BatonError batonProgramBindInput(BatonProgram program, size_t index,
                                 const DLTensor *tensor) {
  return guard([&] {
    require(index < batonProgramGetInputCount(program),
            "the program has no such input");
    program->isBound[index] = false;
    require(tensor, "batonProgramBindInput needs a tensor");
    const TensorType &wanted = program->inputTypes[index];
    Tensor &input = program->inputs[index];
    borrowFromDlpack(*tensor, wanted.element, "input", index, input);
    if (!wanted.admits(input.type.shape))
      requireConformable(input.type, wanted, concat("input ", index));
    bool mayChange = tensor->dtype.code == kDLUInt &&
                     program->entry.getManifest().signedInputs.contains(index);
    require(!mayChange || !input.gpu,
            "the program takes this input as signed, so on a GPU it must be of "
            "a signed type; convert it");
    program->mayChangeSign[index] = mayChange;
    program->isBound[index] = true;
  });
}

BatonError batonProgramBindOutput(BatonProgram program, size_t index,
                                  const DLTensor *tensor) {
  return guard([&] {
    require(index < batonProgramGetOutputCount(program),
            "the program has no such output");
    std::optional<Tensor> earlier = std::exchange(program->targets[index], {});
    if (!tensor)
      return;
    Tensor target = std::move(earlier).value_or(Tensor());
    borrowFromDlpack(*tensor,
                     program->entry.getManifest().outputs[index].element,
                     "output", index, target);
    program->targets[index] = std::move(target);
  });
}

BatonError batonProgramRun(BatonProgram program, void *stream) {
  return guard([&] {
    require(program, "there is no program to run");
    program->lastRun = nullptr;
    program->lastRun = &program->session->run(
        program->entry, [=] { return program->describeRun(stream); });
  });
}

BatonError batonProgramReset(BatonProgram program) {
  return guard([&] {
    require(program, "there is no program to reset");
    program->session->resetState();
  });
}

static void describeOutput(const Run *run, size_t index, DLTensor *output) {
  require(run && output &&
              index < run->getEntry().getManifest().outputs.size() &&
              run->getOutput(index),
          "the run gave this process no such output");
  const auto &[type, data, gpu] = *run->getOutput(index);
  *output = describeForDlpack(data.get(), gpu, type.element, type.shape.size(),
                              type.shape.data());
}

BatonError batonProgramGetOutput(BatonProgram program, size_t index,
                                 DLTensor *output) {
  return guard([&] {
    describeOutput(program ? program->lastRun : nullptr, index, output);
  });
}

/// A ticket is its run, so that submitting allocates nothing.
static Run &getRun(BatonRunTicket ticket) {
  require(ticket, "there is no ticket");
  return *reinterpret_cast<Run *>(ticket);
}

BatonError batonProgramSubmit(BatonProgram program, void *stream,
                              BatonRunTicket *ticket) {
  return guard([&] {
    require(program && ticket,
            "batonProgramSubmit needs a program, and a place for the ticket");
    Run &run = program->session->submit(
        program->entry, [=] { return program->describeRun(stream); });
    run.owner = program->session;
    *ticket = reinterpret_cast<BatonRunTicket>(&run);
  });
}

BatonError batonRunTicketPoll(BatonRunTicket ticket, int *isComplete) {
  return guard([&] {
    Run &run = getRun(ticket);
    require(isComplete, "batonRunTicketPoll needs a place for its answer");
    *isComplete = run.isDone();
    if (*isComplete)
      run.owner->waitHere(run);
  });
}

BatonError batonRunTicketWait(BatonRunTicket ticket) {
  return guard([&] { getRun(ticket).owner->wait(getRun(ticket)); });
}

void batonRunTicketCancel(BatonRunTicket ticket) {
  batonErrorDestroy(
      guard([&] { getRun(ticket).owner->cancel(getRun(ticket)); }));
}

BatonError batonRunTicketGetOutput(BatonRunTicket ticket, size_t index,
                                   DLTensor *output) {
  return guard([&] {
    Run &run = getRun(ticket);
    run.owner->waitHere(run);
    describeOutput(&run, index, output);
  });
}

void batonRunTicketDestroy(BatonRunTicket ticket) {
  if (!ticket)
    return;
  Run &run = getRun(ticket);
  std::shared_ptr<Session> session = std::move(run.owner);
  batonErrorDestroy(guard([&] { session->release(run); }));
}
