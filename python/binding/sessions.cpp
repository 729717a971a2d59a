#include <nanobind/stl/function.h>
#include <nanobind/stl/string_view.h>

#include <atomic>

#include "arrays.hpp"
#include "clarinet/error.hpp"

namespace clarinet::python {
namespace {

using namespace nb::literals;

/// A session that refuses a second thread, since the GIL does not keep one out while it runs.
class GuardedSession {
 public:
  GuardedSession(const CompiledModel& compiled, const SessionOptions& options)
      : model{compiled}, session_{without_gil([&] { return Session{compiled, options}; })} {}

  template <class Method, class... Arguments>
  auto call(Method method, const Arguments&... arguments) {
    if (is_busy_.test_and_set())
      throw Error{ErrorKind::Input,
                  "found a second thread in this session, expected a session for each thread"};
    const std::unique_ptr<std::atomic_flag, void (*)(std::atomic_flag*)> in_use{
        &is_busy_, [](std::atomic_flag* flag) { flag->clear(); }};
    return without_gil([&] { return (session_.*method)(arguments...); });
  }

  /// In the model's order.
  Arrays to_arrays(const TensorMap& outputs) const {
    Arrays arrays;
    for (const TensorInfo& info : model.outputs())
      arrays[nb::cast(info.name)] = to_array(outputs.at(info.name));
    return arrays;
  }

  CompiledModel model;

 private:
  Session session_;
  std::atomic_flag is_busy_;
};

void bind_options(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision")
      .value("model", Precision::Model)
      .value("f32", Precision::F32)
      .value("f16", Precision::F16);
  nb::class_<DetectionOptions>(module, "DetectionSettings")
      .def_rw("score_threshold", &DetectionOptions::score_threshold)
      .def_rw("iou_threshold", &DetectionOptions::iou_threshold)
      .def_rw("max_detections", &DetectionOptions::max_detections);
  nb::class_<CompileOptions>(module, "CompileSettings")
      .def(nb::init<>())
      .def_rw("precision", &CompileOptions::precision)
      .def_rw("portable", &CompileOptions::portable)
      .def_rw("detection", &CompileOptions::detection)
      .def_rw("cache_dir", &CompileOptions::cache_dir)
      .def_rw("progress", &CompileOptions::progress)
      .def_rw("hopper", &CompileOptions::hopper)
      .def_rw("defer_builds", &CompileOptions::defer_builds)
      .def_rw("chains", &CompileOptions::chains)
      .def_rw("f32_nodes", &CompileOptions::f32_nodes)
      .def_rw("cache_bytes", &CompileOptions::cache_bytes)
      .def_rw("formats", &CompileOptions::formats)
      .def_rw("tuning_seconds", &CompileOptions::tuning_seconds)
      .def_rw("tuning_progress", &CompileOptions::tuning_progress);
  nb::class_<SessionOptions>(module, "SessionSettings")
      .def(nb::init<>())
      .def_rw("queues", &SessionOptions::queues)
      .def_rw("most_plans", &SessionOptions::most_plans)
      .def_rw("most_turns", &SessionOptions::most_turns)
      .def_rw("profile", &SessionOptions::profile)
      .def_rw("sleeps", &SessionOptions::sleeps);
}

void bind_figures(nb::module_& module) {
  nb::class_<RunStatistics>(module, "RunStatistics", "About the latest run.")
      .def_ro("launches", &RunStatistics::launches)
      .def_ro("host_waits", &RunStatistics::host_waits)
      .def_ro("activation_bytes", &RunStatistics::activation_bytes)
      .def_ro("device_bytes", &RunStatistics::device_bytes);
  nb::class_<LaunchTime>(module, "LaunchTime")
      .def_ro("node", &LaunchTime::node)
      .def_ro("kernel", &LaunchTime::kernel)
      .def_ro("queue", &LaunchTime::queue)
      .def_ro("start", &LaunchTime::start)
      .def_ro("microseconds", &LaunchTime::microseconds)
      .def_ro("operations", &LaunchTime::operations)
      .def_ro("bytes", &LaunchTime::bytes);
}

}  // namespace

void bind_sessions(nb::module_& module) {
  bind_options(module);
  bind_figures(module);
  nb::class_<Device>(module, "Device", "An OpenCL device with its context and the programs built for it.")
      .def_static("all", Device::all, WithoutGil{})
      .def_static("best", Device::best, WithoutGil{}, "A discrete GPU, another GPU, or a CPU.")
      .def_static("find", Device::find, "text"_a, WithoutGil{},
                  "By index, UUID, PCI address or part of its name.")
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("platform", &Device::platform)
      .def_prop_ro("is_gpu", &Device::is_gpu)
      .def_prop_ro("is_discrete", &Device::is_discrete)
      .def_prop_ro("pci_address", &Device::pci_address)
      .def_prop_ro("uuid", &Device::uuid)
      .def_prop_ro("memory_bytes", &Device::memory_bytes)
      .def("__repr__", &Device::name);

  nb::class_<CompiledModel>(module, "CompiledModel",
                            "A model's kernels and weights on a device. Threads may share it.")
      .def_prop_ro("inputs", &CompiledModel::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &CompiledModel::outputs, nb::rv_policy::copy)
      .def_prop_ro("programs_built", &CompiledModel::programs_built);
  module.def("compile", compile, "model"_a, "device"_a, "settings"_a, WithoutGil{});

  nb::class_<GuardedSession>(module, "Session")
      .def(nb::init<const CompiledModel&, const SessionOptions&>())
      .def_prop_ro("model", [](const GuardedSession& self) { return self.model; })
      .def(
          "run",
          [](GuardedSession& self, const AnyArrays& inputs) {
            return self.to_arrays(self.call(&Session::run, to_tensors(inputs)));
          },
          "inputs"_a, "Takes and returns arrays by name. The outputs own their memory.")
      .def(
          "start",
          [](GuardedSession& self, const AnyArrays& inputs) {
            self.call(&Session::start, to_tensors(inputs));
          },
          "inputs"_a, "Starts a run, for download() to finish.")
      .def("is_ready", [](GuardedSession& self) { return self.call(&Session::is_ready); })
      .def("download", [](GuardedSession& self) { return self.to_arrays(self.call(&Session::download)); })
      .def("statistics", [](GuardedSession& self) { return self.call(&Session::statistics); })
      .def("launch_times", [](GuardedSession& self) { return self.call(&Session::launch_times); });
}

}  // namespace clarinet::python
