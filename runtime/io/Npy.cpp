// NumPy's .npy format.

#include "io/Npy.h"
#include "common/Error.h"
#include "common/MappedFile.h"

#include <algorithm>
#include <charconv>
#include <cstring>

using namespace baton;
using Kind = ElementType::Kind;

constexpr std::string_view kMagic = "\x93NUMPY";
/// NumPy's letters for the kinds that it has.
constexpr std::string_view kKindLetters = "biuf";

namespace {
struct Header {
  TensorType type;
  bool bigEndian = false;
  bool fortranOrder = false;
  bool isComplex = false;
};

/// Parses the Python dictionary literal at the start of the file.
class HeaderParser {
public:
  HeaderParser(std::string_view text, std::string path, bool takesComplex)
      : text(text), path(std::move(path)), takesComplex(takesComplex) {}

  Header parse() {
    Header header;
    unsigned seen = 0;
    expect("{");
    while (!consume("}")) {
      std::string_view key = parseString();
      expect(":");
      if (key == "descr") {
        parseElementType(header);
        seen |= 1;
      } else if (key == "fortran_order") {
        header.fortranOrder = consume("True");
        if (!header.fortranOrder)
          expect("False");
        seen |= 2;
      } else if (key == "shape") {
        header.type.shape = parseShape();
        seen |= 4;
      } else {
        throw malformed("an unknown key");
      }
      consume(",");
    }
    if (seen != 7)
      throw malformed("a key is missing");
    if (header.isComplex)
      header.type.shape.push_back(2);
    return header;
  }

private:
  Error malformed(std::string_view cause) const {
    return Error(Status::InvalidInput, path, ": the .npy header is damaged (",
                 cause, "); save the array again with numpy.save");
  }

  bool consume(std::string_view token) {
    text.remove_prefix(
        std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (!text.starts_with(token))
      return false;
    text.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!consume(token))
      throw malformed(concat("expected ", token));
  }

  std::string_view parseString() {
    std::string_view quote = consume("\"") ? "\"" : "'";
    if (quote == "'")
      expect(quote);
    std::string_view string = text.substr(0, text.find(quote));
    text.remove_prefix(string.size());
    expect(quote);
    return string;
  }

  void parseElementType(Header &header) {
    std::string_view name = consume("[") ? "structured" : parseString();
    std::string_view code = name;
    header.bigEndian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0)
      code.remove_prefix(1);
    header.isComplex = takesComplex && (code == "c8" || code == "c16");
    if (header.isComplex)
      code = code == "c8" ? "f4" : "f8";
    size_t kind = code.size() == 2 ? kKindLetters.find(code[0]) : code.npos;
    if (kind != code.npos)
      header.type.element = {static_cast<Kind>(kind),
                             static_cast<size_t>(code[1] - '0')};
    if (kind == code.npos ||
        ElementType::parse(header.type.element.getName()) !=
            header.type.element)
      throw Error(Status::InvalidInput, path, ": the array's type is '",
                  name.substr(0, 32),
                  "'; save it as floats, integers or booleans");
  }

  Shape parseShape() {
    Shape shape;
    expect("(");
    while (!consume(")")) {
      auto [end, error] = std::from_chars(
          text.data(), text.data() + text.size(), shape.emplace_back());
      if (error != std::errc() || shape.size() > kMaxRank)
        throw malformed("expected up to 64 sizes");
      text.remove_prefix(end - text.data());
      consume("L");
      consume(",");
    }
    return shape;
  }

  std::string_view text;
  std::string path;
  bool takesComplex;
};
} // namespace

static Tensor toNativeOrder(const Tensor &stored, const Header &header) {
  Tensor result = Tensor::allocate(stored.type);
  const Shape &shape = stored.type.shape;
  size_t bytes = stored.type.element.bytes;
  for (size_t i = 0, count = stored.type.getElements(); i < count; ++i) {
    size_t source = i;
    if (header.fortranOrder) {
      size_t parts = header.isComplex ? 2 : 1;
      source = 0;
      for (size_t dim = shape.size() - header.isComplex, rest = i / parts;
           dim-- > 0; rest /= shape[dim])
        source = source * shape[dim] + rest % shape[dim];
      source = source * parts + i % parts;
    }
    std::byte *element = result.data.get() + i * bytes;
    std::memcpy(element, stored.data.get() + source * bytes, bytes);
    if (header.bigEndian)
      std::reverse(element, element + bytes);
  }
  checkFileUnchanged(stored.data.get());
  return result;
}

Tensor baton::readNpy(const std::filesystem::path &path, bool takesComplex) {
  auto file = std::make_shared<MappedFile>(path, "the input");
  std::string_view bytes = file->getBytes();
  auto invalid = [&](const auto &...cause) {
    return Error(Status::InvalidInput, path.string(), ": ", cause...);
  };
  auto requireSize = [&](size_t size) {
    if (bytes.size() < size)
      throw invalid("the file is truncated: it has ", bytes.size(),
                    " bytes and needs ", size, "; save or copy it again");
  };
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size())))
    throw invalid(bytes.starts_with("PK") ? "this is a zip archive, like a .npz"
                                          : "this is not a .npy file",
                  "; save each input with numpy.save");
  requireSize(kMagic.size() + 2);
  int version = static_cast<unsigned char>(bytes[kMagic.size()]);
  if (version < 1 || version > 3)
    throw invalid("this is .npy version ", version, "; Baton reads 1 to 3");
  size_t lengthBytes = version == 1 ? 2 : 4;
  size_t headerStart = kMagic.size() + 2 + lengthBytes;
  requireSize(headerStart);
  uint32_t length = 0;
  std::memcpy(&length, &bytes[headerStart - lengthBytes], lengthBytes);
  requireSize(headerStart + length);

  Header header = HeaderParser(bytes.substr(headerStart, length), path.string(),
                               takesComplex)
                      .parse();
  if (!header.type.tryGetBytes())
    throw invalid("the header gives an impossible shape, ",
                  header.type.getName());
  requireSize(headerStart + length + header.type.getBytes());
  Tensor stored{header.type, file->share(headerStart + length)};
  return header.bigEndian || header.fortranOrder ? toNativeOrder(stored, header)
                                                 : stored;
}

std::string baton::makeNpyHeader(const TensorType &type, bool isComplex) {
  std::string text = concat(
      "{'descr': '", type.element.bytes == 1 ? '|' : '<',
      isComplex ? 'c' : kKindLetters.at(static_cast<size_t>(type.element.kind)),
      type.element.bytes << isComplex, "', 'fortran_order': False, 'shape': (");
  for (int64_t size :
       std::span(type.shape).first(type.shape.size() - isComplex))
    text += concat(size, ", ");
  text += "), }";
  size_t prefix = kMagic.size() + 4;
  text.resize((prefix + text.size()) / 64 * 64 + 63 - prefix, ' ');
  text += '\n';
  return concat(kMagic, '\1', '\0', static_cast<char>(text.size() & 0xff),
                static_cast<char>(text.size() >> 8), text);
}
