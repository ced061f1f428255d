// Describes a module's functions and checks to the runtime.

#include "Manifest.h"
#include "Waves.h"
#include "baton/Analysis/Workload.h"
#include "baton/Dialect/Keys.h"
#include "baton/Dialect/Transfers.h"
#include "baton/runtime/abi.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
using namespace mlir::baton;
namespace json = llvm::json;

static json::Value text(StringRef string) { return json::fixUTF8(string); }

static json::Object describeAxis(BatchAttr axis) {
  return json::Object{{"dim", axis.getDim()}, {"outer", axis.getOuter()}};
}

static json::Object describeTensor(Type type) {
  auto shaped = cast<ShapedType>(type);
  json::Array shape;
  for (int64_t size : shaped.getShape())
    shape.push_back(ShapedType::isDynamic(size) ? -1 : size);
  return json::Object{
      {"type", getRuntimeTypeName(shaped.getElementType()).value_or("")},
      {"shape", std::move(shape)}};
}

/// Its bytes, the lowest first.
static json::Array describeElement(TypedAttr element) {
  auto real = dyn_cast<FloatAttr>(element);
  APInt bits = real ? real.getValue().bitcastToAPInt()
                    : cast<IntegerAttr>(element).getValue();
  json::Array bytes;
  for (int64_t byte : llvm::seq(getElementBytes(element.getType())))
    bytes.push_back((bits.getZExtValue() >> 8 * byte) & UINT8_MAX);
  return bytes;
}

static json::Object describeDecoder(DecoderAttr decoder) {
  return json::Object{
      {"vocabulary", decoder.getVocabulary()},
      {"max_length", decoder.getMaxLength()},
      {"max_sequences", decoder.getMaxSequences()},
      {"step_tokens", decoder.getStepTokens()},
      {"batched", decoder.getBatched()},
      {"windows", json::Array(decoder.getWindows().asArrayRef())},
      {"pages", json::Array(decoder.getPages().asArrayRef())},
      {"end_tokens", json::Array(decoder.getEndTokens().asArrayRef())}};
}

static json::Object describeArgument(func::FuncOp function, unsigned index,
                                     const llvm::StringMap<int64_t> &prepared) {
  json::Object tensor = describeTensor(function.getArgumentTypes()[index]);
  auto get = [&](StringRef name) { return function.getArgAttr(index, name); };
  if (auto batch = BatchAttr::read(get(attr::kBatch)))
    tensor["batch"] = describeAxis(batch);
  if (auto rows = RowsAttr::read(get(attr::kRows)))
    tensor["rows"] = json::Array{rows.getFirst(), rows.getTotal()};
  if (auto part = cast_if_present<PartAttr>(get(attr::kPart)))
    tensor["part"] =
        json::Array{part.getDim(),   part.getOuter(), part.getExtent(),
                    part.getFirst(), part.getUsed(),  part.getEach()};
  if (get(attr::kRankIndex))
    tensor["rank_index"] = true;
  if (auto place = StreamedAttr::read(get(attr::kStreamed)))
    tensor["streamed"] = json::Array{place.getGroup(), place.getOffset()};
  for (StringRef name : {attr::kInput, attr::kShard})
    if (auto number = cast_if_present<IntegerAttr>(get(name)))
      tensor[name.split('.').second] = number.getValue().getSExtValue();
  for (StringRef name : {attr::kParam, attr::kInline})
    if (auto weight = cast_if_present<StringAttr>(get(name)))
      tensor[name.split('.').second] = text(weight);
  if (auto source = cast_if_present<FlatSymbolRefAttr>(get(attr::kPrepared)))
    tensor["prepared"] = prepared.lookup(source.getValue());
  if (auto state = cast_if_present<StateAttr>(get(attr::kState))) {
    tensor["state"] = text(state.getName());
    if (state.getWeight())
      tensor["inline"] = text(state.getWeight());
    if (state.getFill())
      tensor["fill"] = describeElement(state.getFill());
  }
  return tensor;
}

static json::Object describeResult(ResultAttr result) {
  json::Object tensor = describeTensor(result.getTensor());
  if (result.getBatch())
    tensor["batch"] = describeAxis(result.getBatch());
  if (result.getOutput())
    tensor["output"] = *result.getOutput();
  if (result.getShard())
    tensor["shard"] = *result.getShard();
  return tensor;
}

static json::Object describeFunction(func::FuncOp function,
                                     const llvm::StringMap<int64_t> &prepared) {
  json::Array arguments;
  for (unsigned index : llvm::seq(function.getNumArguments()))
    arguments.push_back(describeArgument(function, index, prepared));
  json::Array results;
  for (ResultAttr result : getResults(function))
    results.push_back(describeResult(result));
  return json::Object{{"symbol", function.getName()},
                      {"arguments", std::move(arguments)},
                      {"results", std::move(results)}};
}

static json::Object describeSignature(ModuleOp module) {
  json::Object signature;
  for (StringRef name : {attr::kInputs, attr::kOutputs}) {
    json::Array tensors;
    for (Type type :
         module->getAttrOfType<ArrayAttr>(name).getAsValueRange<TypeAttr>())
      tensors.push_back(describeTensor(type));
    signature[name.split('.').second] = std::move(tensors);
  }
  if (auto shards =
          module->getAttrOfType<DenseI64ArrayAttr>(attr::kInputShards))
    for (auto [input, dim] :
         llvm::zip(*signature.getArray("inputs"), shards.asArrayRef()))
      if (dim >= 0)
        (*input.getAsObject())["shard"] = dim;
  auto mark = [&](StringRef list, int64_t index, StringRef key) {
    json::Array &tensors = *signature.getArray(list);
    if (index >= 0 && std::cmp_less(index, tensors.size()))
      (*tensors[index].getAsObject())[key] = true;
  };
  if (auto all =
          module->getAttrOfType<DenseI64ArrayAttr>(attr::kComplexOutputs))
    for (int64_t output : all.asArrayRef())
      mark("outputs", output, "complex");
  json::Array params;
  if (auto all = module->getAttrOfType<ArrayAttr>(attr::kSigned))
    for (Attribute source : all) {
      if (auto input = dyn_cast<IntegerAttr>(source))
        mark("inputs", input.getValue().getSExtValue(), "signed");
      else
        params.push_back(text(cast<StringAttr>(source)));
    }
  if (!params.empty())
    signature["signed_params"] = std::move(params);
  json::Array equal;
  for (EqualSizeAttr size : getEqualSizes(module))
    equal.push_back(json::Array{size.getInput(), size.getDim(),
                                size.getOtherInput(), size.getOtherDim()});
  signature["equal_sizes"] = std::move(equal);
  return signature;
}

/// Of what `symbol` and all that it refers to compute, whatever their names and
/// locations. Empty if one of them cannot be found.
static std::string fingerprint(Operation *symbol, ModuleOp module,
                               SymbolTableCollection &symbols,
                               DenseMap<Operation *, std::string> &known) {
  if (auto found = known.find(symbol); found != known.end())
    return found->second;
  known[symbol] = "";
  OwningOpRef<Operation *> copy = symbol->clone();
  SymbolTable::setSymbolName(*copy, "anonymous");
  bool isWhole = true;
  AttrTypeReplacer replacer;
  replacer.addReplacement([](LocationAttr loc) -> Attribute {
    return UnknownLoc::get(loc.getContext());
  });
  replacer.addReplacement([&](SymbolRefAttr reference) {
    Operation *target = symbols.lookupSymbolIn(module, reference);
    ModuleOp kernels = getCudaKernels(module);
    if (!target && kernels)
      target = symbols.lookupSymbolIn(kernels, reference);
    std::string digest =
        target ? fingerprint(target, module, symbols, known) : "";
    isWhole &= !digest.empty();
    return std::pair<Attribute, WalkResult>(
        FlatSymbolRefAttr::get(module.getContext(), digest),
        WalkResult::skip());
  });
  replacer.recursivelyReplaceElementsIn(*copy, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/true);
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  if (!isWhole || failed(writeBytecodeToFile(*copy, os)))
    return "";
  return known[symbol] =
             llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(bytes)),
                         /*LowerCase=*/true);
}

/// What the runtime must be able to do for this manifest, beyond running
/// stages.
static json::Array listFeatures(const json::Object &root, bool isForCuda,
                                bool callsLibraries, bool hasCounts) {
  json::Array features;
  auto require = [&](bool isNeeded, StringRef feature) {
    if (isNeeded)
      features.push_back(feature);
  };
  require(*root.getObject("pacing")->getInteger("chain") > 1, "chains");
  require(root.get("collectives"), "collectives");
  require(hasCounts, "counted_rows");
  require(isForCuda, "cuda");
  require(callsLibraries, "cuda_libraries");
  require(root.get("external_calls"), "external_calls");
  std::string text;
  llvm::raw_string_ostream(text) << json::Value(json::Object(root));
  require(StringRef(text).contains(R"("type":"f8_)"), "f8");
  require(root.get("memory_budget"), "memory_budget");
  require(root.get("keys"), "offloads");
  require(StringRef(text).contains(R"("part":)") ||
              StringRef(text).contains(R"("rank_index":)"),
          "parts");
  require(StringRef(text).contains(R"("state":)"), "state");
  return features;
}

std::string Manifest::getPrefetchName(func::FuncOp stage) {
  return (stage.getName() + "_prefetch").str();
}

std::string Manifest::getWaveName(StringRef stage) {
  return (stage + "_wave").str();
}

FailureOr<Manifest> Manifest::describe(ModuleOp module) {
  FailureOr<SmallVector<func::FuncOp>> stages = getStages(module);
  if (failed(stages))
    return failure();
  if (stages->empty() || !module->hasAttr(attr::kInputs) ||
      !module->hasAttr(attr::kOutputs) ||
      llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
        return !function->hasAttr(attr::kResults) &&
               !function->hasAttr(attr::kKernel);
      }))
    return emitError(module.getLoc(),
                     "convert-baton-to-llvm takes the output of baton-codegen; "
                     "run that first");

  // The user's names could be anything, including the C library's.
  llvm::StringMap<int64_t> prepared;
  json::Array prepares, fingerprints;
  SymbolTableCollection symbols;
  DenseMap<Operation *, std::string> known;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function->hasAttr(attr::kPrepare))
      continue;
    fingerprints.push_back(fingerprint(function, module, symbols, known));
    prepared[function.getName()] = std::ssize(prepares);
    function.setName("baton_prepare_" + std::to_string(prepares.size()));
    prepares.push_back(describeFunction(function, prepared));
  }
  PacingAttr pacing = getPacing(module);
  json::Array described;
  for (func::FuncOp stage : *stages) {
    stage.setName("baton_stage_" + std::to_string(described.size()));
    json::Object description = describeFunction(stage, prepared);
    if (llvm::any_of(stage.getOps<RecvOp>(),
                     [](RecvOp recv) { return recv.getPrefetch(); }))
      description["prefetch"] = getPrefetchName(stage);
    if (pacing.getChain() > 1 && containsAny(stage, isTurn))
      description["yields"] = true;
    if (pacing.getChain() > 1 && canInterleave(stage, pacing.getChain()))
      description["wave"] = getWaveName(stage.getName());
    described.push_back(std::move(description));
  }

  Manifest manifest;
  manifest.root = json::Object{
      {"format", static_cast<int64_t>(BATON_FORMAT_VERSION)},
      {"mesh", json::Object{{"stages", std::ssize(*stages)},
                            {"width", getMeshWidth(module).value_or(1)}}},
      {"pacing", json::Object{{"chain", pacing.getChain()},
                              {"prefetch", pacing.getPrefetch()},
                              {"overlaps", pacing.getOverlaps()},
                              {"member_streams", pacing.getMemberStreams()}}},
      {"signature", describeSignature(module)},
      {"microbatches", 1},
      {"stages", std::move(described)},
      {"prepare", std::move(prepares)},
      {"prepare_fingerprints", std::move(fingerprints)}};
  if (auto split = getMicrobatches(module)) {
    manifest.root["microbatches"] = split.getCount();
    manifest.root["batch"] =
        json::Object{{"input", split.getInput()}, {"dim", split.getDim()}};
  }
  if (std::optional<::baton::Workload> workload = getWorkload(module))
    manifest.root["workload"] = workload->toJson();
  module->removeAttr(attr::kWorkload);
  if (auto decoder = module->getAttrOfType<DecoderAttr>(attr::kDecoder))
    manifest.root["decoder"] = describeDecoder(decoder);
  if (auto budget = module->getAttrOfType<IntegerAttr>(attr::kMemoryBudget))
    manifest.root["memory_budget"] = budget.getInt();
  return manifest;
}

int64_t Manifest::addSite(Location loc, StringRef message) {
  locations.push_back(loc);
  sites.push_back(json::Object{{"text", text(message)}});
  return std::ssize(sites) - 1;
}

int64_t Manifest::addKey(Operation *user, StringAttr name, Type type,
                         Attribute axis) {
  StringAttr stage =
      SymbolTable::getSymbolName(user->getParentOfType<FunctionOpInterface>());
  auto [entry, isNew] = keyNumbers.try_emplace({stage, name}, std::ssize(keys));
  if (isNew)
    keys.push_back(describeTensor(type));
  json::Object &key = *keys[entry->second].getAsObject();
  key["name"] = text(name);
  key["captured"] = !name.strref().starts_with(kInternalKeyPrefix);
  if (auto batch = BatchAttr::read(axis))
    key["batch"] = describeAxis(batch);
  return entry->second;
}

int64_t Manifest::addExternalCall(ExternalOp call) {
  json::Array operands;
  for (Type type : call.getOperandTypes())
    operands.push_back(describeTensor(type));
  externalCalls.push_back(
      json::Object{{"site", addSite(call.getLoc(), call.getFunction())},
                   {"function", text(call.getFunctionAttr())},
                   {"operands", std::move(operands)},
                   {"inputs", call.getInputs().size()}});
  return std::ssize(externalCalls) - 1;
}

int64_t Manifest::addCudaKernel(StringRef name) {
  auto [entry, isNew] =
      cudaKernelNumbers.try_emplace(name, std::ssize(cudaKernels));
  if (isNew)
    cudaKernels.push_back(name.str());
  return entry->second;
}

template <typename Rows>
static json::Array describeRows(const Rows &rows) {
  json::Array described;
  for (const auto &row : rows)
    described.push_back(json::Array(row));
  return described;
}

void Manifest::attachTo(ModuleOp module) && {
  root["edges"] = describeRows(edges);
  if (!cudaKernels.empty())
    root["kernels"] = std::move(cudaKernels);
  if (!externalCalls.empty())
    root["external_calls"] = std::move(externalCalls);
  if (!keys.empty())
    root["keys"] = std::move(keys);
  if (!gemms.empty())
    root["gemms"] = describeRows(gemms);
  root["required_features"] = listFeatures(
      root, getCudaKernels(module) != nullptr, callsLibraries, hasCounts);
  root["sites"] = std::move(sites);
  std::string result;
  llvm::raw_string_ostream(result) << json::Value(std::move(root));
  Builder builder(module.getContext());
  module->setAttr(attr::kManifest, builder.getStringAttr(result));
  module->setAttr(attr::kSites, builder.getArrayAttr(locations));
}
