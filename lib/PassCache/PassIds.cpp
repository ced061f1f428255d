// Says which passes have no hidden arguments, or what stands for them.

#include "Plan.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::baton;

PassIds PassIds::fromOptions(OpPassManager &pm) {
  PassIds ids;
  forEachPass(pm, [&](Pass &pass) { ids.set(pass, ""); });
  return ids;
}

/// Whether a pass would print this value of an option with fewer digits.
static bool isLongFloat(StringRef word) {
  double value = 0;
  return word.find_first_of(".eE") != StringRef::npos &&
         !word.getAsDouble(value) && llvm::count_if(word, llvm::isDigit) > 7;
}

/// Skips the options in braces that `rest` may start with.
static StringRef skipOptions(StringRef rest) {
  rest = rest.ltrim();
  int depth = 0;
  while (!rest.empty() && (depth > 0 || rest.front() == '{')) {
    depth += (rest.front() == '{') - (rest.front() == '}');
    rest = rest.drop_front();
  }
  return rest;
}

PassIds PassIds::fromText(OpPassManager &pm, StringRef pipeline,
                          ArrayRef<StringRef> transparent) {
  // The text up to the last thing that the passes' options may not show.
  StringRef hidden;
  auto isInWord = [](char c) {
    return llvm::isAlnum(c) || StringRef("-+_.").contains(c);
  };
  for (StringRef rest = pipeline;
       !(rest = rest.drop_until(isInWord)).empty();) {
    StringRef word = rest.take_while(isInWord);
    rest = rest.drop_front(word.size());
    if (isLongFloat(word) || (PassPipelineInfo::lookup(word) &&
                              !llvm::is_contained(transparent, word)))
      hidden = pipeline.take_front(
          std::max(hidden.size(), pipeline.size() - skipOptions(rest).size()));
  }
  if (hidden.empty())
    return fromOptions(pm);
  Hasher common;
  common.add(hidden).add(fingerprintAllCode());
  PassIds ids;
  uint64_t position = 0;
  forEachPass(pm, [&](Pass &pass) {
    ids.set(pass, Hasher(common).add(position++).finish().toHex());
  });
  return ids;
}

std::optional<StringRef> PassIds::lookup(const Pass &pass) const {
  auto found = ids.find(&pass);
  if (found == ids.end())
    return std::nullopt;
  return found->second;
}
