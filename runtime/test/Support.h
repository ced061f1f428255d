// What the runtime's tests share: tensors, scratch files, errors and mutation.

#ifndef BATON_RUNTIME_TEST_SUPPORT_H
#define BATON_RUNTIME_TEST_SUPPORT_H

#include "common/Error.h"
#include "common/Tensor.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <gtest/gtest.h>
#include <random>

namespace baton::test {

using Numbers = std::vector<double>;

inline TensorType makeType(std::string_view element, Shape shape) {
  return {ElementType::parse(element).value(), std::move(shape)};
}

inline Numbers getNumbers(const Tensor &tensor) {
  Numbers numbers(tensor.type.getElements());
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = tensor.getNumber(i);
  return numbers;
}

template <typename T>
std::string toBytes(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()),
          values.size() * sizeof(T)};
}

/// The message of the error that `action` throws, which must have `status`.
inline std::string getError(const std::function<void()> &action,
                            Status status = Status::InvalidInput) {
  try {
    action();
  } catch (const Error &error) {
    EXPECT_EQ(error.getStatus(), status) << error.what();
    return error.what();
  }
  return "no error";
}

/// A test with a directory of its own.
class FileTest : public testing::Test {
protected:
  void SetUp() override {
    std::string name = std::filesystem::temp_directory_path() / "baton-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    directory = name;
  }
  void TearDown() override { std::filesystem::remove_all(directory); }

  /// A new file, so that tensors mapped from an earlier one stay as they are.
  std::filesystem::path write(const std::string &name,
                              std::string_view bytes) const {
    std::filesystem::remove(directory / name);
    std::ofstream(directory / name, std::ios::binary) << bytes;
    return directory / name;
  }

  /// The message, which must start with a file in the directory, without it.
  std::string getFileError(const std::function<void()> &action) const {
    std::string message = getError(action);
    std::string prefix = directory.string() + '/';
    EXPECT_TRUE(message.starts_with(prefix)) << message;
    return message.starts_with(prefix) ? message.substr(prefix.size())
                                       : message;
  }

  /// Gives `read` damaged copies of `valid`, the same ones in every run. It may
  /// accept a copy or refuse it as invalid input, and must do some of each.
  void fuzz(const std::string &valid,
            const std::function<void(const std::string &)> &read) const {
    constexpr int kCopies = 1500;
    std::mt19937 random(1);
    int accepted = 0;
    for (int copy = 0; copy < kCopies && !HasFailure(); ++copy) {
      std::string bytes = valid;
      for (size_t edits = 1 + random() % 2; edits > 0; --edits)
        mutate(bytes, random);
      SCOPED_TRACE(testing::PrintToString(bytes));
      try {
        read(bytes);
        ++accepted;
      } catch (const Error &) {
        getFileError([] { throw; });
      }
    }
    EXPECT_GT(accepted, 0);
    EXPECT_LT(accepted, kCopies);
  }

  std::filesystem::path directory;

private:
  static void mutate(std::string &bytes, std::mt19937 &random) {
    static const std::vector<std::string> numbers = {
        "0", "1",    "2",     "7",          "-1",
        "",  "null", "[]",    "4294967296", "9223372036854775807",
        "3", "0.5",  "1e300", "\"\"",       "18446744073709551615"};
    if (bytes.empty())
      return;
    size_t at = random() % bytes.size();
    switch (random() % 8) {
    case 0:
      bytes[at] = static_cast<char>(random());
      break;
    case 1:
      bytes.resize(at);
      break;
    case 2:
      bytes.erase(at, 1 + random() % 16);
      break;
    case 3:
      bytes.insert(at, bytes.substr(random() % bytes.size(), 12));
      break;
    default:
      // Most other edits only break the syntax.
      at = bytes.find_first_of("0123456789", at);
      if (at != bytes.npos)
        bytes.replace(at, 1, numbers[random() % numbers.size()]);
    }
  }
};

} // namespace baton::test

#endif // BATON_RUNTIME_TEST_SUPPORT_H
