// A pass manager's pipeline, with what the cache knows about each pass.

#include "Plan.h"
#include "Effects.h"
#include "baton/PassCache/FingerprintedPass.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/Support/Regex.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::baton;
using Origin = CodeFingerprint::Origin;

namespace {
/// The start of MLIR 22's OpToOpPassAdaptor, whose header is not installed.
/// Nothing else leads to the passes in a nested pipeline before they run.
struct Adaptor : OperationPass<> {
  SmallVector<OpPassManager, 1> managers;
};
} // namespace

bool baton::isAdaptor(const Pass &pass) {
  return pass.getName() == "mlir::detail::OpToOpPassAdaptor";
}

bool baton::knowsAdaptors() {
  static const bool kMatches = [] {
    OpPassManager outer;
    OpPassManager &inner = outer.nest("builtin.module");
    if (outer.size() != 1 || !isAdaptor(*outer.begin()))
      return false;
    // It compares addresses, and follows none.
    auto &managers = static_cast<Adaptor &>(*outer.begin()).managers;
    return managers.size() == 1 && managers.data() == &inner;
  }();
  return kMatches;
}

static MutableArrayRef<OpPassManager> getNestedManagers(Pass &pass) {
  if (!isAdaptor(pass) || !knowsAdaptors())
    return {};
  return static_cast<Adaptor &>(pass).managers;
}

void baton::forEachPass(OpPassManager &pm, function_ref<void(Pass &)> visit) {
  for (Pass &pass : pm.getPasses()) {
    if (getNestedManagers(pass).empty())
      visit(pass);
    for (OpPassManager &nested : getNestedManagers(pass))
      forEachPass(nested, visit);
  }
}

StringRef baton::getPassName(const Pass &pass) {
  return pass.getArgument().empty() ? pass.getName() : pass.getArgument();
}

/// Its option has no name for its default, and printing that crashes.
constexpr StringLiteral kUnprintable = "llvm-use-default-visibility";

/// What upstream's passes would say of themselves.
static PassInputs describeUpstream(StringRef name, StringRef text) {
  static const llvm::Regex kReachesOutside(
      "^(print-|view-|snapshot-|opt-reduction|reduction-tree)|-to-binary$|"
      "^transform-preload-library$");
  static const llvm::Regex kNamesFile("(file|path|dir)[a-z-]*=\\{?[^ {}]");
  PassInputs inputs;
  inputs.readsShape = false;
  inputs.readsLocations =
      name == "generate-runtime-verification" ||
      name == "transform-interpreter" || name == "convert-gpu-to-nvvm" ||
      name.contains("debug-info") || name.contains("di-scope");
  inputs.alwaysRuns = name == kUnprintable || kReachesOutside.match(name) ||
                      kNamesFile.match(text);
  return inputs;
}

static std::string describeCpu() {
  std::vector<std::string> parts = {llvm::sys::getHostCPUName().str()};
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    if (feature.second)
      parts.push_back(feature.first().str());
  llvm::sort(parts);
  return llvm::join(parts, ",");
}

PassIdentity PassIdentity::of(Pass &pass, std::optional<StringRef> id,
                              RuntimeShape shape) {
  PassIdentity identity;
  identity.code = fingerprintClassOf(&pass);
  unsigned effects = identity.code.effects;
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (pass.getArgument() != kUnprintable)
    pass.printAsTextualPipeline(stream);

  auto *described =
      hasTypeInfo(&pass) ? dynamic_cast<Fingerprinted *>(&pass) : nullptr;
  PassInputs inputs;
  if (described) {
    described->describe(inputs);
  } else if (identity.code.origin == Origin::Mlir) {
    inputs = describeUpstream(pass.getArgument(), text);
  } else {
    inputs.readsLocations = effects & ReadsLocations;
    inputs.readsShape = effects & ReadsShape;
    inputs.alwaysRuns = effects & ReachesOutside;
  }

  std::optional<Digest> files = hashSources(inputs.files);
  if (identity.code.origin == Origin::Unknown)
    identity.alwaysRuns = "its code cannot be identified";
  else if (inputs.alwaysRuns)
    identity.alwaysRuns = "it may depend on, or act on, more than the IR";
  else if (!described && !identity.code.global.empty())
    identity.alwaysRuns = "it may read the global variable " +
                          llvm::demangle(identity.code.global) +
                          "; make that an option, or describe the pass";
  else if (!files)
    identity.alwaysRuns = "a file that it names cannot be read";
  else if (!described && !id)
    identity.alwaysRuns = "it was built in C++ and has no id";

  static const std::string kCpu = describeCpu();
  identity.source =
      Hasher().add(identity.code.digest).add(files.value_or(Digest())).finish();
  identity.options = Hasher()
                         .add(text)
                         .add(id.value_or(""))
                         .add(hashOptions(inputs.values))
                         .add(effects & ReadsCpu ? kCpu : "")
                         .finish();
  if (described && !described->appliesTo(shape))
    identity.shape = "does not apply";
  else if (inputs.readsShape)
    identity.shape = shape ? std::to_string(*shape) : "general";
  identity.readsLocations = inputs.readsLocations;
  identity.readsSiblings = effects & ReadsSiblings;
  identity.readsFiles = !inputs.files.empty();
  return identity;
}

/// The scripts that an earlier pass has loaded for the transform interpreter.
static Digest hashTransformLibrary(MLIRContext *context) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  auto *dialect = context->getLoadedDialect<transform::TransformDialect>();
  if (ModuleOp library = dialect ? dialect->getLibraryModule() : nullptr) {
    OpPrintingFlags flags;
    library.print(stream, flags.printGenericOpForm().enableDebugInfo());
  }
  return Digest::of(text);
}

Plan::Plan(OpPassManager &pm) { build(pm, top); }

void Plan::build(OpPassManager &pm, Sequence &sequence) {
  for (Pass &pass : pm.getPasses()) {
    Step &step = *sequence.emplace_back(std::make_unique<Step>());
    steps[&pass] = &step;
    step.pass = &pass;
    step.sequence = &sequence;
    step.position = sequence.size() - 1;
    step.firstLeaf = leaves.size();
    step.nested.resize(getNestedManagers(pass).size());
    for (auto [manager, nested] :
         llvm::zip(getNestedManagers(pass), step.nested))
      build(manager, nested);
    (step.isAdaptor() ? adaptors : leaves).push_back(&step);
    step.endLeaf = leaves.size();
  }
}

void Plan::identify(const PassIds &ids, RuntimeShape shape,
                    MLIRContext *context,
                    function_ref<bool(StringRef)> isObserved) {
  for (Step *step : leaves) {
    PassIdentity &identity = step->identity =
        PassIdentity::of(*step->pass, ids.lookup(*step->pass), shape);
    if (step->pass->getArgument() == "transform-interpreter")
      identity.source = Hasher()
                            .add(identity.source)
                            .add(hashTransformLibrary(context))
                            .finish();
    step->key = Hasher()
                    .add(identity.source)
                    .add(identity.options)
                    .add(identity.shape)
                    .finish();
    step->readsLocations = identity.readsLocations;
    step->readsSiblings = identity.readsSiblings;
    step->alwaysRuns = !identity.alwaysRuns.empty();
    step->observed = isObserved(getPassName(*step->pass));
  }
  for (Step *step : adaptors) {
    Hasher hasher;
    for (auto [manager, nested] :
         llvm::zip(getNestedManagers(*step->pass), step->nested)) {
      hasher.add(manager.getOpAnchorName()).add(nested.size());
      for (const std::unique_ptr<Step> &inner : nested) {
        hasher.add(inner->key);
        step->readsLocations |= inner->readsLocations;
        step->readsSiblings |= inner->readsSiblings;
        step->alwaysRuns |= inner->alwaysRuns || inner->observed;
      }
    }
    step->key = hasher.finish();
  }
}

const Step *Plan::find(const Pass &pass) const {
  // Each thread has a copy of a nested pipeline, and so of those within it.
  for (const Pass *copy = &pass; copy; copy = copy->getThreadingSibling())
    if (const Step *step = steps.lookup(copy))
      return step;
  return nullptr;
}
