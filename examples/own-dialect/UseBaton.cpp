// All that Mini needs in order to run as a pipeline: a rule for each op, and a
// C function around each segment.

#include "Mini.h"
#include "baton/Dialect/AxisInterface.h"
#include "baton/Driver/Compile.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using baton::AxisRule;
namespace cl = llvm::cl;

static void addMatrix(AxisRule &rule, unsigned port, unsigned rows,
                      unsigned columns) {
  rule.append(port, rows);
  rule.append(port, columns);
}

static void describe(mini::DenseOp op, AxisRule &rule) {
  unsigned rows = rule.addParallel(), columns = rule.addParallel();
  unsigned inner = op.getRelu() ? rule.addReduced() : rule.addSummed();
  addMatrix(rule, 0, rows, inner);
  addMatrix(rule, 1, inner, columns);
  addMatrix(rule, rule.getResultPort(0), rows, columns);
  rule.setCost(2);
}

static void describe(Operation *op, AxisRule &rule) {
  unsigned rows = rule.addParallel();
  unsigned columns = isa<mini::NormalizeOp>(op)
                         ? rule.addMixed("it normalizes along {0}")
                         : rule.addParallel();
  for (unsigned port = 0; port < rule.countPorts(); ++port)
    addMatrix(rule, port, rows, columns);
}

namespace {
template <typename Op>
struct Axes : baton::AxisOpInterface::ExternalModel<Axes<Op>, Op> {
  AxisRule getAxisRule(Operation *op, baton::SizeFacts &) const {
    AxisRule rule(op);
    describe(cast<Op>(op), rule);
    return rule;
  }
};
} // namespace

/// Every tensor of the segment is an argument or a result, so Baton owns it.
static LogicalResult emitSegment(func::FuncOp segment, raw_ostream &os) {
  OperandRange results = segment.front().getTerminator()->getOperands();
  auto name = [&](Value value) -> std::string {
    if (auto argument = dyn_cast<BlockArgument>(value))
      return llvm::formatv("call->inputs[{0}]", argument.getArgNumber());
    return llvm::formatv("call->outputs[{0}]",
                         llvm::find(results, value) - results.begin());
  };
  os << "const char *" << segment.getName()
     << "(const BatonExternalCall *call) {\n  void *stream = call->stream;\n";
  LogicalResult emitted = mini::emitC(segment.front(), name, os);
  os << "  return 0;\n}\n";
  return emitted;
}

int main(int argc, char **argv) {
  cl::opt<std::string> source(cl::Positional, cl::Required,
                              cl::desc("MODEL.mlir"));
  cl::opt<std::string> artefact("o", cl::Required, cl::desc("The artefact"));
  cl::opt<unsigned> stages("stages", cl::init(2));
  cl::opt<unsigned> microbatches("microbatches", cl::init(4));
  cl::opt<unsigned> width("width", cl::init(1));
  cl::opt<bool> forGpu("cuda", cl::desc("Compile for GPUs"));
  cl::ParseCommandLineOptions(argc, argv);

  DialectRegistry registry;
  baton::registerDialects(registry);
  registry.insert<mini::MiniDialect>();
  registry.addExtension(+[](MLIRContext *context, mini::MiniDialect *) {
    mini::DenseOp::attachInterface<Axes<mini::DenseOp>>(*context);
    mini::NormalizeOp::attachInterface<Axes<mini::NormalizeOp>>(*context);
    mini::AddOp::attachInterface<Axes<mini::AddOp>>(*context);
  });
  MLIRContext context(registry);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics(sources, &context);
  auto module = parseSourceFile<ModuleOp>(source, sources, &context);

  baton::CompileOptions options;
  options.stages = stages;
  options.microbatches = microbatches;
  options.width = width;
  options.device = forGpu ? baton::Device::Cuda : baton::Device::Host;
  auto pm = PassManager::on<ModuleOp>(&context);
  baton::addScheduling(pm, options);
  pm.addPass(baton::createOutlineSegmentsPass(
      {/*onlyForeign=*/true, /*returnTemporaries=*/true}));
  if (!module || failed(pm.run(*module)))
    return 1;

  std::string text = "#include \"baton/runtime/external.h\"\n";
  llvm::raw_string_ostream os(text);
  for (auto function : module->getOps<func::FuncOp>())
    if (function->hasAttr("baton.segment") && failed(emitSegment(function, os)))
      return 1;
  options.libraries = {artefact + ".so"};
  llvm::FileRemover remover(options.libraries[0]);
  baton::PassCache cache({});
  return failed(mini::compileC(text, forGpu, options.libraries[0])) ||
         failed(baton::compileModule(*module, artefact, options, {}, cache));
}
