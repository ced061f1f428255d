// Decodes PTX text into instructions on numbered registers.

#include "Gpu.h"
#include "Ptx.h"

#include <algorithm>
#include <cfenv>
#include <span>

using namespace doubles;
using namespace doubles::ptx;
using Kind = Instruction::Kind;
using Words = std::vector<std::string>;

static Words tokenise(std::string_view text) {
  Words words;
  auto isWordLetter = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("_$%.-").find(c) != SIZE_MAX;
  };
  for (size_t i = 0; i < text.size();) {
    size_t end = i + 1;
    if (text.substr(i, 2) == "//") {
      end = text.find('\n', i);
    } else if (!std::isspace(static_cast<unsigned char>(text[i]))) {
      while (isWordLetter(text[i]) && end < text.size() &&
             isWordLetter(text[end]))
        ++end;
      words.emplace_back(text.substr(i, end - i));
    }
    i = end;
  }
  return words;
}

static std::optional<Type> parseType(std::string_view name) {
  if (name == "pred")
    return Type{'b', 1};
  if (name == "bf16")
    return Type{'h', 16};
  if (name.size() < 2 || name.find_first_of("busf") != 0 ||
      name.find_first_not_of("0123456789", 1) != SIZE_MAX)
    return std::nullopt;
  return Type{name[0],
              static_cast<unsigned>(std::stoi(std::string(name.substr(1))))};
}

static uint64_t parseNumber(const std::string &word) {
  if (word.starts_with("0f") || word.starts_with("0d"))
    return std::stoull(word.substr(2), nullptr, 16);
  return std::stoull(word, nullptr, 0);
}

static unsigned parseComparison(std::string_view name) {
  static const std::map<std::string_view, unsigned> passing = {
      {"lt", 1}, {"eq", 2}, {"le", 3}, {"gt", 4}, {"ne", 5},  {"ge", 6},
      {"lo", 1}, {"ls", 3}, {"hi", 4}, {"hs", 6}, {"num", 7}, {"nan", 8}};
  return name.ends_with('u') ? passing.at(name.substr(0, 2)) | 8
                             : passing.at(name);
}

/// Spaced as LLVM writes it, but without its tabs.
static std::string spell(std::span<const std::string> words) {
  std::string text;
  bool follows = false;
  for (const std::string &word : words) {
    if (follows && word.find_first_of(",;]}+|") != 0)
      text += ' ';
    text += word;
    follows = word.find_first_of("@![{+|") != 0;
  }
  return text;
}

bool Instruction::has(std::string_view modifier) const {
  return std::ranges::find(modifiers, modifier) != modifiers.end();
}

namespace {
/// The names in one scope, and the memory behind them.
struct Scope {
  Kernel kernel;
  std::map<std::string, uint64_t> addresses;
};

class Parser {
public:
  explicit Parser(std::string_view text) : words(tokenise(text)) {}
  Module parseModule();

private:
  const std::string &take() { return words.at(next++); }
  bool accept(std::string_view word) {
    bool found = words.at(next) == word;
    next += found;
    return found;
  }
  void skipPast(std::string_view word) {
    while (take() != word)
      ;
  }

  std::byte *declare(const std::string &name, Variable::Space space,
                     size_t bytes, size_t alignment);
  void parseVariable(const std::string &space);
  Kernel parseKernel();
  void parseBody();
  Instruction parseInstruction();
  void parseOpcode(Instruction &instruction);
  Slot getSlot(const std::string &name);

  Words words;
  size_t next = 0;
  Scope scope;
  std::map<std::string, Slot> slots;
  std::map<std::string, int64_t> labels;
  std::map<size_t, std::string> branches;
};
} // namespace

/// Returns its storage. Its address is aligned no better than it asks.
std::byte *Parser::declare(const std::string &name, Variable::Space space,
                           size_t bytes, size_t alignment) {
  std::vector<Variable> &variables = scope.kernel.variables;
  std::vector<std::byte> &storage = scope.kernel.initialStorage[space];
  uint64_t address = Variable::kFirstAddress +
                     variables.size() * Variable::kSpacing +
                     Variable::kSpacing / 2 + alignment;
  // The storage is as aligned as the address, up to the widest access.
  size_t start = storage.size() + alignment % 16;
  storage.resize((start + bytes + 15) / 16 * 16);
  variables.push_back({name, space, address, start, bytes});
  scope.addresses[name] = address;
  return storage.data() + start;
}

/// Like `.align 4 .b8 name[24] = {1, 2};`, after its space.
void Parser::parseVariable(const std::string &space) {
  size_t alignment = accept(".align") ? parseNumber(take()) : 0;
  size_t elementBytes = parseType(take().substr(1)).value().bits / 8;
  std::string name = take();
  size_t bytes = elementBytes;
  if (accept("[")) {
    if (accept("]"))
      breach("the unsized array " + name + " is not simulated");
    bytes *= parseNumber(take());
    take();
  }
  std::byte *data = declare(name,
                            space == ".shared"  ? Variable::Shared
                            : space == ".local" ? Variable::Local
                                                : Variable::Fixed,
                            bytes, std::max(alignment, elementBytes));
  for (std::string word; (word = take()) != ";";)
    if (word.find_first_of("={},") != 0)
      for (size_t i = 0; i < elementBytes; ++i)
        *data++ = static_cast<std::byte>(parseNumber(word) >> 8 * i);
}

Slot Parser::getSlot(const std::string &name) {
  std::vector<uint64_t> &registers = scope.kernel.initialRegisters;
  auto [entry, isNew] = slots.try_emplace(name, registers.size());
  if (!isNew)
    return entry->second;
  if (name.starts_with('%') && name.find('.') != SIZE_MAX)
    breach("the special register " + name + " is not simulated");
  if (scope.addresses.contains(name))
    registers.push_back(scope.addresses[name]);
  else if (name.find_first_of("-0123456789") == 0)
    registers.push_back(parseNumber(name));
  else
    registers.push_back(UINT64_MAX);
  return entry->second;
}

void Parser::parseOpcode(Instruction &instruction) {
  std::vector<Type> types;
  std::string rest = take() + ".";
  for (size_t dot = 0; (dot = rest.find('.')) != SIZE_MAX;
       rest.erase(0, dot + 1)) {
    std::string part = rest.substr(0, dot);
    if (part.ends_with("16x2")) {
      instruction.onPairs = true;
      part.resize(part.size() - 2);
    }
    if (instruction.name.empty())
      instruction.name = part;
    else if (std::optional<Type> type = parseType(part))
      types.push_back(*type);
    else
      instruction.modifiers.push_back(part);
  }
  if (!types.empty()) {
    instruction.type = types.front();
    instruction.sourceType = types.back();
  }
  instruction.saturates = instruction.has("sat");
  instruction.rectifies = instruction.has("relu");
  if (instruction.name == "setp")
    instruction.passing = parseComparison(instruction.modifiers.at(0));
  instruction.rounding = FE_TONEAREST;
  for (auto [name, mode] :
       {std::pair{"rz", FE_TOWARDZERO}, {"rm", FE_DOWNWARD}, {"rp", FE_UPWARD}})
    if (instruction.has(name) || instruction.has(name + std::string("i")))
      instruction.rounding = mode;
  static const std::map<std::string, Kind> kinds = {
      {"ld", Kind::Load},     {"st", Kind::Store},
      {"bra", Kind::Branch},  {"shfl", Kind::Shuffle},
      {"bar", Kind::Barrier}, {"barrier", Kind::Barrier},
      {"ret", Kind::Return},  {"exit", Kind::Return}};
  if (kinds.contains(instruction.name))
    instruction.kind = kinds.at(instruction.name);
}

Instruction Parser::parseInstruction() {
  Instruction instruction;
  size_t first = next;
  if (accept("@")) {
    instruction.guardNegated = accept("!");
    instruction.guard = getSlot(take());
  }
  parseOpcode(instruction);
  if (instruction.kind == Kind::Branch)
    branches[scope.kernel.instructions.size()] = take();
  for (std::string word; (word = take()) != ";";) {
    if (word == "{" && instruction.name == "mov")
      instruction.kind =
          instruction.operands.empty() ? Kind::Unpack : Kind::Pack;
    else if (word == "+")
      instruction.offset = static_cast<int64_t>(parseNumber(take()));
    else if (word == "|")
      instruction.secondResult = getSlot(take());
    else if (word == "!")
      breach("'!' in " + instruction.name + " is not simulated");
    else if (word.find_first_of("{}[],") != 0)
      instruction.operands.push_back(getSlot(word));
  }
  instruction.text = spell({&words[first], next - first - 1});
  if (instruction.kind == Kind::Compute)
    instruction.operation = findOperation(instruction);
  bool isPartialBarrier =
      instruction.kind == Kind::Barrier &&
      (!instruction.has("sync") || instruction.has("warp") ||
       instruction.operands.size() != 1);
  if (isPartialBarrier ||
      (instruction.kind == Kind::Compute && !instruction.operation))
    breach("in kernel " + scope.kernel.name + ", `" + instruction.text +
           "` is not simulated");
  return instruction;
}

void Parser::parseBody() {
  std::vector<Instruction> &instructions = scope.kernel.instructions;
  for (int depth = 1; depth > 0;) {
    if (accept("{")) {
      ++depth;
    } else if (accept("}")) {
      --depth;
    } else if (accept(".reg") || accept(".pragma")) {
      skipPast(";");
    } else if (words.at(next).starts_with('.')) {
      parseVariable(take());
    } else if (words.at(next + 1) == ":") {
      labels[take()] = std::ssize(instructions);
      take();
    } else {
      instructions.push_back(parseInstruction());
    }
  }
  for (const auto &[position, label] : branches)
    instructions[position].offset = labels.at(label);
  instructions.emplace_back().kind = Kind::Return;
  instructions.back().text = "}";
}

Kernel Parser::parseKernel() {
  Scope outer = scope;
  scope.kernel.name = take();
  slots = {{"%tid.x", kThreadSlot},
           {"%laneid", kLaneSlot},
           {"%ctaid.x", kBlockSlot},
           {"%ntid.x", kThreadCountSlot},
           {"%nctaid.x", kBlockCountSlot}};
  branches.clear();
  scope.kernel.initialRegisters.assign(kTrueSlot + 1, 1);
  scope.kernel.firstParameter = scope.kernel.variables.size();
  std::vector<size_t> &sizes = scope.kernel.parameterBytes;
  for (std::string word; (word = take()) != ")";) {
    if (word != ".param")
      continue;
    // A float of 16 bits is passed as an array of bytes.
    if (accept(".align"))
      take();
    size_t bytes = parseType(take().substr(1)).value().bits / 8;
    std::string name;
    while (words.at(next) != "," && words.at(next) != ")")
      if (accept("[")) {
        bytes *= parseNumber(take());
        take();
      } else {
        name = take();
      }
    declare(name, Variable::Fixed, bytes, 8);
    sizes.push_back(bytes);
  }
  skipPast("{");
  parseBody();
  Kernel kernel = std::move(scope.kernel);
  scope = std::move(outer);
  return kernel;
}

Module Parser::parseModule() {
  Module module;
  while (next < words.size()) {
    std::string word = take();
    if (word == ".target") {
      module.architecture = std::stoi(take().substr(3));
    } else if (word == ".global" || word == ".const" || word == ".shared") {
      parseVariable(word);
    } else if (word == ".entry") {
      Kernel kernel = parseKernel();
      module.kernels[kernel.name] = std::move(kernel);
    } else if (word == ".func") {
      breach("calls between functions are not simulated");
    }
  }
  return module;
}

Module ptx::parse(std::string_view text) { return Parser(text).parseModule(); }
