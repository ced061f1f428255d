// Expresses a program's `?` sizes in terms of the shapes of its inputs.

#ifndef BATON_ANALYSIS_SYMBOLICSIZES_H
#define BATON_ANALYSIS_SYMBOLICSIZES_H

#include "baton/Analysis/Polynomial.h"
#include "baton/Dialect/Program.h"

namespace mlir::baton {

/// One dimension of one of the program's inputs.
struct InputDim {
  int64_t input = 0;
  int64_t dim = 0;
  auto operator<=>(const InputDim &) const = default;
};

/// The tensor type of a tensor, or of the tensor that a ticket stands for.
RankedTensorType getTensorType(Value value);

/// Whether `value` is a tensor whose first dimension is `?`.
bool hasDynamicRows(Value value);

/// Gives every size and every scalar a polynomial. Its symbols are the inputs'
/// sizes, and whatever the analysis cannot see into.
///
/// Ops may be added while the analysis is in use, but none erased.
class SymbolicSizes {
public:
  /// With `assumesSteadyLoops` the answers are only guesses.
  explicit SymbolicSizes(ModuleOp module, bool assumesSteadyLoops = false);

  /// `value` is a tensor, or a ticket for one.
  Polynomial getSize(Value value, int64_t dim);
  SmallVector<Polynomial> getSizes(Value value);
  Polynomial getValue(OpFoldResult scalar);
  Polynomial getInputSize(InputDim size);

  std::optional<InputDim> asInputSize(const Polynomial &polynomial) const;
  /// Whether any stage can compute `polynomial` without reading any data.
  bool followsFromInputs(const Polynomial &polynomial) const;
  bool sizesFollowFromInputs(Value value);

  /// Builds ops that compute `polynomial` as a `type`, by default an index.
  /// Unless it follows from the inputs, the value that it was found for must
  /// dominate the insertion point.
  Value materialize(OpBuilder &builder, Location loc,
                    const Polynomial &polynomial, Type type = {});

private:
  /// Stands for the rows of the running micro-batch.
  static constexpr InputDim kRows{-1, 0};

  struct Symbol {
    std::optional<InputDim> input;
    /// Otherwise a scalar, or with `dim` a tensor's size.
    Value value;
    std::optional<int64_t> dim;
    bool followsFromInputs = false;
    /// For a scalar that follows from the inputs: its op's operands.
    std::vector<Polynomial> operands;
  };
  /// An op's name, attributes, result type and number, and operands.
  using Expression = std::tuple<const void *, const void *, const void *,
                                unsigned, std::vector<Polynomial>>;

  void visitFunctions(ModuleOp module);
  void visit(Operation *op);
  void visitOffload(OffloadOp offload);
  void visitRegions(Operation *op);
  void visitLoop(Operation *loop, ValueRange inits, ValueRange arguments,
                 ValueRange yielded);
  void setSizes(Value value, SmallVector<Polynomial> sizes);
  std::optional<SmallVector<Polynomial>> inferSizes(OpResult result);
  std::optional<Polynomial> inferValue(Operation *op);
  std::optional<Polynomial> evaluate(AffineExpr expr, unsigned dimCount,
                                     ValueRange operands);
  std::optional<Polynomial> divide(const Polynomial &lhs,
                                   const Polynomial &rhs) const;
  std::optional<bool> isLess(const Polynomial &lhs,
                             const Polynomial &rhs) const;
  Polynomial makeSymbol(Symbol symbol);
  Polynomial getOpaqueSize(Value value, int64_t dim);
  Polynomial getOpaqueValue(Value value);
  Value materializeSymbol(OpBuilder &builder, Location loc, unsigned id);

  bool assumesSteadyLoops;
  SmallVector<RankedTensorType> inputTypes;
  std::map<InputDim, InputDim> equalSizes;
  std::vector<Symbol> symbols;
  std::map<InputDim, Polynomial> inputSymbols;
  std::map<Expression, Polynomial> expressionSymbols;
  DenseMap<std::pair<Value, int64_t>, Polynomial> opaqueSymbols;
  DenseMap<Value, SmallVector<Polynomial, 0>> sizesOf;
  DenseMap<Value, Polynomial> valueOf;
  /// Of the keys whose offloads all have sizes that are alike.
  DenseMap<Attribute, SmallVector<Polynomial, 0>> keySizes;
  DenseSet<Attribute> changingKeys;
};

} // namespace mlir::baton

#endif // BATON_ANALYSIS_SYMBOLICSIZES_H
