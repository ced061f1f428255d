// baton._native: a thin skin over the session. _native.pyi describes it.

#include "Arrays.h"
#include "Generation.h"
#include "LinkTransport.h"
#include "Program.h"
#include "common/Error.h"

#include <bit>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

using namespace baton;
using namespace baton::python;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Source = Manifest::Port::Source;

static Clock::duration toDuration(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(seconds));
}

/// Paths pass as bytes, since they need not be UTF-8.
static std::string toString(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

static void translate(const std::exception_ptr &thrown, void *) {
  auto raise = [](const char *kind, std::string_view message) {
    PyErr_SetObject(
        nb::module_::import_("baton._errors").attr(kind).ptr(),
        nb::steal(PyUnicode_DecodeFSDefault(std::string(message).c_str()))
            .ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const PeerFailed &error) {
    raise("PeerFailed", error.what());
  } catch (const Error &error) {
    raise("Error", error.what());
  } catch (const std::bad_alloc &) {
    raise("Error", "out of memory; use more stages or a smaller batch");
  }
}

static void defineJob(nb::module_ &module) {
  nb::class_<Job>(module, "Job")
      .def_static("over_links",
                  [](const nb::object &makeLink) {
                    // A job lasts as long as its process.
                    nb::handle factory = makeLink.inc_ref();
                    return new Job([factory] {
                      nb::gil_scoped_acquire held;
                      return makeLinkTransport(factory());
                    });
                  })
      .def_static(
          "over_mpi",
          [](const nb::bytes &plugin) {
            auto join =
                reinterpret_cast<decltype(&batonJoinMpiWorld)>(loadPlugin(
                    toString(plugin), "batonJoinMpiWorld", "the MPI transport",
                    "install Open MPI, or start the job with torchrun"));
            nb::gil_scoped_release released;
            return new Job(
                [join] { return std::unique_ptr<Transport>(join()); });
          })
      .def_ro("rank", &Job::rank)
      .def_ro("size", &Job::size)
      .def("close", &Job::close, WithoutGil())
      .def("gather", [](Job &job, const nb::bytes &own, double timeout) {
        job.timeout = toDuration(timeout);
        std::vector<std::string> texts = {toString(own)};
        {
          nb::gil_scoped_release released;
          texts = job.gather(texts[0]);
        }
        nb::list all;
        for (const std::string &text : texts)
          all.append(nb::bytes(text.data(), text.size()));
        return all;
      });
}

static std::shared_ptr<Ranks>
makeRanks(const nb::bytes &plugins, const nb::bytes &checkpoint,
          const std::map<std::string, Array> &weights, double timeout,
          unsigned threads, std::optional<int> firstGpu,
          std::optional<size_t> poolBytes, const nb::bytes &captures,
          Job *job) {
  SessionSettings settings{.pluginDirectory = toString(plugins),
                           .weights = toString(checkpoint),
                           .timeout = toDuration(timeout),
                           .threads = threads,
                           .firstGpu = firstGpu,
                           .offloads = {poolBytes, {}},
                           .connect = job ? job->connect : nullptr};
  if (captures.size() > 0)
    settings.offloads.captureDirectory = toString(captures);
  for (const auto &[name, array] : weights)
    settings.tensors[name] = borrowWeight(array, name);
  auto ranks = std::make_shared<Ranks>();
  ranks->session = std::make_unique<Session>(std::move(settings));
  ranks->job = job;
  return ranks;
}

static void bind(Program &program, const std::vector<Array> &inputs,
                 const std::vector<std::optional<Array>> &targets) {
  const Manifest &manifest = program.getManifest();
  if (inputs.size() != manifest.inputs.size())
    throw Error(Status::InvalidInput, "the program takes ",
                manifest.inputs.size(), " inputs, but was given ",
                inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor &input = program.inputs[i];
    borrow(inputs[i], manifest.inputs[i].element, "input", i, input);
    if (manifest.inputShards[i] || !manifest.inputs[i].admits(input.type.shape))
      requireConformable(input.type, program.getInputType(i),
                         concat("input ", i));
    if (inputs[i].dtype().code == kDLUInt && !input.gpu &&
        manifest.signedInputs.contains(i))
      requireSameAsSigned(input, concat("input ", i));
  }
  for (size_t i = 0; i < program.targets.size(); ++i) {
    std::optional<Tensor> &target = program.targets[i];
    if (i < targets.size() && targets[i])
      borrow(*targets[i], manifest.outputs[i].element, "output", i,
             target ? *target : target.emplace());
    else
      target.reset();
  }
}

static void run(Program &program, std::optional<uintptr_t> stream,
                bool isTraced, nb::handle meanwhile) {
  std::optional<void *> address;
  if (stream)
    address = std::bit_cast<void *>(*stream);
  program.run(address, isTraced, [&] {
    if (meanwhile.is_none())
      return;
    nb::gil_scoped_acquire held;
    meanwhile();
  });
}

/// NumPy has no bf16, and no 8-bit floats.
static nb::object lendAs(const Tensor &tensor, bool widens) {
  return lend(widens && !tensor.gpu &&
                      tensor.type.element.kind > ElementType::Kind::Float
                  ? conform(tensor, {ElementType(), tensor.type.shape}, "")
                  : tensor);
}

static nb::list takeOutputs(Program &program, bool widens) {
  std::vector<std::optional<Tensor>> outputs;
  {
    nb::gil_scoped_release released;
    outputs = program.takeOutputs();
  }
  nb::list arrays;
  for (const std::optional<Tensor> &output : outputs)
    arrays.append(output ? lendAs(*output, widens) : nb::none());
  return arrays;
}

static nb::list listCaptures(Program &program, bool widens) {
  std::vector<Program::Capture> captures;
  {
    nb::gil_scoped_release released;
    captures = program.gatherCaptures();
  }
  nb::list all;
  for (const auto &[rank, key, tensor] : captures)
    all.append(nb::make_tuple(rank, key, lendAs(tensor, widens)));
  return all;
}

static std::optional<double>
predict(const Program &program, const nb::bytes &file, const nb::bytes &cache) {
  std::string error;
  std::optional<Profile> profile =
      file.size() > 0 ? readProfile(toString(file), error)
                      : getLocalProfile(program.getManifest().device == "cuda",
                                        toString(cache), cache.size() > 0);
  if (!profile)
    throw Error(Status::InvalidInput, error);
  return program.predict(*profile);
}

static void defineProgram(nb::module_ &module) {
  nb::class_<Program>(module, "Program")
      .def("__init__",
           [](Program *self, std::shared_ptr<Ranks> ranks,
              const nb::bytes &artefact, const std::string &name,
              int64_t batch) {
             std::string path = toString(artefact);
             nb::gil_scoped_release released;
             new (self) Program(std::move(ranks), path, name, batch);
           })
      .def_ro("variant", &Program::variant)
      .def_ro("seconds", &Program::seconds)
      .def_rw("leaves_outputs_on_gpus", &Program::leavesOutputsOnGpus)
      .def_prop_ro("first_gpu", &Program::getFirstGpu)
      .def_prop_ro("threads", &Program::getThreads)
      .def_prop_ro("transport", &Program::getTransportName)
      .def_prop_ro("microbatches", &Program::countMicrobatches)
      .def_prop_ro("peak_bytes", &Program::getPeakBytes)
      .def("input_gpu",
           [](const Program &program, size_t index) {
             return program.findGpu(Source::Input, index);
           })
      .def("output_gpu",
           [](const Program &program, size_t index) {
             return program.findGpu(Source::Output, index);
           })
      .def("bind", &bind)
      .def("run", &run, nb::arg().none(), nb::arg(), nb::arg().none(),
           WithoutGil())
      .def("take_outputs", &takeOutputs)
      .def("drop_outputs", &Program::dropOutputs, WithoutGil())
      .def("captures", &listCaptures)
      .def("predict", &predict)
      .def("spans", [](const Program &program) {
        std::vector<TimelineSpan> spans = program.getSpans();
        return nb::bytes(spans.data(), spans.size() * sizeof(TimelineSpan));
      });
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it is the macro's.
NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = BATON_VERSION;
  defineJob(module);
  nb::class_<Ranks>(module, "Ranks")
      .def_static("make", &makeRanks, nb::arg("plugins"), nb::arg("checkpoint"),
                  nb::arg("weights"), nb::arg("timeout"), nb::arg("threads"),
                  nb::arg("first_gpu").none(), nb::arg("pool_bytes").none(),
                  nb::arg("captures"), nb::arg("job").none())
      .def(
          "reset_state", [](Ranks &ranks) { ranks.get().resetState(); },
          WithoutGil())
      .def("close", &Ranks::close);
  defineProgram(module);
  defineGenerator(module);
  module.def("draw", [](const nb::bytes &packed, const std::string &title) {
    std::vector<TimelineSpan> spans(packed.size() / sizeof(TimelineSpan));
    std::copy_n(packed.c_str(), spans.size() * sizeof(TimelineSpan),
                reinterpret_cast<char *>(spans.data()));
    return drawTimeline(std::move(spans), title);
  });
}
