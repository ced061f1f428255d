// A kernel for the end of a product that cuBLASLt cannot fuse.
//
// It is PTX text so that building the runtime needs no CUDA compiler.

#include "drivers/cuda/Finisher.h"
#include "common/Error.h"

#include <algorithm>

using namespace baton;
using namespace baton::cuda;

constexpr int64_t kBlockThreads = 256;
constexpr int64_t kMaxBlocks = 4096;

namespace {
struct Element {
  int bytes;
  /// The type of %sum and %term.
  std::string_view arithmetic;
  std::string_view zero;
  /// From [%address] to %term.
  std::string_view load;
  /// From %sum to [%address].
  std::string_view store;
};
} // namespace

/// Conversions of bf16 are spelled out, since GPUs before sm_80 have none.
constexpr std::array<Element, 4> kElements = {
    {{4, "f32", "0f00000000", "ld.global.f32 %term, [%address];",
      "st.global.f32 [%address], %sum;"},
     {8, "f64", "0d0000000000000000", "ld.global.f64 %term, [%address];",
      "st.global.f64 [%address], %sum;"},
     {2, "f32", "0f00000000",
      "ld.global.b16 %half, [%address]; cvt.f32.f16 %term, %half;",
      "cvt.rn.f16.f32 %half, %sum; st.global.b16 [%address], %half;"},
     {2, "f32", "0f00000000",
      R"(ld.global.b16 %half, [%address];
  cvt.u32.u16 %bits, %half;
  shl.b32 %bits, %bits, 16;
  mov.b32 %term, %bits;)",
      R"(mov.b32 %bits, %sum;
  bfe.u32 %odd, %bits, 16, 1;
  add.u32 %bits, %bits, %odd;
  add.u32 %bits, %bits, 32767;
  shr.u32 %bits, %bits, 16;
  setp.nan.f32 %is, %sum, %sum;
  selp.b32 %bits, 32767, %bits, %is;
  cvt.u16.u32 %half, %bits;
  st.global.b16 [%address], %half;)"}}};

/// x / (1 + 2^(x * (a + b * x * x))) is the form with tanh.
constexpr std::string_view kGelu = R"(
  mul.f32 %term, %sum, %sum;
  fma.rn.f32 %term, %term, 0fBDD2D3E8, 0fC0135761;
  mul.f32 %term, %term, %sum;
  ex2.approx.f32 %term, %term;
  add.f32 %term, %term, 0f3F800000;
  div.rn.f32 %sum, %sum, %term;)";

/// In the order of `run`'s words. A null tensor is left out of the sum.
constexpr std::array kParameters = {
    "out",    "outBatch",    "outRow",    "old",  "oldBatch",  "oldRow",
    "addend", "addendBatch", "addendRow", "bias", "biasBatch", "biasRow",
    "rows",   "columns",     "count",     "step", "relu",      "gelu"};

static std::string writeKernel(size_t type) {
  const Element &element = kElements.at(type);
  std::string_view real = element.arithmetic;
  std::ostringstream text;
  auto locate = [&](std::string_view name) {
    text << "\n  mad.lo.s64 %address, %row, %" << name << "Row, %column;"
         << "\n  mad.lo.s64 %address, %batch, %" << name << "Batch, %address;"
         << "\n  mad.lo.s64 %address, %address, " << element.bytes << ", %"
         << name << ";\n  ";
  };
  auto skipUnless = [&](std::string_view name) {
    text << "\n  setp.eq.s64 %is, %" << name << ", 0;\n  @%is bra after_"
         << name << ";";
  };

  text << ".visible .entry finish" << type;
  for (const char *name : kParameters)
    text << (name == kParameters[0] ? "(" : ", ") << ".param .u64 p_" << name;
  text << ") {\n  .reg ." << real << R"( %sum, %term;
  .reg .pred %is;
  .reg .b16 %half;
  .reg .b32 %bits, %odd;
  .reg .b64 %index, %batch, %row, %column, %address;)";
  for (const char *name : kParameters)
    text << "\n  .reg .b64 %" << name << ";\n  ld.param.u64 %" << name
         << ", [p_" << name << "];";
  text << R"(
  mov.u32 %bits, %ctaid.x;
  mov.u32 %odd, %tid.x;
  mad.lo.u32 %bits, %bits, )"
       << kBlockThreads << R"(, %odd;
  cvt.u64.u32 %index, %bits;
next:
  setp.ge.s64 %is, %index, %count;
  @%is ret;
  rem.u64 %column, %index, %columns;
  div.u64 %row, %index, %columns;
  div.u64 %batch, %row, %rows;
  rem.u64 %row, %row, %rows;
  mov.)"
       << real << " %sum, " << element.zero << ";";
  for (const char *name : {"old", "bias", "addend"}) {
    skipUnless(name);
    locate(name);
    text << element.load << "\n  add." << real << " %sum, %sum, %term;\nafter_"
         << name << ":";
  }
  skipUnless("relu");
  text << "\n  setp.lt." << real << " %is, %sum, " << element.zero
       << ";\n  @%is mov." << real << " %sum, " << element.zero
       << ";\nafter_relu:";
  if (type != BATON_GEMM_F64) {
    skipUnless("gelu");
    text << kGelu << "\nafter_gelu:";
  }
  locate("out");
  text << element.store
       << "\n  add.s64 %index, %index, %step;\n  bra next;\n}\n";
  return text.str();
}

Finisher::Finisher(Context &context) {
  std::string ptx = ".version 7.0\n.target sm_70\n.address_size 64\n";
  for (size_t type = 0; type < functions.size(); ++type)
    ptx += writeKernel(type);
  constexpr std::string_view kAction = "load the kernel that finishes products";
  CUmodule loaded = nullptr;
  check(cuModuleLoadData(&loaded, ptx.c_str()), kAction);
  module = context.own(loaded, cuModuleUnload);
  for (size_t type = 0; type < functions.size(); ++type) {
    check(cuModuleGetFunction(&functions[type], loaded,
                              concat("finish", type).c_str()),
          kAction);
    check(cuFuncLoad(functions[type]), kAction);
  }
}

void Finisher::run(const BatonProduct &product, int64_t type,
                   CUstream stream) const {
  const BatonGemm &gemm = product.gemm;
  int64_t count = gemm.batch * gemm.rows * gemm.columns;
  int64_t blocks = std::min((count - 1) / kBlockThreads + 1, kMaxBlocks);
  struct {
    BatonMatrices out, old, addend, bias;
    int64_t rows, columns, count, step, relu, gelu;
  } words = {
      gemm.out,
      gemm.depth > 0 ? gemm.out : BatonMatrices{},
      product.flags & BATON_PRODUCT_ADDEND ? product.addend : BatonMatrices{},
      {product.flags & BATON_PRODUCT_BIAS ? product.bias : nullptr, 0, 0},
      gemm.rows,
      gemm.columns,
      count,
      blocks * kBlockThreads,
      product.flags & BATON_PRODUCT_RELU,
      product.flags & BATON_PRODUCT_GELU};
  static_assert(sizeof words == kParameters.size() * sizeof(int64_t));
  std::array<void *, kParameters.size()> parameters{};
  for (size_t i = 0; i < parameters.size(); ++i)
    parameters[i] = reinterpret_cast<std::byte *>(&words) + i * sizeof(int64_t);
  check(cuLaunchKernel(functions.at(type), blocks, 1, 1, kBlockThreads, 1, 1, 0,
                       stream, parameters.data(), nullptr),
        "launch a kernel");
}
