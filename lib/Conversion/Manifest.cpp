// Describes a module's functions and checks to the runtime.

#include "Manifest.h"
#include "Waves.h"
#include "baton/Dialect/Keys.h"
#include "baton/Dialect/Transfers.h"
#include "baton/runtime/abi.h"

using namespace mlir;
using namespace mlir::baton;
namespace json = llvm::json;

static json::Value text(StringRef string) { return json::fixUTF8(string); }

static json::Object describeAxis(DenseI64ArrayAttr axis) {
  return json::Object{{"dim", axis[0]}, {"outer", axis[1]}};
}

static json::Object describeTensor(Type type, DictionaryAttr attributes = {}) {
  auto shaped = cast<ShapedType>(type);
  json::Array shape;
  for (int64_t size : shaped.getShape())
    shape.push_back(ShapedType::isDynamic(size) ? -1 : size);
  json::Object tensor{
      {"type", getRuntimeTypeName(shaped.getElementType()).value_or("")},
      {"shape", std::move(shape)}};
  if (!attributes)
    return tensor;
  if (auto batch = attributes.getAs<DenseI64ArrayAttr>(attr::kBatch))
    tensor["batch"] = describeAxis(batch);
  for (StringRef name : {attr::kRows, attr::kStreamed})
    if (auto pair = attributes.getAs<DenseI64ArrayAttr>(name))
      tensor[name.split('.').second] = json::Array(pair.asArrayRef());
  for (StringRef name : {attr::kInput, attr::kOutput, attr::kShard})
    if (auto index = attributes.getAs<IntegerAttr>(name))
      tensor[name.split('.').second] = index.getValue().getSExtValue();
  for (StringRef name : {attr::kParam, attr::kInline})
    if (auto weight = attributes.getAs<StringAttr>(name))
      tensor[name.split('.').second] = text(weight);
  return tensor;
}

static json::Object describeFunction(func::FuncOp function,
                                     const llvm::StringMap<int64_t> &prepared) {
  json::Array arguments;
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    json::Object argument = describeTensor(type, function.getArgAttrDict(i));
    if (auto source =
            function.getArgAttrOfType<FlatSymbolRefAttr>(i, attr::kPrepared))
      argument["prepared"] = prepared.lookup(source.getValue());
    arguments.push_back(std::move(argument));
  }
  json::Array results;
  for (auto result : function->getAttrOfType<ArrayAttr>(attr::kResults)
                         .getAsRange<DictionaryAttr>())
    results.push_back(
        describeTensor(result.getAs<TypeAttr>("type").getValue(), result));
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
  json::Array equal;
  if (auto rows = module->getAttrOfType<ArrayAttr>(attr::kEqualSizes))
    for (auto row : rows.getAsRange<DenseI64ArrayAttr>())
      equal.push_back(json::Array(row.asArrayRef()));
  signature["equal_sizes"] = std::move(equal);
  return signature;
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
  json::Array prepares;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function->hasAttr(attr::kPrepare))
      continue;
    prepared[function.getName()] = std::ssize(prepares);
    function.setName("baton_prepare_" + std::to_string(prepares.size()));
    prepares.push_back(describeFunction(function, prepared));
  }
  Pacing pacing = Pacing::of(module);
  json::Array described;
  for (func::FuncOp stage : *stages) {
    stage.setName("baton_stage_" + std::to_string(described.size()));
    json::Object description = describeFunction(stage, prepared);
    if (llvm::any_of(stage.getOps<RecvOp>(),
                     [](RecvOp recv) { return recv.getPrefetch(); }))
      description["prefetch"] = getPrefetchName(stage);
    if (pacing.chain > 1 && containsAny(stage, isTurn))
      description["yields"] = true;
    if (pacing.chain > 1 && canInterleave(stage, pacing.chain))
      description["wave"] = getWaveName(stage.getName());
    described.push_back(std::move(description));
  }

  Manifest manifest;
  manifest.root = json::Object{
      {"format", static_cast<int64_t>(BATON_FORMAT_VERSION)},
      {"mesh", json::Object{{"stages", std::ssize(*stages)},
                            {"width", getMeshWidth(module).value_or(1)}}},
      {"pacing", json::Object{{"chain", pacing.chain},
                              {"prefetch", pacing.prefetch},
                              {"overlaps", pacing.overlaps},
                              {"member_streams", pacing.hasMemberStreams}}},
      {"signature", describeSignature(module)},
      {"microbatches", 1},
      {"stages", std::move(described)},
      {"prepare", std::move(prepares)}};
  if (auto split =
          module->getAttrOfType<DenseI64ArrayAttr>(attr::kMicrobatches)) {
    manifest.root["microbatches"] = split[0];
    manifest.root["batch"] =
        json::Object{{"input", split[1]}, {"dim", split[2]}};
  }
  if (auto workload =
          cast_if_present<StringAttr>(module->removeAttr(attr::kWorkload)))
    manifest.root["workload"] = text(workload);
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
  if (auto batch = dyn_cast_if_present<DenseI64ArrayAttr>(axis);
      batch && !batch.empty())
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
  root["sites"] = std::move(sites);
  std::string result;
  llvm::raw_string_ostream(result) << json::Value(std::move(root));
  Builder builder(module.getContext());
  module->setAttr(attr::kManifest, builder.getStringAttr(result));
  module->setAttr(attr::kSites, builder.getArrayAttr(locations));
}
