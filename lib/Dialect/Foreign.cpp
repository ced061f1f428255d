// Ops of other compilers' dialects, which Baton schedules but does not compile.

#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::baton;

bool baton::isForeign(Operation *op) {
  return !llvm::is_contained({"affine", "arith", "baton", "baton_ext",
                              "builtin", "cf", "complex", "func", "index",
                              "linalg", "math", "ml_program", "scf", "tensor",
                              "tosa", "ub"},
                             op->getName().getDialectNamespace());
}

bool baton::isWithinForeign(Operation *op) {
  return op && (isForeign(op) || isWithinForeign(op->getParentOp()));
}

static int64_t getRank(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getRank() : 0;
}

static StringRef getLetters(Operation *op, StringRef name) {
  auto text = op->getAttrOfType<StringAttr>(name);
  return text ? text.strref() : "";
}

/// Appends a word for each value. Those that are no tensors may be left out.
static bool splitWords(StringRef text, ValueRange values,
                       SmallVectorImpl<StringRef> &words) {
  SmallVector<StringRef> given;
  text.split(given, ',');
  auto isTensor = [](Value value) { return isa<TensorType>(value.getType()); };
  auto tensors = static_cast<size_t>(llvm::count_if(values, isTensor));
  bool isFull = given.size() == values.size();
  if (!isFull && given.size() != tensors &&
      (tensors > 0 || !text.trim().empty()))
    return false;
  const StringRef *next = given.begin();
  for (Value value : values)
    words.push_back(isFull || isTensor(value) ? (next++)->trim() : "");
  return true;
}

/// The letters of each port, or nothing if `baton.axes` is malformed.
static std::optional<SmallVector<StringRef>> readWords(Operation *op) {
  StringRef text = getLetters(op, attr::kAxes);
  auto [operands, results] = text.split("->");
  SmallVector<StringRef> words;
  auto isWord = [](StringRef word) {
    return llvm::all_of(word,
                        [](char c) { return llvm::isAlpha(c) || c == '_'; });
  };
  if (!text.contains("->") || !splitWords(operands, op->getOperands(), words) ||
      !splitWords(results, op->getResults(), words) ||
      !llvm::all_of(words, isWord))
    return std::nullopt;
  return words;
}

static unsigned addLetter(AxisRule &rule, Operation *op, char letter,
                          ArrayRef<StringRef> words) {
  auto has = [&](StringRef word) { return word.contains(letter); };
  ArrayRef<StringRef> results = words.drop_front(op->getNumOperands());
  if (letter == '_' || has(getLetters(op, attr::kMixed)))
    return rule.addMixed("its baton.axes does not let it be split along {0}");
  // Their types would have to change too.
  for (Region &region : op->getRegions())
    if (!region.empty() &&
        llvm::any_of(region.getArgumentTypes(), llvm::IsaPred<TensorType>))
      return rule.addMixed("its region takes whole tensors");
  // Nothing would tell the op which part to make.
  if (llvm::none_of(words.take_front(op->getNumOperands()), has))
    return rule.addMixed("none of its operands has {0}");
  if (has(getLetters(op, attr::kSummed)))
    return rule.addSummed();
  return !results.empty() && llvm::all_of(results, has) ? rule.addParallel()
                                                        : rule.addReduced();
}

std::optional<AxisRule> baton::findAxisRule(Operation *op, SizeFacts &facts) {
  std::optional<AxisRule> rule;
  if (!op->hasAttr(attr::kAxes) || !isForeign(op)) {
    if (auto ruled = dyn_cast<AxisOpInterface>(op))
      rule = ruled.getAxisRule(facts);
  } else if (std::optional<SmallVector<StringRef>> words = readWords(op)) {
    rule.emplace(op);
    llvm::SmallDenseMap<int, unsigned> factors;
    for (auto [port, word] : llvm::enumerate(*words))
      for (char letter : word) {
        if (letter == '_' || !factors.contains(letter))
          factors[letter] = addLetter(*rule, op, letter, *words);
        rule->append(port, factors[letter]);
      }
  }
  return rule;
}

std::optional<AxisRule> baton::findAxisRule(Operation *op) {
  SizeFacts facts;
  return findAxisRule(op, facts);
}

static LogicalResult verifyLetters(Operation *op) {
  std::optional<SmallVector<StringRef>> words = readWords(op);
  if (!words && op->hasAttr(attr::kAxes))
    return emitError(op->getLoc())
           << "the baton.axes of '" << op->getName()
           << "' must have letters for each operand and result, as "
              "\"bk,kn->bn\" has, but is "
           << op->getAttr(attr::kAxes);
  auto [operands, results] = getLetters(op, attr::kAxes).split("->");
  for (StringRef name : {attr::kMixed, attr::kSummed})
    for (char letter : getLetters(op, name))
      if (!llvm::isAlpha(letter) || !operands.contains(letter) ||
          (name == attr::kSummed &&
           (results.contains(letter) ||
            getLetters(op, attr::kMixed).contains(letter))))
        return emitError(op->getLoc())
               << "the " << name << " of '" << op->getName()
               << "' must be letters that baton.axes gives to an operand"
               << (name == attr::kSummed
                       ? " and to no result, and that are not mixed"
                       : "")
               << ", but is " << op->getAttr(name);
  return success();
}

LogicalResult baton::verifyAxisRule(Operation *op) {
  if (failed(verifyLetters(op)))
    return failure();
  std::optional<AxisRule> rule = findAxisRule(op);
  if (!rule)
    return success();
  DenseMap<unsigned, int64_t> sizes;
  for (unsigned port : llvm::seq(rule->countPorts())) {
    Value value = rule->getValue(port);
    ArrayRef<AxisRule::Dim> dims = rule->getDims(port);
    if (std::ssize(dims) != getRank(value))
      return emitError(op->getLoc())
             << "the axes of '" << op->getName() << "' give " << dims.size()
             << " dimensions to a " << value.getType() << "; give it "
             << getRank(value);
    for (auto [dim, factors] : llvm::enumerate(dims)) {
      int64_t size = cast<ShapedType>(value.getType()).getDimSize(dim);
      if (factors.size() == 1 && ShapedType::isStatic(size) &&
          sizes.try_emplace(factors[0], size).first->second != size)
        return emitError(op->getLoc())
               << "one axis of '" << op->getName() << "' has the sizes "
               << sizes[factors[0]] << " and " << size
               << "; write '_' for a dimension that is broadcast or resized";
    }
  }
  return success();
}

bool baton::actsOnlyThroughResults(Operation *op) {
  return isMemoryEffectFree(op) ||
         (isForeign(op) && !isa<MemoryEffectOpInterface>(op) &&
          op->getNumResults() > 0 && findAxisRule(op));
}

void baton::eraseDeadForeignOps(Operation *root) {
  if (!containsAny(root, isForeign))
    return;
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->use_empty() && !isWithinForeign(op->getParentOp()) &&
        (isForeign(op) ? op->getNumResults() > 0 && actsOnlyThroughResults(op)
                       : isOpTriviallyDead(op)))
      op->erase();
  });
}
