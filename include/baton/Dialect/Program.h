// The attributes that describe a program as a whole, and their accessors.

#ifndef BATON_DIALECT_PROGRAM_H
#define BATON_DIALECT_PROGRAM_H

#include "baton/Dialect/BatonOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

/// Where a name has an attribute in BatonAttrs.td, that is its value.
namespace attr {
// Written by users.
constexpr StringLiteral kMesh = "baton.mesh";
constexpr StringLiteral kStage = "baton.stage";
constexpr StringLiteral kRowwise = "baton.rowwise";
constexpr StringLiteral kParam = "baton.param";
constexpr StringLiteral kShard = "baton.shard";
/// On a foreign op.
constexpr StringLiteral kAxes = "baton.axes";
constexpr StringLiteral kMixed = "baton.mixed";
constexpr StringLiteral kSummed = "baton.summed";
constexpr StringLiteral kCost = "baton.cost";

/// On a function that another compiler is to compile.
constexpr StringLiteral kSegment = "baton.segment";

// Internal, on the module.
/// The types of the program's inputs and outputs, for the whole batch.
constexpr StringLiteral kInputs = "baton.inputs";
constexpr StringLiteral kOutputs = "baton.outputs";
/// A list of EqualSizeAttr.
constexpr StringLiteral kEqualSizes = "baton.equal_sizes";
constexpr StringLiteral kMicrobatches = "baton.microbatches";
/// The width that was asked for, until there is a mesh.
constexpr StringLiteral kWidth = "baton.width";
/// For each input, the dimension that is sharded, or -1.
constexpr StringLiteral kInputShards = "baton.input_shards";
/// The inputs, by number, and the weights, by name, whose integers the program
/// takes as signed.
constexpr StringLiteral kSigned = "baton.signed";
/// The outputs whose last dimension holds the parts of a complex number.
constexpr StringLiteral kComplexOutputs = "baton.complex_outputs";
constexpr StringLiteral kPacing = "baton.pacing";
/// The schedule is final, and the segments are functions.
constexpr StringLiteral kOutlined = "baton.outlined";
/// The bytes of device memory that a rank may take.
constexpr StringLiteral kMemoryBudget = "baton.memory_budget";
constexpr StringLiteral kDecoder = "baton.decoder";
constexpr StringLiteral kWorkload = "baton.workload";
/// The JSON that tells the runtime how to call the lowered module.
constexpr StringLiteral kManifest = "baton.manifest";
/// The location of each of the manifest's sites. Kept apart, they let the cache
/// reuse the lowering of a program whose lines have moved.
constexpr StringLiteral kSites = "baton.sites";

// Internal, on functions.
/// The entry of a program that has not been partitioned yet.
constexpr StringLiteral kEntry = "baton.entry";
/// Computes a value from weights alone, once, when the program is loaded.
constexpr StringLiteral kPrepare = "baton.prepare";
constexpr StringLiteral kKernel = "baton.kernel";
/// A segment that may do more than give its results.
constexpr StringLiteral kEffects = "baton.effects";
/// A list of ResultAttr, once a function writes its results to buffers.
constexpr StringLiteral kResults = "baton.results";

// Internal, on a linalg.generic.
/// It is computed in every run, even from weights alone, to spare the memory.
constexpr StringLiteral kTransient = "baton.transient";
/// On an scf.if that chooses by a size between two ways to do the same.
constexpr StringLiteral kBySize = "baton.by_size";

// Internal, on the store of a mutable global.
/// All micro-batches compute the same value, so only the last one stores it.
constexpr StringLiteral kOnce = "baton.once";

// Internal, on arguments and results.
constexpr StringLiteral kInput = "baton.input";
constexpr StringLiteral kOutput = "baton.output";
/// An offload has a list of these, with `unit` for a tensor without the batch.
/// A mutable global has one if its type is a micro-batch's, and then kRows too.
constexpr StringLiteral kBatch = "baton.batch";
/// A weight that was in the program's text, by its name in the artefact.
constexpr StringLiteral kInline = "baton.inline";
/// The result of the named `baton.prepare` function.
constexpr StringLiteral kPrepared = "baton.prepared";
constexpr StringLiteral kState = "baton.state";
constexpr StringLiteral kPart = "baton.part";
/// Not a weight, but which of its stage's ranks this is.
constexpr StringLiteral kRankIndex = "baton.rank_index";
/// On the op that turns routes into those of one rank's matrices: how many
/// matrices all ranks have.
constexpr StringLiteral kAllExperts = "baton.all_experts";
constexpr StringLiteral kRows = "baton.rows";
constexpr StringLiteral kStreamed = "baton.streamed";
/// For each `?` of a segment's result: an argument, and its dimension with that
/// size, or -1 if the argument is the size.
constexpr StringLiteral kSizes = "baton.sizes";
} // namespace attr

constexpr int64_t kMaxStages = 4096;

constexpr int64_t kMaxChain = 1024;

/// Before scheduling, that of a program without chains.
PacingAttr getPacing(ModuleOp module);
/// Null unless the batch has been split.
MicrobatchesAttr getMicrobatches(ModuleOp module);
SmallVector<EqualSizeAttr> getEqualSizes(ModuleOp module);
/// Of a function that has been bufferized.
SmallVector<ResultAttr> getResults(func::FuncOp function);

/// The nested module of kernels, which a program has if it is for a GPU.
ModuleOp getCudaKernels(ModuleOp module);

/// The number of stages that `baton.mesh` declares, if it is there.
std::optional<int64_t> getMeshStages(ModuleOp module);
/// The ranks of each stage, if the program or a flag has said.
std::optional<int64_t> getMeshWidth(ModuleOp module);
void setMeshWidth(ModuleOp module, int64_t width);
void setMeshStages(ModuleOp module, int64_t stages);

std::optional<int64_t> getStageIndex(func::FuncOp function);

/// The functions marked `baton.stage`, in order. Emits an error if their
/// numbers have gaps or repeats, or disagree with the mesh.
FailureOr<SmallVector<func::FuncOp>> getStages(ModuleOp module);

/// The stage at the other end of a send or receive that stage `from` runs. It
/// may lie outside the mesh.
int64_t getPeerStage(Operation *transfer, int64_t from, int64_t stages);

/// Which of the program's inputs `value` is, if it is one.
std::optional<int64_t> getInputIndex(Value value);

SmallVector<RankedTensorType> getInputTypes(ModuleOp module);

/// The bytes that one element takes in memory.
int64_t getElementBytes(Type elementType);

/// The bytes of a statically shaped value.
int64_t getStaticBytes(Type type);

/// The name that the manifest gives an element type, if the runtime can load
/// and store it.
std::optional<std::string> getRuntimeTypeName(Type elementType);

} // namespace mlir::baton

#endif // BATON_DIALECT_PROGRAM_H
