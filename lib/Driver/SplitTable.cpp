// Tells what `baton-shard` has split, and what the collectives cost.

#include "SplitTable.h"
#include "PlanTable.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::baton;
namespace json = llvm::json;
using ::baton::Workload;

static bool isMatrix(Type type) {
  return llvm::count_if(cast<ShapedType>(type).getShape(),
                        [](int64_t size) { return size != 1; }) > 1;
}

/// The submodule if an exporter has named one, and else the line.
static std::string describePlace(Location loc) {
  if (auto named = loc->findInstanceOf<NameLoc>())
    return named.getName().str();
  auto file = loc->findInstanceOf<FileLineColLoc>();
  return file ? "line " + std::to_string(file.getLine()) : "";
}

SplitTable::SplitTable(ModuleOp program, const Workload &workload,
                       const std::optional<::baton::Profile> &profile)
    : width(workload.width) {
  auto split = getMicrobatches(program);
  auto microbatches = static_cast<double>(split ? split.getCount() : 1);
  SmallVector<func::FuncOp> stages = *getStages(program);
  for (func::FuncOp stage : stages) {
    for (auto [index, type] : llvm::enumerate(stage.getArgumentTypes())) {
      auto name = stage.getArgAttrOfType<StringAttr>(index, attr::kParam);
      name = name ? name
                  : stage.getArgAttrOfType<StringAttr>(index, attr::kInline);
      auto shard = stage.getArgAttrOfType<IntegerAttr>(index, attr::kShard);
      if (auto part = stage.getArgAttrOfType<PartAttr>(index, attr::kPart);
          name && part)
        weights.push_back({name.str(), part.getDim(),
                           static_cast<double>(part.getEach()) /
                               static_cast<double>(part.getUsed()),
                           part.getEach() * width != part.getUsed()});
      else if (name && shard)
        weights.push_back(
            {name.str(), shard.getInt(), 1 / static_cast<double>(width)});
      else if (name && isMatrix(type))
        weights.push_back({name.str(), {}});
    }
    stage.walk([&](ml_program::GlobalLoadConstOp load) {
      if (isMatrix(load.getType()))
        weights.push_back({load.getGlobal().getRootReference().str(), {}});
    });

    int64_t index = *getStageIndex(stage);
    SmallVector<Operation *> posts;
    stage.walk([&](Operation *op) {
      if (Collective::of(op))
        posts.push_back(op);
    });
    auto steps = llvm::make_filter_range(
        workload.stages[index].steps, [](const Workload::Step &step) {
          return step.kind == Workload::Step::Kind::Collective;
        });
    for (auto [post, step] : llvm::zip(posts, steps)) {
      exchanges.push_back({Collective::of(post)->getName().str(),
                           describePlace(post->getLoc()),
                           index,
                           step.bytes,
                           {}});
      if (profile)
        exchanges.back().seconds =
            microbatches *
            profile->getLink(index * width, (index + 1) * width - 1)
                .getSeconds(step.bytes / microbatches);
    }
  }
}

void SplitTable::addTo(json::Object &report) const {
  if (width == 1)
    return;
  json::Array split, collectives;
  for (const Weight &weight : weights)
    split.push_back(json::Object{{"name", json::fixUTF8(weight.name)},
                                 {"dim", weight.dim},
                                 {"share", weight.share},
                                 {"padded", weight.isPadded}});
  for (const Exchange &exchange : exchanges)
    collectives.push_back(json::Object{{"kind", exchange.kind},
                                       {"place", json::fixUTF8(exchange.place)},
                                       {"stage", exchange.stage},
                                       {"bytes", std::llround(exchange.bytes)},
                                       {"seconds", exchange.seconds}});
  report["weights"] = std::move(split);
  report["collectives"] = std::move(collectives);
}

static std::string hideNumbers(StringRef name) {
  std::string general;
  for (char letter : name)
    if (!llvm::isDigit(letter))
      general += llvm::isPrint(letter) ? letter : '?';
    else if (!general.ends_with('N'))
      general += 'N';
  return general;
}

void SplitTable::print(raw_ostream &os) const {
  if (width == 1)
    return;
  llvm::MapVector<std::string, int64_t, std::map<std::string, unsigned>> lines;
  auto flush = [&](StringRef heading) {
    os << "\n" << heading << "\n";
    for (const auto &[line, count] : lines.takeVector())
      os << llvm::formatv("{0,5}  {1}\n", count, line);
  };
  for (const Weight &weight : weights) {
    std::string how = weight.dim
                          ? llvm::formatv("dim {0}{1}", *weight.dim,
                                          weight.isPadded ? ", padded" : "")
                                .str()
                          : "whole";
    ++lines[llvm::formatv("{0,-13}  {1,5:P0}  {2}", how, weight.share,
                          hideNumbers(weight.name))];
  }
  flush("count  split by       share  weight");
  for (const Exchange &exchange : exchanges)
    ++lines[llvm::formatv("{0,-14}  {1,9}  {2,9}  {3}", exchange.kind,
                          describeBytes(exchange.bytes),
                          describeTime(exchange.seconds.value_or(0)),
                          hideNumbers(exchange.place))];
  flush("count  collective           sent       time  after");
}
