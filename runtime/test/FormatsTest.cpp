// Tests the readers of .npy and safetensors files, on good and damaged ones.

#include "io/Npy.h"
#include "io/Safetensors.h"
#include "test/Support.h"

#include <unistd.h>

using namespace baton;
using namespace baton::test;

using Npy = FileTest;
using Safetensors = FileTest;

static std::string makeNpy(const std::string &header, const std::string &data,
                           char version = 1) {
  return concat("\x93NUMPY", version, '\0',
                toBytes<size_t>({header.size()}).substr(0, version > 1 ? 4 : 2),
                header, data);
}

static std::string describe(std::string_view type, std::string_view shape,
                            std::string_view fortranOrder = "False") {
  return concat("{'descr': '", type, "', 'fortran_order': ", fortranOrder,
                ", 'shape': ", shape, ", }\n");
}

TEST_F(Npy, ReadsEachVersion) {
  for (char version : {1, 2, 3}) {
    Tensor tensor =
        readNpy(write("a.npy", makeNpy(describe("<f4", "(1, 3)"),
                                       toBytes<float>({1, -2, 0.5}), version)));
    EXPECT_EQ(tensor.type, makeType("f32", {1, 3}));
    EXPECT_EQ(getNumbers(tensor), (Numbers{1, -2, 0.5}));
  }
}

TEST_F(Npy, ReadsEachElementType) {
  for (auto [code, name] :
       std::vector<std::pair<const char *, const char *>>{{"|b1", "i1"},
                                                          {"|i1", "i8"},
                                                          {"|u1", "ui8"},
                                                          {"<i2", "i16"},
                                                          {"=u4", "ui32"},
                                                          {"i8", "i64"},
                                                          {"<f2", "f16"},
                                                          {"<f8", "f64"}})
    EXPECT_EQ(
        readNpy(write("a.npy", makeNpy(describe(code, "()"), "12345678"))).type,
        makeType(name, {}));
}

TEST_F(Npy, ReadsHeadersFromOtherWriters) {
  Tensor tensor = readNpy(
      write("a.npy",
            makeNpy(R"({"shape":(2L,1L),"fortran_order":False,"descr":"|u1"})",
                    "\1\2")));
  EXPECT_EQ(tensor.type, makeType("ui8", {2, 1}));
  EXPECT_EQ(getNumbers(tensor), (Numbers{1, 2}));
}

TEST_F(Npy, ReadsBigEndianData) {
  EXPECT_EQ(getNumbers(readNpy(write(
                "a.npy", makeNpy(describe(">i2", "(2,)"), "\1\2\xff\xfe")))),
            (Numbers{258, -2}));
}

TEST_F(Npy, ReadsFortranOrder) {
  // The digits of each element are its indices.
  std::string data = toBytes<int16_t>(
      {111, 211, 121, 221, 131, 231, 112, 212, 122, 222, 132, 232});
  EXPECT_EQ(
      getNumbers(readNpy(
          write("a.npy", makeNpy(describe("<i2", "(2, 3, 2)", "True"), data)))),
      (Numbers{111, 112, 121, 122, 131, 132, 211, 212, 221, 222, 231, 232}));
}

TEST_F(Npy, ReadsAPipe) {
  std::string bytes = makeNpy(describe("|u1", "(2,)"), "\7\11");
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  ASSERT_EQ(::write(ends[1], bytes.data(), bytes.size()), std::ssize(bytes));
  close(ends[1]);
  EXPECT_EQ(getNumbers(readNpy(concat("/dev/fd/", ends[0]))), (Numbers{7, 9}));
  close(ends[0]);
}

TEST_F(Npy, ReadsWhatItWrites) {
  for (const TensorType &type :
       {makeType("f32", {}), makeType("i1", {5}), makeType("ui16", {2, 0, 3}),
        makeType("f64", Shape(kMaxRank, 1))}) {
    std::string header = makeNpyHeader(type);
    EXPECT_EQ(header.size() % 64, 0U);
    EXPECT_EQ(header.back(), '\n');
    EXPECT_EQ(
        readNpy(write("a.npy", header + std::string(type.getBytes(), 0))).type,
        type);
  }
}

TEST_F(Npy, RefusesEveryTruncation) {
  std::string whole = makeNpy(describe("<f4", "(2,)"), toBytes<float>({1, 2}));
  for (size_t size = 0; size < whole.size(); ++size) {
    size_t data = whole.size() - 8;
    size_t needs = size < 8      ? 8
                   : size < 10   ? 10
                   : size < data ? data
                                 : data + 8;
    EXPECT_EQ(
        getFileError([&] { readNpy(write("a.npy", whole.substr(0, size))); }),
        concat("a.npy: the file is truncated: it has ", size,
               " bytes and needs ", needs, "; save or copy it again"));
  }
}

TEST_F(Npy, SaysWhatIsWrongWithAFile) {
  auto refuse = [&](const std::string &bytes) {
    return getFileError([&] { readNpy(write("a.npy", bytes)); });
  };
  EXPECT_EQ(getFileError([&] { readNpy(directory / "a.npy"); }),
            "a.npy: cannot read the input: No such file or directory");
  EXPECT_EQ(getFileError([&] { readNpy(directory / "."); }),
            ".: cannot read the input: Is a directory");
  EXPECT_EQ(refuse("1.0, 2.0\n"),
            "a.npy: this is not a .npy file; save each input with numpy.save");
  EXPECT_EQ(refuse("PK\3\4"), "a.npy: this is a zip archive, like a .npz; save "
                              "each input with numpy.save");
  EXPECT_EQ(refuse(makeNpy("", "", 4)),
            "a.npy: this is .npy version 4; Baton reads 1 to 3");
  EXPECT_EQ(refuse(makeNpy(describe("<f4", "(4294967296, 4294967296)"), "")),
            "a.npy: the header gives an impossible shape, "
            "4294967296x4294967296xf32");
  for (const char *type : {"<c8", "|O", "<U3", "<f16", "<f1", "|b2", "|V2"})
    EXPECT_EQ(refuse(makeNpy(describe(type, "()"), "")),
              concat("a.npy: the array's type is '", type,
                     "'; save it as floats, integers or booleans"));
  EXPECT_EQ(refuse(makeNpy("{'descr': [('x', '<f4')]}", "")),
            "a.npy: the array's type is 'structured'; save it as floats, "
            "integers or booleans");
  for (const auto &[header, cause] :
       std::vector<std::pair<std::string, const char *>>{
           {"", "expected {"},
           {"{'descr", "expected '"},
           {"{'descr': '<f4'}", "a key is missing"},
           {"{'strides': ()}", "an unknown key"},
           {describe("<f4", "()", "0"), "expected False"},
           {describe("<f4", "(n,)"), "expected up to 64 sizes"},
           {describe("<f4", "(99999999999999999999,)"),
            "expected up to 64 sizes"}})
    EXPECT_EQ(refuse(makeNpy(header, "")),
              concat("a.npy: the .npy header is damaged (", cause,
                     "); save the array again with numpy.save"));
}

TEST_F(Npy, SurvivesMutation) {
  std::string data(48, 1);
  auto read = [&](const std::string &bytes) {
    Tensor tensor = readNpy(write("a.npy", bytes));
    EXPECT_LT(getNumbers(tensor).size() * tensor.type.element.bytes,
              bytes.size());
  };
  fuzz(makeNpy(describe("<f4", "(3, 4)"), data), read);
  // With its length kept right, the header's parser sees every edit.
  fuzz(describe(">i2", "(2, 3, 4)", "True"),
       [&](const std::string &header) { read(makeNpy(header, data, 2)); });
}

static std::string makeSafetensors(const std::string &header,
                                   const std::string &data) {
  return toBytes<uint64_t>({header.size()}) + header + data;
}

static std::string describeWeight(std::string_view dtype,
                                  std::string_view shape,
                                  std::string_view offsets) {
  return concat(R"({"w":{"dtype":")", dtype, R"(","shape":)", shape,
                R"(,"data_offsets":)", offsets, "}}");
}

constexpr const char *kTwoWeights =
    R"({"__metadata__":{"format":"pt"},)"
    R"("w":{"dtype":"F32","shape":[2,2],"data_offsets":[2,18]},)"
    R"("b":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]}})";

static std::string getTwoWeightsData() {
  return toBytes<uint16_t>({0xbfc0}) + toBytes<float>({1, 2, 3, 4});
}

TEST_F(Safetensors, ReadsWeightsByNameAndConvertsThem) {
  Checkpoint checkpoint(
      write("w.st", makeSafetensors(kTwoWeights, getTwoWeightsData())));
  Tensor weight = checkpoint.get("w", makeType("f32", {2, kDynamic}));
  EXPECT_EQ(weight.type, makeType("f32", {2, 2}));
  EXPECT_EQ(getNumbers(weight), (Numbers{1, 2, 3, 4}));
  Tensor bias = checkpoint.get("b", makeType("f32", {1}));
  EXPECT_EQ(bias.type, makeType("f32", {1}));
  EXPECT_EQ(getNumbers(bias), Numbers{-1.5});
}

TEST_F(Safetensors, ReadsEachKindOfInteger) {
  for (auto [dtype, value] : {std::pair("BOOL", 1.0), std::pair("I8", -1.0),
                              std::pair("U8", 255.0)}) {
    Checkpoint checkpoint(write(
        "w.st", makeSafetensors(describeWeight(dtype, "[]", "[0,1]"), "\xff")));
    EXPECT_EQ(checkpoint.get("w", makeType("i32", {})).getNumber(0), value);
  }
}

TEST_F(Safetensors, MappedWeightsOutliveTheirPagesAndTheCheckpoint) {
  Tensor weight;
  {
    Checkpoint checkpoint(write(
        "w.st", makeSafetensors(describeWeight("U8", "[2]", "[0,2]"), "\5\6")));
    weight = checkpoint.get("w", makeType("ui8", {2}));
    EXPECT_EQ(checkpoint.get("w", weight.type).data, weight.data);
    checkpoint.releasePages();
  }
  EXPECT_EQ(getNumbers(weight), (Numbers{5, 6}));
}

TEST_F(Safetensors, RefusesEveryTruncation) {
  std::string whole = makeSafetensors(kTwoWeights, getTwoWeightsData());
  for (size_t size = 0; size < whole.size(); ++size) {
    size_t data = whole.size() - getTwoWeightsData().size();
    size_t needs = size < 8 ? 8 : size < data ? data : whole.size();
    EXPECT_EQ(getFileError([&] {
                Checkpoint opened(write("w.st", whole.substr(0, size)));
              }),
              concat("w.st: the file is truncated: it has ", size,
                     " bytes and needs ", needs,
                     "; download or save it again"));
  }
}

TEST_F(Safetensors, SaysWhatIsWrongWithAFile) {
  auto refuse = [&](const std::string &header) {
    return getFileError([&] {
      Checkpoint(write("w.st", makeSafetensors(header, std::string(16, 0))))
          .get("w", makeType("f32", {2}));
    });
  };
  EXPECT_EQ(
      getFileError([&] { Checkpoint opened(write("w.st", "some text")); }),
      "w.st: this is not a safetensors file; save the weights with the "
      "safetensors library");
  EXPECT_EQ(refuse("{}"), "w.st: the weight 'w' (2xf32) is missing; pass the "
                          "checkpoint that the model was exported with");
  EXPECT_EQ(refuse(describeWeight("F32", "[4]", "[0,16]")),
            "w.st: the weight 'w' is 4xf32, but the program takes 2xf32; "
            "supply that, or export the model for this");
  EXPECT_EQ(refuse(describeWeight("F6_E2M3", "[2]", "[0,2]")),
            "w.st: the weight 'w' has type F6_E2M3, which Baton does not read; "
            "convert it to f32");
  EXPECT_EQ(refuse(describeWeight("F32", "[2]", "[0,12]")),
            "w.st: the weight 'w' is 2xf32, but its data is bytes 0 to 12; the "
            "file is damaged");
  EXPECT_EQ(refuse(describeWeight("F32", "[2]", "[8,0]")),
            "w.st: the weight 'w' is 2xf32, but its data is bytes 8 to 0; the "
            "file is damaged");

  std::string complaint = "w.st: this is not a safetensors file: ";
  EXPECT_EQ(refuse(R"({"w":{}})"), complaint + "key 'data_offsets' not found");
  EXPECT_EQ(refuse(std::string(100000, '[')),
            complaint + "it nests more than 64 deep");
  EXPECT_EQ(refuse(describeWeight("F32", "[2.5]", "[0,8]")),
            complaint + "2.5 is not a valid size or index");
  EXPECT_EQ(refuse(describeWeight("F32", "[2]", "[0,1e300]")),
            complaint + "1e+300 is not a valid size or index");
  EXPECT_EQ(refuse(describeWeight("F32", "[2]", "[-8,0]")),
            complaint + "-8 is not a valid size or index");
  for (const char *header : {"", "[]", "{", R"({"w":7})"})
    EXPECT_TRUE(refuse(header).starts_with(complaint)) << header;
}

TEST_F(Safetensors, OpensOnlyTheShardsThatItNeeds) {
  write("1.st", makeSafetensors(kTwoWeights, getTwoWeightsData()));
  write("2.st", makeSafetensors(describeWeight("I8", "[]", "[0,1]"), "\11"));
  Checkpoint checkpoint(write("index.json", R"({
      "metadata": {"total_size": 19.0},
      "weight_map": {"b": "1.st", "w": "2.st", "x": "2.st", "y": "3.st"}})"));
  EXPECT_EQ(checkpoint.get("b", makeType("f32", {1})).getNumber(0), -1.5);
  EXPECT_EQ(checkpoint.get("w", makeType("i8", {})).getNumber(0), 9);

  auto refuse = [&](const std::string &name) {
    return getFileError([&] { checkpoint.get(name, makeType("i8", {})); });
  };
  std::string missing = "' (i8) is missing; pass the checkpoint that the model "
                        "was exported with. The nearest names in this one are ";
  EXPECT_EQ(refuse("x"), "2.st: the weight 'x" + missing + "'w', 'y', 'b'");
  EXPECT_EQ(refuse("y"),
            "3.st: cannot read the weights: No such file or directory");
  EXPECT_EQ(refuse("z"),
            "index.json: the weight 'z" + missing + "'w', 'x', 'y'");
}

TEST_F(Safetensors, RefusesADamagedIndex) {
  auto refuse = [&](const std::string &text) {
    return getFileError([&] { Checkpoint opened(write("index.json", text)); });
  };
  EXPECT_EQ(refuse(R"({"model_type": "gpt2"})"),
            "index.json: this is not the index of a checkpoint: key "
            "'weight_map' not found");
  for (const std::string &shard :
       {std::string("a/../../1.st"), (directory / "1.st").string()})
    EXPECT_EQ(refuse(R"({"weight_map": {"w": ")" + shard + "\"}}"),
              "index.json: the shard of 'w' is " + shard +
                  ", but shards must lie beside the index");
}

TEST_F(Safetensors, SurvivesMutation) {
  auto read = [&](const std::filesystem::path &path) {
    Tensor weight =
        Checkpoint(path).get("w", makeType("f64", {kDynamic, kDynamic}));
    EXPECT_LE(getNumbers(weight).size(), 16U);
  };
  std::string whole = makeSafetensors(kTwoWeights, getTwoWeightsData());
  fuzz(whole, [&](const std::string &bytes) { read(write("w.st", bytes)); });
  fuzz(kTwoWeights, [&](const std::string &header) {
    read(write("w.st", makeSafetensors(header, getTwoWeightsData())));
  });
  write("1.st", whole);
  fuzz(R"({"metadata":{"total_size":18},"weight_map":{"w":"1.st"}})",
       [&](const std::string &text) { read(write("index.json", text)); });
}
