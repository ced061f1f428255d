// Tests the reader of manifest.json, on a good manifest and damaged ones.

#include "common/Manifest.h"
#include "baton/runtime/abi.h"
#include "test/Support.h"

using namespace baton;
using namespace baton::test;
using Source = Manifest::Port::Source;

static std::string getValidText() {
  return concat(R"({"format": )", BATON_FORMAT_VERSION, R"(,
"mesh": {"stages": 2, "width": 1}, "device": "host",
"microbatches": 4, "batch": {"input": 0, "dim": 1},
"signature": {
  "inputs": [{"type": "f32", "shape": [3, -1]}, {"type": "i64", "shape": [-1]}],
  "outputs": [{"type": "f16", "shape": [-1]}],
  "equal_sizes": [[1, 0, 0, 1]]},
"prepare": [{"symbol": "pack",
  "arguments": [{"type": "f32", "shape": [5], "param": "w"}],
  "results": [{"type": "f32", "shape": [8]}]}],
"stages": [
  {"symbol": "first", "results": [], "arguments": [
    {"type": "f32", "shape": [3, -1], "input": 0, "batch": {"dim": 1, "outer": 1}},
    {"type": "f32", "shape": [8], "prepared": 0}]},
  {"symbol": "second", "prefetch": "early",
   "arguments": [{"type": "bf16", "shape": [], "inline": "weight0"}],
   "results": [{"type": "f16", "shape": [-1], "output": 0}]}],
"sites": [{"location": "model.mlir:3:8", "text": "send"}],
"target": {"architecture": "x86_64", "cpu": "haswell", "features": ["avx2"]},
"code_bytes": 4096, "fingerprints": {"source": "abc"}})");
}

namespace {
class ManifestFile : public FileTest {
protected:
  Manifest read(const std::string &text) const {
    return Manifest::read(write("manifest.json", text));
  }

  /// The error for the valid text with its first `from` replaced.
  std::string refuse(std::string_view from, std::string_view to) const {
    std::string text = getValidText();
    text.replace(text.find(from), from.size(), to);
    return getFileError([&] { read(text); });
  }
};
} // namespace

TEST_F(ManifestFile, ReadsTheProgram) {
  Manifest manifest = read(getValidText());
  EXPECT_EQ(manifest.inputs, (std::vector{makeType("f32", {3, kDynamic}),
                                          makeType("i64", {kDynamic})}));
  EXPECT_EQ(manifest.outputs, std::vector{makeType("f16", {kDynamic})});
  EXPECT_EQ(manifest.equalSizes.at(0), (std::array<size_t, 4>{1, 0, 0, 1}));
  EXPECT_EQ(manifest.microbatches, 4);
  EXPECT_EQ(manifest.batchDim, 1U);
  EXPECT_EQ(manifest.sites.at(0).location, "model.mlir:3:8");
  EXPECT_EQ(manifest.cpu, "haswell");
  EXPECT_EQ(manifest.features, std::vector<std::string>{"avx2"});
  EXPECT_EQ(manifest.codeBytes, 4096U);
  EXPECT_EQ(manifest.sourceFingerprint, "abc");
}

TEST_F(ManifestFile, ReadsWhereEachArgumentComesFrom) {
  Manifest manifest = read(getValidText());
  const Manifest::Function &first = manifest.stages.at(0);
  EXPECT_EQ(first.symbol, "first");
  EXPECT_EQ(first.prefetchSymbol, "");
  EXPECT_EQ(first.arguments.at(0).source, Source::Input);
  EXPECT_EQ(first.arguments.at(0).batch.value().dim, 1U);
  EXPECT_EQ(first.arguments.at(1).source, Source::Prepared);
  EXPECT_FALSE(first.arguments.at(1).batch);
  const Manifest::Function &second = manifest.stages.at(1);
  EXPECT_EQ(second.prefetchSymbol, "early");
  EXPECT_EQ(second.arguments.at(0).source, Source::Inline);
  EXPECT_EQ(second.arguments.at(0).name, "weight0");
  EXPECT_EQ(second.results.at(0).source, Source::Output);
  EXPECT_EQ(manifest.prepare.at(0).arguments.at(0).source, Source::Param);
  EXPECT_EQ(manifest.prepare.at(0).arguments.at(0).name, "w");
}

TEST_F(ManifestFile, RefusesAnotherFormatBeforeAnythingElse) {
  EXPECT_EQ(getFileError([&] { read(R"({"format": 999})"); }),
            concat("manifest.json: the artefact has format 999, and this "
                   "runtime reads format ",
                   BATON_FORMAT_VERSION,
                   "; update the runtime or compile the model again"));
}

TEST_F(ManifestFile, NamesAMissingFile) {
  EXPECT_EQ(getFileError([&] { Manifest::read(directory / "manifest.json"); }),
            "manifest.json: cannot read the artefact's manifest: No such file "
            "or directory");
}

TEST_F(ManifestFile, SaysWhatIsDamaged) {
  struct Damage {
    const char *from, *to, *cause;
  };
  for (auto [from, to, cause] : std::vector<Damage>{
           {R"("sites")", R"("x")", "key 'sites' not found"},
           {"4096", R"("4096")", "type must be number, but is string"},
           {"4096", "0.5", "0.5 is not a valid size or index"},
           {"4096", "-1", "-1 is not a valid size or index"},
           {"[3, -1]", "[3, 18446744073709551615]",
            "18446744073709551615 is not a valid size or index"},
           {"i64", "i7", "an unknown element type"},
           {"[1, 0, 0, 1]", "[2, 0, 0, 1]", "no such size"},
           {"[1, 0, 0, 1]", "[1, 0, 0, 2]", "no such size"},
           {R"("microbatches": 4)", R"("microbatches": 0)", "no micro-batches"},
           {R"("dim": 1})", R"("dim": 2})", "no such batch"},
           {R"("input": 0, "batch")", R"("input": 2, "batch")",
            "no such input"},
           {R"("input": 0, "batch")", R"("input": 1, "batch")",
            "no such input"},
           {R"("dim": 1, "outer")", R"("dim": 2, "outer")",
            "no such batch dimension"},
           {R"("outer": 1)", R"("outer": 0)", "no such batch dimension"},
           {R"("prepared": 0)", R"("prepared": 1)", "no such prepare function"},
           {R"("param": "w")", R"("prepared": 0)", "no such prepare function"},
           {R"("inline")", R"("x")", "an argument comes from nowhere"},
           {R"("param": "w")", R"("input": 1)",
            "a prepare function takes more than weights"},
           {R"("output": 0)", R"("output": 1)", "no such output"},
           {"f16", "f64", "no such output"},
           {R"("results": [])",
            R"("results": [{"type": "f16", "shape": [-1], "output": 0}])",
            "no such output"},
           {R"({"type": "f16", "shape": [-1], "output": 0})", "",
            "an output has no stage"},
           {R"("stages": 2)", R"("stages": 3)",
            "the mesh does not match the stages"}})
    EXPECT_EQ(refuse(from, to),
              concat("manifest.json: the manifest is damaged, so compile the "
                     "model again: ",
                     cause))
        << from << " became " << to;
}

TEST_F(ManifestFile, ReadsGemmsWithAndWithoutFlags) {
  auto readGemms = [&](std::string_view rows) {
    std::string text = getValidText();
    text.insert(text.find(R"("target")"),
                concat(R"("required_features": ["cuda_libraries"], )",
                       R"("edges": [], "gemms": )", rows, ", "));
    text.insert(text.find(R"("architecture")"),
                R"("device": "cuda", "cuda_arch": "sm_80", )"
                R"("tf32": false, "ptx_bytes": 0, )");
    return read(text).gemms;
  };
  EXPECT_EQ(readGemms("[[0, 1, -1, 3, 4], [3, 1, 2, 3, 4, 78]]"),
            (std::vector<Manifest::GemmShape>{{0, 1, kDynamic, 3, 4, 0},
                                              {3, 1, 2, 3, 4, 78}}));
  for (const char *rows :
       {"[[0, 1, 2, 3]]", "[[0, 1, 2, 3, 4, 0, 0]]", "[[0, 1, 2, 3, 4, 128]]"})
    EXPECT_THROW(readGemms(rows), Error) << rows;
}

TEST_F(ManifestFile, KeepsEveryIndexInRangeUnderMutation) {
  fuzz(getValidText(), [&](const std::string &text) {
    Manifest manifest = read(text);
    auto hasDim = [&](size_t input, size_t dim) {
      return dim < manifest.inputs.at(input).shape.size();
    };
    for (auto [input, dim, other, otherDim] : manifest.equalSizes)
      EXPECT_TRUE(hasDim(input, dim) && hasDim(other, otherDim));
    EXPECT_TRUE(manifest.microbatches == 1 ||
                hasDim(manifest.batchInput, manifest.batchDim));
    for (const Manifest::Function &stage : manifest.stages) {
      for (const Manifest::Port &port : stage.arguments) {
        EXPECT_TRUE(port.source != Source::Input ||
                    hasDim(port.index, port.batch ? port.batch->dim : 0));
        EXPECT_TRUE(port.source != Source::Prepared ||
                    port.index < manifest.prepare.size());
      }
      for (const Manifest::Port &port : stage.results)
        EXPECT_LT(port.index, manifest.outputs.size());
    }
  });
}

TEST_F(ManifestFile, NamesAFeatureThatThisRuntimeLacks) {
  EXPECT_EQ(refuse("{", R"({"required_features": ["chains", "telepathy"], )"),
            "manifest.json: the artefact needs the feature 'telepathy', which "
            "this runtime lacks; update the runtime");
}

TEST(Services, StayWhereReleasedCodeFindsThem) {
  using Table = BatonServices;
  size_t expected = 0;
  for (size_t offset :
       {offsetof(Table, arena), offsetof(Table, allocate),
        offsetof(Table, deallocate), offsetof(Table, result),
        offsetof(Table, launch), offsetof(Table, send),
        offsetof(Table, receive), offsetof(Table, wait),
        offsetof(Table, release), offsetof(Table, launchThreads),
        offsetof(Table, multiply), offsetof(Table, read),
        offsetof(Table, mirror), offsetof(Table, collective),
        offsetof(Table, yield), offsetof(Table, offload),
        offsetof(Table, reload), offsetof(Table, useWeights),
        offsetof(Table, callExternal)})
    EXPECT_EQ(offset, expected++ * sizeof(void *));
}
