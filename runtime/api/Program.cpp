// The program of the C interface.

#include "api/Boundary.h"
#include "api/LocalRanks.h"
#include "core/Collectives.h"
#include "core/Dlpack.h"
#include "core/Inputs.h"
#include "core/Plugins.h"
#include "host/ThreadTransport.h"

using namespace baton;

struct BatonProgramData {
  BatonProgramData(const char *path, const BatonProgramOptions &options);
  BatonProgramData(const BatonProgramData &) = delete;
  BatonProgramData &operator=(const BatonProgramData &) = delete;
  ~BatonProgramData();

  const Manifest &getManifest() const { return artefact->getManifest(); }
  /// The type that the caller binds an input as.
  TensorType getInputType(size_t index) const;
  void run(void *stream);

  std::vector<std::optional<Tensor>> inputs, targets, outputs;

private:
  void loadArtefact(const BatonProgramOptions &options);
  std::shared_ptr<void> saveContext() const;
  void makeRanks(std::unique_ptr<Transport> communicator);
  std::vector<Tensor> checkInputs() const;

  std::string path;
  RankSettings settings;
  /// Empty if the ranks are threads.
  std::function<Transport *()> adopt;
  std::unique_ptr<Artefact> artefact;
  std::unique_ptr<LocalRanks> ranks;
  /// Failed ranks are kept until the next run, since a peer that has yet to
  /// hear of the failure may still read their memory.
  bool hasFailed = false;
};

static std::function<Transport *()>
findCommunicator(const BatonProgramOptions &options) {
  require(!options.mpiCommunicator || !options.ncclCommunicator,
          "give a program one communicator, not two");
  if (const void *address = options.mpiCommunicator) {
    // An MPI_Comm is an int or a pointer, and its variable may not last.
    auto copy = reinterpret_cast<decltype(&batonCopyMpiCommunicator)>(
        loadEntry("mpi", "batonCopyMpiCommunicator"))(address);
    return [copy] {
      return reinterpret_cast<decltype(&batonAdoptMpiCommunicator)>(loadEntry(
          "mpi", "batonAdoptMpiCommunicator"))(&copy, /*sharesFailure=*/true);
    };
  }
  if (!options.ncclCommunicator)
    return nullptr;
  return [options] {
    return reinterpret_cast<decltype(&batonAdoptNcclCommunicator)>(
        loadEntry("nccl", "batonAdoptNcclCommunicator"))(
        options.ncclCommunicator, toTimeout(options.timeoutSeconds));
  };
}

void BatonProgramData::loadArtefact(const BatonProgramOptions &options) {
  require(options.externals || options.externalCount == 0,
          "the externals are missing");
  std::span registered(options.externals, options.externalCount);
  for (const BatonExternal &external : registered)
    require(external.name && external.function,
            "an external needs a name and a function");
  require(!options.allocator.allocate == !options.allocator.deallocate,
          "an allocator needs both of its functions");
  require(options.gpu >= 0 && options.gpu < 1 << 16 && options.threads <= 4096,
          "a GPU is numbered from 0, and a rank has at most 4096 threads");
  artefact = std::make_unique<Artefact>(path, registered);
  if (std::unique_ptr<Artefact> variant = artefact->loadVariant(options.batch))
    artefact = std::move(variant);
  require(!options.ncclCommunicator || getManifest().device == "cuda",
          "an NCCL communicator needs an artefact that was compiled with "
          "--device cuda");
  inputs.resize(getManifest().inputs.size());
  targets.resize(getManifest().outputs.size());
}

BatonProgramData::BatonProgramData(const char *path,
                                   const BatonProgramOptions &options)
    : path(path), settings{options.weights ? options.weights : "",
                           toTimeout(options.timeoutSeconds), options},
      adopt(findCommunicator(options)) {
  // First, so that a rank that cannot load the artefact can tell the others.
  std::unique_ptr<Transport> communicator(adopt ? adopt() : nullptr);
  if (communicator) {
    Collectives group(*communicator, settings.timeout);
    group.together([&] {
      loadArtefact(options);
      if (getManifest().countRanks() != communicator->getSize())
        throw Error(Status::WrongUsage, path, ": the mesh has ",
                    getManifest().countRanks(),
                    " ranks, but the communicator has ",
                    communicator->getSize());
    });
    group.agreeOn(getManifest().describePlan(), path);
  } else {
    loadArtefact(options);
  }
  std::shared_ptr<void> context = saveContext();
  makeRanks(std::move(communicator));
}

BatonProgramData::~BatonProgramData() {
  batonErrorDestroy(guard([&] {
    std::shared_ptr<void> context = saveContext();
    ranks.reset();
  }));
}

std::shared_ptr<void> BatonProgramData::saveContext() const {
  return getManifest().device == "cuda" ? saveCudaContext(findPluginDirectory())
                                        : nullptr;
}

void BatonProgramData::makeRanks(std::unique_ptr<Transport> communicator) {
  ranks.reset();
  Transports transports;
  if (communicator)
    transports.push_back(std::move(communicator));
  else
    transports = makeThreadTransports(getManifest().countRanks());
  ranks =
      std::make_unique<LocalRanks>(*artefact, settings, std::move(transports));
}

TensorType BatonProgramData::getInputType(size_t index) const {
  const Manifest &manifest = getManifest();
  return getWholeType(manifest.inputs[index], manifest.inputShards[index],
                      adopt ? 1 : manifest.width);
}

static bool overlap(const Tensor &a, const Tensor &b) {
  auto begin = [](const Tensor &t) {
    return reinterpret_cast<uintptr_t>(t.data.get());
  };
  return a.data && b.data &&
         std::max(begin(a), begin(b)) < std::min(begin(a) + a.type.getBytes(),
                                                 begin(b) + b.type.getBytes());
}

std::vector<Tensor> BatonProgramData::checkInputs() const {
  const Manifest &manifest = getManifest();
  std::vector<Tensor> bound, whole;
  for (const std::optional<Tensor> &input : inputs) {
    if (!input)
      throw Error(Status::WrongUsage, "input ", bound.size(),
                  " is not bound; call batonProgramBindInput");
    whole.push_back(
        {getWholeType(input->type, manifest.inputShards[bound.size()],
                      adopt ? manifest.width : 1),
         nullptr});
    bound.push_back(*input);
  }
  checkSizesAgree(manifest, whole, std::vector(whole.size(), path));
  std::vector<Tensor> others = bound;
  for (const std::optional<Tensor> &target : targets) {
    if (!target)
      continue;
    for (const Tensor &other : others)
      require(!overlap(*target, other),
              "an output shares memory with an input or another output; bind "
              "it to memory of its own");
    others.push_back(*target);
  }
  ranks->checkPlaces(bound, targets);
  return bound;
}

void BatonProgramData::run(void *stream) {
  std::shared_ptr<void> context = saveContext();
  outputs.clear();
  if (hasFailed)
    makeRanks(std::unique_ptr<Transport>(adopt ? adopt() : nullptr));
  hasFailed = false;
  std::vector<Tensor> bound;
  Transport *communicator = ranks->getCommunicator();
  if (!communicator)
    bound = checkInputs();
  hasFailed = true;
  try {
    if (communicator) {
      Collectives group(*communicator, settings.timeout);
      group.together([&] { bound = checkInputs(); });
      std::string shapes = "inputs";
      for (const Tensor &input : bound)
        shapes += " " + input.type.getName();
      group.agreeOn(shapes, path);
    }
    outputs = ranks->run(bound, targets, stream);
  } catch (...) {
    if (communicator)
      communicator->abort();
    throw;
  }
  hasFailed = false;
}

BatonError batonProgramLoad(const char *artefact,
                            const BatonProgramOptions *options,
                            BatonProgram *program) {
  return guard([&] {
    require(artefact && program,
            "batonProgramLoad needs an artefact, and a place for the program");
    *program = new BatonProgramData(artefact,
                                    options ? *options : BatonProgramOptions{});
  });
}

void batonProgramDestroy(BatonProgram program) { delete program; }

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
    program->inputs[index].reset();
    require(tensor, "batonProgramBindInput needs a tensor");
    TensorType wanted = program->getInputType(index);
    Tensor input =
        borrowFromDlpack(*tensor, wanted.element, concat("input ", index));
    requireConformable(input.type, wanted, concat("input ", index));
    program->inputs[index] = std::move(input);
  });
}

BatonError batonProgramBindOutput(BatonProgram program, size_t index,
                                  const DLTensor *tensor) {
  return guard([&] {
    require(index < batonProgramGetOutputCount(program),
            "the program has no such output");
    program->targets[index].reset();
    if (tensor)
      program->targets[index] = borrowFromDlpack(
          *tensor, program->getManifest().outputs[index].element,
          concat("output ", index));
  });
}

BatonError batonProgramRun(BatonProgram program, void *stream) {
  return guard([&] {
    require(program, "there is no program to run");
    program->run(stream);
  });
}

BatonError batonProgramGetOutput(BatonProgram program, size_t index,
                                 DLTensor *output) {
  return guard([&] {
    require(program && output && index < program->outputs.size() &&
                program->outputs[index],
            "the last run gave this process no such output");
    const auto &[type, data, gpu] = *program->outputs[index];
    *output = describeForDlpack(data.get(), gpu, type.element,
                                type.shape.size(), type.shape.data());
  });
}
