// The pass cache's C++ interface, as another compiler would use it.

#include "baton/PassCache/FingerprintedPass.h"
#include "baton/PassCache/PassCache.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/FileSystem.h"

#include <fstream>
#include <gtest/gtest.h>
#include <thread>

using namespace mlir;
using namespace mlir::baton;

namespace {

std::atomic<int> runs = 0;

LogicalResult stamp(Operation *op, int64_t value) {
  ++runs;
  op->setAttr("test.stamp", Builder(op->getContext()).getI64IntegerAttr(value));
  return success();
}

/// Applies only to even shapes, and reads its value from a file.
struct EvenPass : FingerprintedPass<PassWrapper<EvenPass, OperationPass<>>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EvenPass)

  EvenPass(std::string path, int64_t scale)
      : path(std::move(path)), scale(scale) {}
  void describe(PassInputs &inputs) const override {
    inputs.files = {path};
    inputs.values = {{"scale", std::to_string(scale)}};
    inputs.readsShape = false;
  }
  bool appliesTo(RuntimeShape shape) const override {
    return shape && *shape % 2 == 0;
  }
  void transform() override {
    int64_t value = 0;
    std::ifstream(path) >> value;
    (void)stamp(getOperation(), value * scale);
  }

  std::string path;
  int64_t scale;
};

class PassCacheTest : public testing::Test {
protected:
  using Build = function_ref<void(PassManager &, PassIds &)>;

  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("baton-test", folder));
    options.directory = getPath("cache");
    runs = 0;
  }
  void TearDown() override { (void)llvm::sys::fs::remove_directories(folder); }
  std::string getPath(StringRef name) { return (folder + "/" + name).str(); }

  /// Gives the module's stamp, 0 for none, or -1 if the pipeline failed.
  int64_t compile(Build build, RuntimeShape shape = {}) {
    MLIRContext context;
    context.allowUnregisteredDialects();
    ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
    auto module = parseSourceString<ModuleOp>(
        "module @a {} module @b {} module @c {}", &context);
    PassCache cache(options);
    PassManager pm(&context);
    PassIds ids;
    build(pm, ids);
    cache.attach(pm, ids, shape);
    bool passed = succeeded(pm.run(*module));
    statistics = cache.getStatistics();
    EXPECT_FALSE(context.hasActionHandler());
    auto value = (*module)->getAttrOfType<IntegerAttr>("test.stamp");
    return !passed ? -1 : value ? value.getInt() : 0;
  }

  template <typename Callable>
  int64_t call(Callable callable, std::optional<std::string> id = {},
               RuntimeShape shape = {}) {
    return compile(
        [&](PassManager &pm, PassIds &) {
          pm.addPass(createCallablePass("stamp", callable, id));
        },
        shape);
  }

  SmallString<64> folder;
  PassCacheOptions options;
  std::vector<PassStatistics> statistics;
};

TEST(Hash, IsSha256) {
  EXPECT_EQ(Digest::of("abc").toHex(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Hash, OptionsIgnoreOrderButNotBoundaries) {
  EXPECT_EQ(hashOptions({{"a", "1"}, {"b", "2"}}),
            hashOptions({{"b", "2"}, {"a", "1"}}));
  EXPECT_NE(hashOptions({{"a", "1"}, {"b", "2"}}),
            hashOptions({{"a", "2"}, {"b", "1"}}));
  EXPECT_NE(hashOptions({{"ab", "c"}}), hashOptions({{"a", "bc"}}));
  EXPECT_NE(hashOptions({{"a", ""}}), hashOptions({}));
}

TEST_F(PassCacheTest, SourcesCountByContent) {
  std::ofstream(getPath("a")) << "same";
  std::ofstream(getPath("b")) << "same";
  std::ofstream(getPath("c")) << "other";
  EXPECT_EQ(hashSources(getPath("a")), hashSources(getPath("b")));
  EXPECT_NE(hashSources(getPath("a")), hashSources(getPath("c")));
  EXPECT_FALSE(hashSources(getPath("missing")));
}

TEST_F(PassCacheTest, CallableWithoutCapturesIsKnownByItsSource) {
  auto one = [](Operation *op) { return stamp(op, 1); };
  auto two = [](Operation *op) { return stamp(op, 2); };
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(call(one), 1);
    EXPECT_EQ(call(two), 2);
  }
  EXPECT_EQ(runs, 2);
}

TEST_F(PassCacheTest, CallableWithCapturesNeedsAnId) {
  auto make = [](int n) { return [n](Operation *op) { return stamp(op, n); }; };
  for (int n : {1, 2, 1})
    EXPECT_EQ(call(make(n)), n);
  EXPECT_EQ(runs, 3);
  for (int n : {1, 2, 1, 2})
    EXPECT_EQ(call(make(n), std::to_string(n)), n);
  EXPECT_EQ(runs, 5);
}

TEST_F(PassCacheTest, ShapeCountsOnlyForPassesThatSeeIt) {
  auto sees = [](Operation *op, RuntimeShape shape) {
    return stamp(op, shape.value_or(100));
  };
  for (RuntimeShape shape :
       std::initializer_list<RuntimeShape>{8, {}, 8, {}, 4})
    EXPECT_EQ(call(sees, {}, shape), shape.value_or(100));
  EXPECT_EQ(runs, 3);
  EXPECT_EQ(statistics[0].reason, "the shape changed");
  auto blind = [](Operation *op) { return stamp(op, 7); };
  for (int64_t shape : {1, 2})
    EXPECT_EQ(call(blind, {}, shape), 7);
  EXPECT_EQ(runs, 4);
}

TEST_F(PassCacheTest, DescribedFilesValuesAndShapes) {
  auto even = [&](int64_t scale, RuntimeShape shape) {
    return compile(
        [&](PassManager &pm, PassIds &) {
          pm.addPass(std::make_unique<EvenPass>(getPath("value"), scale));
        },
        shape);
  };
  std::ofstream(getPath("value")) << 3;
  EXPECT_EQ(even(1, 2), 3);
  EXPECT_GT(statistics[0].seconds, 0);
  EXPECT_EQ(even(1, 4), 3);
  EXPECT_EQ(even(1, 5), 0);
  EXPECT_EQ(runs, 1);
  EXPECT_EQ(even(2, 4), 6);
  EXPECT_EQ(statistics[0].reason, "its options changed");
  std::ofstream(getPath("value")) << 4;
  EXPECT_EQ(even(2, 4), 8);
  EXPECT_EQ(statistics[0].reason, "its source changed");
}

TEST_F(PassCacheTest, PassBuiltInCppNeedsAnId) {
  for (auto [hasId, hits] :
       {std::pair{false, 0U}, {false, 0U}, {true, 0U}, {true, 1U}}) {
    compile([hasId = hasId](PassManager &pm, PassIds &ids) {
      pm.addPass(createCSEPass());
      if (hasId)
        ids.set(*pm.begin(), "plain");
    });
    EXPECT_EQ(statistics[0].hits, hits);
  }
}

TEST_F(PassCacheTest, FailureStoresNothing) {
  auto fails = [](Operation *op) { return failure(succeeded(stamp(op, 1))); };
  auto breaks = [](Operation *op) {
    ++runs;
    op->setAttr("no_dialect", UnitAttr::get(op->getContext()));
    return success();
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(call(fails), -1);
    EXPECT_EQ(call(breaks), -1);
  }
  EXPECT_EQ(runs, 4);
}

TEST_F(PassCacheTest, VerifyFindsAPassThatIsNotDeterministic) {
  auto counts = [](Operation *op) { return stamp(op, runs + 1); };
  EXPECT_EQ(call(counts), 1);
  EXPECT_EQ(call(counts), 1);
  options.verify = true;
  EXPECT_EQ(call(counts), -1);
  EXPECT_EQ(call(counts), 3);
}

TEST_F(PassCacheTest, NestedPassThatChangesItsParentIsNotSkippedAlone) {
  options.storeAlways = true;
  auto marksParent = [](Operation *op) {
    return cast<ModuleOp>(op).getName() == "b" ? stamp(op->getParentOp(), 5)
                                               : success();
  };
  // The first pass changes the whole, and none of the nested ops.
  for (int n : {1, 2})
    EXPECT_EQ(compile([&](PassManager &pm, PassIds &) {
                pm.addPass(createCallablePass(
                    "add",
                    [n](Operation *op) {
                      auto builder =
                          OpBuilder::atBlockEnd(cast<ModuleOp>(op).getBody());
                      ModuleOp::create(builder, op->getLoc(),
                                       StringRef(std::string(n, 'x')));
                      return success();
                    },
                    std::to_string(n)));
                pm.nest<ModuleOp>().addPass(
                    createCallablePass("mark", marksParent));
              }),
              5);
}

TEST(PassContext, NestsAndBelongsToItsOp) {
  MLIRContext context;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int64_t n = 0; n < 4; ++n)
    threads.emplace_back([&context, n] {
      OwningOpRef<ModuleOp> outer = ModuleOp::create(UnknownLoc::get(&context));
      auto inner = ModuleOp::create(outer->getLoc());
      outer->push_back(inner);
      for (int round = 0; round < 200; ++round) {
        EXPECT_FALSE(PassContext::getShape(inner));
        PassContext first(*outer, n);
        {
          PassContext second(*outer, n + 10);
          EXPECT_EQ(PassContext::getShape(inner), n + 10);
          PassContext third(inner, {});
          EXPECT_FALSE(PassContext::getShape(inner));
        }
        EXPECT_EQ(PassContext::getShape(inner), n);
      }
    });
}

} // namespace
