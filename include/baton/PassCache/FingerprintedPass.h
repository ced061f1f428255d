// Passes that tell the cache what their code and options cannot.

#ifndef BATON_PASSCACHE_FINGERPRINTEDPASS_H
#define BATON_PASSCACHE_FINGERPRINTEDPASS_H

#include "baton/PassCache/Hash.h"
#include "baton/PassCache/PassContext.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

/// Everything that a pass depends on, beyond its code, its options and the IR.
struct PassInputs {
  /// Constructor arguments and other settings, by name.
  std::vector<std::pair<std::string, std::string>> values;
  /// The scripts and other files that it reads.
  std::vector<std::string> files;
  /// False promises that it only copies and fuses locations.
  bool readsLocations = true;
  /// False promises that only `appliesTo` looks at the runtime shape.
  bool readsShape = true;
  /// For a pass that prints, writes files, or reads ones that it cannot name.
  bool alwaysRuns = false;
};

/// What the cache asks of a FingerprintedPass.
class Fingerprinted {
public:
  virtual ~Fingerprinted();
  virtual void describe(PassInputs &inputs) const = 0;
  /// The pass does nothing for a shape that it does not apply to.
  virtual bool appliesTo(RuntimeShape shape) const { return true; }
};

/// A base for passes, over a PassWrapper or a base from TableGen. Override
/// `describe` and `transform`.
template <typename BaseT>
class FingerprintedPass : public BaseT, public Fingerprinted {
public:
  using BaseT::BaseT;

protected:
  virtual void transform() = 0;

  RuntimeShape getShape() {
    return PassContext::getShape(Pass::getOperation());
  }

private:
  void runOnOperation() final {
    if (appliesTo(getShape()))
      transform();
    else
      Pass::markAllAnalysesPreserved();
  }
};

namespace detail {
/// One class per callable, so that each has the fingerprint of its own source.
template <typename Callable>
class CallablePass final : public FingerprintedPass<OperationPass<>> {
public:
  CallablePass(std::string name, Callable callable,
               std::optional<std::string> id)
      : FingerprintedPass(getClassID()), name(std::move(name)),
        callable(std::move(callable)), id(std::move(id)) {}

  StringRef getName() const override { return name; }
  StringRef getArgument() const override { return name; }

  void describe(PassInputs &inputs) const override {
    inputs.readsShape = kTakesShape;
    if (id)
      inputs.values.emplace_back("id", *id);
    else
      inputs.alwaysRuns = !std::is_empty_v<Callable>;
  }

private:
  static constexpr bool kTakesShape =
      std::is_invocable_v<Callable &, Operation *, RuntimeShape>;

  static TypeID getClassID() {
    static const SelfOwningTypeID kID;
    return kID;
  }

  std::unique_ptr<Pass> clonePass() const override {
    return std::make_unique<CallablePass>(name, callable, id);
  }

  LogicalResult call() {
    if constexpr (kTakesShape)
      return callable(getOperation(), getShape());
    else
      return callable(getOperation());
  }

  void transform() override {
    if (failed(call()))
      signalPassFailure();
  }

  std::string name;
  Callable callable;
  std::optional<std::string> id;
};
} // namespace detail

/// Makes a pass of `LogicalResult(Operation *)` or `LogicalResult(Operation *,
/// RuntimeShape)`, which must have no effect beyond the IR and diagnostics.
/// `id` stands for what it captures; one that captures and has no id always
/// runs.
template <typename Callable>
std::unique_ptr<Pass> createCallablePass(std::string name, Callable callable,
                                         std::optional<std::string> id = {}) {
  return std::make_unique<detail::CallablePass<Callable>>(
      std::move(name), std::move(callable), std::move(id));
}

/// `baton-print`: prints the IR to standard error under the name of a stage.
std::unique_ptr<Pass> createPrinterPass(StringRef stage = "");

} // namespace mlir::baton

#endif // BATON_PASSCACHE_FINGERPRINTEDPASS_H
