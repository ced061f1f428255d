// Reads and checks manifest.json.

#include "common/Manifest.h"
#include "baton/runtime/abi.h"
#include "common/Json.h"
#include "common/MappedFile.h"

using namespace baton;
using Source = Manifest::Port::Source;

/// What an artefact may ask of this runtime. A name is never taken away.
constexpr std::array<std::string_view, 11> kFeatures = {
    "chains",         "collectives",    "counted_rows", "cuda",
    "cuda_libraries", "external_calls", "f8",           "memory_budget",
    "offloads",       "parts",          "state"};

namespace {
class Reader {
public:
  explicit Reader(std::string complaint) : complaint(std::move(complaint)) {}
  Manifest read(const Json &json);

private:
  void require(bool holds, std::string_view what) const {
    if (!holds)
      throw Error(Status::InvalidInput, complaint, ": ", what);
  }
  TensorType readType(const Json &json) const;
  ShardDim readShard(const Json &json) const;
  std::optional<Manifest::BatchAxis> readAxis(const Json &json) const;
  void readPart(const Json &json, Manifest::Port &port) const;
  Manifest::Port readPort(const Json &json) const;
  Manifest::Function readFunction(const Json &json) const;
  void readSignature(const Json &json);
  void readPacing(const Json &json);
  void readExternals(const Json &json);
  void readCuda(const Json &json);
  void readDecoder(const Json &json);

  std::string complaint;
  Manifest manifest;
};
} // namespace

TensorType Reader::readType(const Json &json) const {
  std::optional<ElementType> element =
      ElementType::parse(json.at("type").get<std::string>());
  require(element.has_value(), "an unknown element type");
  return {element.value_or(ElementType()), json.at("shape")};
}

ShardDim Reader::readShard(const Json &json) const {
  if (!json.contains("shard"))
    return std::nullopt;
  size_t dim = json.at("shard");
  require(dim < json.at("shape").size(), "no such sharded dimension");
  return dim;
}

std::optional<Manifest::BatchAxis> Reader::readAxis(const Json &json) const {
  if (!json.contains("batch"))
    return std::nullopt;
  Manifest::BatchAxis axis{json.at("batch").at("dim"),
                           json.at("batch").at("outer")};
  require(axis.dim < json.at("shape").size() && axis.outer > 0,
          "no such batch dimension");
  return axis;
}

void Reader::readPart(const Json &json, Manifest::Port &port) const {
  auto [dim, outer, extent, first, used, each] =
      json.get<std::array<int64_t, 6>>();
  constexpr int64_t kMost = int64_t{1} << 40;
  require((port.source == Source::Param || port.source == Source::Inline) &&
              !port.shard && port.type.tryGetBytes() > 0 && dim >= 0 &&
              dim < std::ssize(port.type.shape) && outer > 0 && extent > 0 &&
              extent <= kMost / outer && first >= 0 && used > 0 &&
              used <= extent && first <= extent - used && each > 0 &&
              each <= extent &&
              outer * each == (dim == 0 && port.rows ? (*port.rows)[1]
                                                     : port.type.shape[dim]),
          "no such part");
  port.part = {dim, outer, extent, first, used, each};
}

Manifest::Port Reader::readPort(const Json &json) const {
  Manifest::Port port;
  port.type = readType(json);
  port.shard = readShard(json);
  if (json.contains("input")) {
    port.source = Source::Input;
    port.index = json.at("input");
    require(port.index < manifest.inputs.size() &&
                manifest.inputs[port.index].shape.size() ==
                    port.type.shape.size(),
            "no such input");
  } else if (json.contains("prepared")) {
    port.source = Source::Prepared;
    port.index = json.at("prepared");
    require(port.index < manifest.prepare.size(), "no such prepare function");
  } else if (json.contains("param") || json.contains("inline")) {
    port.source = json.contains("param") ? Source::Param : Source::Inline;
    port.name = json.at(json.contains("param") ? "param" : "inline");
  } else if (json.contains("rank_index")) {
    port.source = Source::RankIndex;
    port.name = "the rank's index";
    require(port.type.shape.empty(), "no such index");
  } else if (json.contains("state")) {
    port.source = Source::State;
  } else {
    port.index = json.value("output", SIZE_MAX);
  }
  port.batch = readAxis(json);
  if (json.contains("rows")) {
    auto [first, total] =
        port.rows.emplace(json.at("rows").get<std::array<int64_t, 2>>());
    require(!port.type.shape.empty() && port.type.tryGetBytes() && first >= 0 &&
                first <= total && port.type.shape[0] <= total - first &&
                total <= INT64_MAX / manifest.width,
            "no such rows");
  }
  if (json.contains("part"))
    readPart(json.at("part"), port);
  if (json.contains("streamed"))
    require(port.streamed.emplace(
                json.at("streamed").get<std::array<size_t, 2>>())[1] <=
                    manifest.memoryBudget.value_or(0) &&
                port.source != Source::Input && !port.type.shape.empty() &&
                port.type.tryGetBytes() > 0,
            "no such streamed weight");
  if (json.contains("state")) {
    port.state = "@" + json.at("state").get<std::string>();
    port.fill = json.value("fill", port.fill);
    require(
        (port.source == Source::State || port.source == Source::Inline) &&
            port.type.tryGetBytes() && !port.batch && !port.streamed &&
            !port.shard && !port.rows && !port.part &&
            (port.fill.empty() || port.fill.size() == port.type.element.bytes),
        "no such state");
  }
  return port;
}

Manifest::Function Reader::readFunction(const Json &json) const {
  Manifest::Function function{
      json.at("symbol"), json.value("prefetch", ""), {}, {}};
  for (const Json &argument : json.at("arguments"))
    require(function.arguments.emplace_back(readPort(argument)).source !=
                Source::Output,
            "an argument comes from nowhere");
  for (const Manifest::Port &port : function.arguments)
    require(!port.streamed || (*port.streamed)[0] < function.arguments.size(),
            "no such group of weights");
  for (const Json &result : json.at("results"))
    function.results.push_back(readPort(result));
  function.yields = json.value("yields", false);
  function.waveSymbol = json.value("wave", "");
  return function;
}

void Reader::readSignature(const Json &json) {
  auto hasDim = [&](size_t input, size_t dim) {
    return input < manifest.inputs.size() &&
           dim < manifest.inputs[input].shape.size();
  };
  const Json &signature = json.at("signature");
  for (const Json &input : signature.at("inputs")) {
    if (input.value("signed", false))
      manifest.signedInputs.insert(manifest.inputs.size());
    manifest.inputs.push_back(readType(input));
    manifest.inputShards.push_back(readShard(input));
  }
  for (const Json &output : signature.at("outputs")) {
    auto [element, shape] = manifest.outputs.emplace_back(readType(output));
    if (!output.value("complex", false))
      continue;
    require(element.kind == ElementType::Kind::Float && !shape.empty() &&
                shape.back() == 2,
            "no such complex output");
    manifest.complexOutputs.insert(manifest.outputs.size() - 1);
  }
  manifest.signedParams =
      signature.value("signed_params", std::set<std::string>());
  signature.at("equal_sizes").get_to(manifest.equalSizes);
  for (auto [input, dim, otherInput, otherDim] : manifest.equalSizes)
    require(hasDim(input, dim) && hasDim(otherInput, otherDim), "no such size");
  manifest.microbatches = json.at("microbatches");
  require(manifest.microbatches > 0, "no micro-batches");
  manifest.variants = json.value("variants", manifest.variants);
  if (manifest.microbatches > 1 || !manifest.variants.empty()) {
    manifest.batchInput = json.at("batch").at("input");
    manifest.batchDim = json.at("batch").at("dim");
    require(hasDim(manifest.batchInput, manifest.batchDim), "no such batch");
  }
}

void Reader::readPacing(const Json &json) {
  constexpr int64_t kMost = 4096;
  int64_t width = json.at("mesh").value("width", int64_t{1});
  require(width >= 1 && width <= kMost, "no such width");
  manifest.width = static_cast<int>(width);
  manifest.hasCollectives = json.value("collectives", false);
  if (!json.contains("pacing"))
    return;
  const Json &pacing = json.at("pacing");
  manifest.chain = pacing.at("chain");
  manifest.prefetch = pacing.at("prefetch");
  manifest.overlaps = pacing.at("overlaps");
  manifest.hasMemberStreams = pacing.at("member_streams");
  require(manifest.chain >= 1 && manifest.chain <= kMost &&
              manifest.prefetch >= 0 && manifest.prefetch <= kMost,
          "no such pacing");
}

void Reader::readExternals(const Json &json) {
  for (const Json &entry : json.value("external_calls", Json::array())) {
    Manifest::ExternalCall call{
        entry.at("function"), entry.at("site"), {}, entry.at("inputs")};
    for (const Json &operand : entry.at("operands"))
      call.operands.push_back(readType(operand));
    require(call.site < manifest.sites.size() &&
                call.inputs <= call.operands.size(),
            "no such external call");
    manifest.externalCalls.push_back(std::move(call));
  }
  for (const Json &library : json.value("libraries", Json::array()))
    manifest.libraries.push_back(
        {library.at("bytes"), library.at("fingerprint")});
}

void Reader::readCuda(const Json &json) {
  const Json &target = json.at("target");
  manifest.cudaArch = target.at("cuda_arch");
  manifest.tf32 = target.at("tf32");
  manifest.ptxBytes = target.at("ptx_bytes");
  manifest.kernels = json.value("kernels", manifest.kernels);
  for (const Json &row : json.value("gemms", Json::array())) {
    auto numbers = row.get<std::vector<int64_t>>();
    Manifest::GemmShape &shape = manifest.gemms.emplace_back();
    require(numbers.size() == 5 || numbers.size() == shape.size(),
            "a GEMM has five or six numbers");
    std::ranges::copy(numbers, shape.begin());
    require(shape[0] >= BATON_GEMM_F32 && shape[0] <= BATON_GEMM_BF16,
            "no such type of GEMM");
    require(shape[5] >= 0 && shape[5] / 2 < BATON_PRODUCT_GELU,
            "no such flag of a GEMM");
  }
  for (auto [from, to] : json.at("edges").get<std::vector<Manifest::Edge>>()) {
    require(std::min(from, to) >= 0 &&
                std::max(from, to) < std::ssize(manifest.stages),
            "an edge leaves the mesh");
    for (int index = 0; index < manifest.width; ++index)
      manifest.edges.insert(
          {from * manifest.width + index, to * manifest.width + index});
  }
}

void Reader::readDecoder(const Json &json) {
  const Manifest::Decoder &decoder = manifest.decoder.emplace(Manifest::Decoder{
      json.at("vocabulary"), json.at("max_length"), json.at("max_sequences"),
      json.at("step_tokens"), json.at("batched"), json.at("windows"),
      json.at("pages"), json.at("end_tokens")});
  auto isCount = [](int64_t count) { return count > 0 && count <= 1 << 30; };
  require(isCount(decoder.vocabulary) && isCount(decoder.maxLength) &&
              isCount(decoder.maxSequences) && isCount(decoder.stepTokens) &&
              !decoder.pages.empty() &&
              decoder.pages.size() == decoder.windows.size() &&
              std::ranges::all_of(decoder.pages, isCount) &&
              std::ranges::all_of(decoder.windows,
                                  [&](int64_t window) {
                                    return window == 0 || isCount(window);
                                  }),
          "no such decoder");
}

Manifest Reader::read(const Json &json) {
  readSignature(json);
  readPacing(json);
  manifest.workload = json.value("workload", "");
  if (json.contains("memory_budget"))
    manifest.memoryBudget = json.at("memory_budget").get<size_t>();
  for (const Json &key : json.value("keys", Json::array()))
    manifest.keys.push_back(
        {key.at("name"), readType(key), readAxis(key), key.at("captured")});
  for (const Json &entry : json.at("prepare")) {
    Manifest::Function function = readFunction(entry);
    require(function.results.size() == 1 &&
                std::ranges::all_of(function.arguments,
                                    [](const Manifest::Port &port) {
                                      return !port.name.empty() ||
                                             port.source == Source::Param;
                                    }),
            "a prepare function takes more than weights");
    manifest.prepare.push_back(std::move(function));
  }
  manifest.prepareFingerprints =
      json.value("prepare_fingerprints", manifest.prepareFingerprints);
  manifest.prepareFingerprints.resize(manifest.prepare.size());
  std::vector<int> makers(manifest.outputs.size());
  for (const Json &stage : json.at("stages"))
    for (const Manifest::Port &result :
         manifest.stages.emplace_back(readFunction(stage)).results)
      require(result.index < makers.size() && ++makers[result.index] == 1 &&
                  result.type.element.bytes ==
                      manifest.outputs[result.index].element.bytes,
              "no such output");
  require(std::ranges::count(makers, 0) == 0, "an output has no stage");
  require(!manifest.stages.empty() &&
              json.at("mesh").at("stages") == manifest.stages.size(),
          "the mesh does not match the stages");
  for (const Json &site : json.at("sites"))
    manifest.sites.push_back({site.at("location"), site.at("text")});
  readExternals(json);
  for (const Manifest::Function &stage : manifest.stages)
    for (const Manifest::Port &port : stage.arguments)
      manifest.hasState |= !port.state.empty();
  if (json.contains("decoder"))
    readDecoder(json.at("decoder"));
  const Json &target = json.at("target");
  manifest.device = target.value("device", "host");
  if (manifest.device == "cuda")
    readCuda(json);
  else
    require(manifest.device == "host", "an unknown device");
  manifest.architecture = target.at("architecture");
  manifest.cpu = target.at("cpu");
  target.at("features").get_to(manifest.features);
  manifest.codeBytes = json.at("code_bytes");
  manifest.sourceFingerprint = json.at("fingerprints").at("source");
  manifest.scheduleFingerprint = json.at("fingerprints").value("schedule", "");
  return std::move(manifest);
}

/// Every format up to this runtime's is read. A missing feature comes first,
/// since it says more than a number does.
static void checkFormat(const Json &json, const std::filesystem::path &path) {
  for (const std::string &feature :
       json.value("required_features", std::vector<std::string>()))
    if (std::ranges::count(kFeatures, feature) == 0)
      throw Error(Status::InvalidInput, path.string(),
                  ": the artefact needs the feature '", feature,
                  "', which this runtime lacks; update the runtime");
  if (int64_t format = json.at("format");
      format < 1 || format > BATON_FORMAT_VERSION)
    throw Error(Status::InvalidInput, path.string(),
                ": the artefact has format ", format,
                ", and this runtime reads format ", BATON_FORMAT_VERSION,
                "; update the runtime or compile the model again");
}

std::vector<const Manifest::Port *> Manifest::listWeights(Source source) const {
  std::vector<const Port *> ports;
  for (const auto *functions : {&stages, &prepare})
    for (const Function &function : *functions)
      for (const Port &port : function.arguments)
        if (port.source == source)
          ports.push_back(&port);
  return ports;
}

Manifest Manifest::read(const std::filesystem::path &path) {
  std::string complaint =
      path.string() + ": the manifest is damaged, so compile the model again";
  return readJson(MappedFile(path, "the artefact's manifest").getBytes(),
                  complaint, [&](const Json &json) {
                    checkFormat(json, path);
                    return Reader(complaint).read(json);
                  });
}

std::string Manifest::describePlan() const {
  return concat("program ", sourceFingerprint.substr(0, 12), ", ", microbatches,
                " micro-batches in chains of ", chain, ", ", stages.size(),
                " stages, ", device, ", schedule ",
                scheduleFingerprint.substr(0, 12));
}
