// What a user has said about the dimensions along which weights are split.

#include "Hints.h"
#include "baton/Dialect/Program.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;

/// Null unless it is a weight, or a part of one.
static StringAttr findName(Value value) {
  if (auto load = value.getDefiningOp<ml_program::GlobalLoadConstOp>())
    return load.getGlobal().getRootReference();
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return {};
  auto function = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  auto get = [&](StringRef name) {
    return function.getArgAttrOfType<StringAttr>(argument.getArgNumber(), name);
  };
  return get(attr::kParam) ? get(attr::kParam) : get(attr::kInline);
}

static SmallVector<Value> listWeights(func::FuncOp entry) {
  SmallVector<Value> values(entry.getArguments());
  llvm::append_range(values, entry.getOps<ml_program::GlobalLoadConstOp>());
  return llvm::filter_to_vector(values, findName);
}

LogicalResult Hints::read(func::FuncOp entry, ArrayRef<std::string> patterns) {
  for (BlockArgument weight : entry.getArguments())
    if (Attribute dim =
            entry.removeArgAttr(weight.getArgNumber(), attr::kShard))
      dims[findName(weight).str()] = cast<IntegerAttr>(dim).getInt();
  SmallVector<Value> weights = listWeights(entry);
  for (StringRef text : patterns) {
    auto [names, place] = text.rsplit('=');
    llvm::Expected<llvm::GlobPattern> glob = llvm::GlobPattern::create(names);
    unsigned dim = 0;
    if (llvm::errorToBool(glob.takeError()) ||
        (place != "whole" && place.getAsInteger(10, dim)))
      return emitError(entry.getLoc())
             << "--shard takes PATTERN=DIMENSION or PATTERN=whole, such as "
                "'*.up.weight=0', not '"
             << text << "'";
    bool matches = false;
    for (Value weight : weights)
      if (StringAttr name = findName(weight); glob->match(name)) {
        dims[name.str()] =
            place == "whole" ? std::nullopt : std::optional<int64_t>(dim);
        matches = true;
      }
    if (!matches)
      return emitError(entry.getLoc())
             << "no weight's name matches the '" << names
             << "' of --shard; --report lists the weights";
  }
  return success();
}

int Hints::countFollowed(const Reach &reach) const {
  int count = 0;
  for (const auto &[value, part] : reach.cut) {
    StringAttr name = findName(value);
    auto found =
        name ? dims.find(std::string_view(name.getValue())) : dims.end();
    if (found == dims.end())
      continue;
    if (found->second != part.axis.dim)
      return -1;
    ++count;
  }
  return count;
}

LogicalResult Hints::check(func::FuncOp entry) const {
  auto unmet = dims;
  for (BlockArgument part : entry.getArguments())
    if (entry.getArgAttr(part.getArgNumber(), attr::kPart))
      unmet.erase(findName(part).str());
  for (Value weight : listWeights(entry)) {
    auto found = unmet.find(findName(weight).str());
    if (found != unmet.end() && found->second && !weight.use_empty())
      return emitError(weight.getLoc())
             << "cannot split " << findName(weight) << ", a "
             << weight.getType() << ", along dimension " << *found->second
             << "; ask for a dimension, counted from 0, that a product runs "
                "along, or for the first of a table or of routed experts. A "
                "foreign op's summed axis must also divide evenly";
  }
  return success();
}
