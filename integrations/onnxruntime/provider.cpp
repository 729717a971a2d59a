// A plugin execution provider for ONNX Runtime. Its tensors stay in host memory, and each partition is one
// model.
#include "integrations/onnxruntime/provider.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "integrations/options.hpp"

namespace clarinet::integrations {
namespace {

constexpr const char* provider_name = "ClarinetExecutionProvider";
constexpr std::string_view option_prefix = "ep.clarinetexecutionprovider.";

template <class Work>
OrtStatus* guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    return Ort::GetApi().CreateStatus(error.kind() == ErrorKind::Input ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL,
                                      error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  } catch (...) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, "an unknown failure");
  }
}

/// One partition. Each run that is under way has a session of its own.
class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(CompiledModel model, const SessionOptions& options, const Ort::ConstNode& node)
      : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
        model_{std::move(model)},
        options_{options} {
    for (const Ort::ConstValueInfo& input : node.GetInputs())
      inputs_.try_emplace(input.GetName(), input_count_++);
    for (const Ort::ConstValueInfo& output : node.GetOutputs())
      outputs_.try_emplace(output.GetName(), outputs_.size());
    for (const auto& [name, index] : outputs_) {
      const auto own = std::ranges::find(model_.outputs(), name, &TensorInfo::name);
      if (own == model_.outputs().end() ||
          own->dtype !=
              dtype_of(node.GetOutputs()[index].TypeInfo().GetTensorTypeAndShapeInfo().GetElementType()))
        throw Error{
            ErrorKind::Model,
            fmt::format("found no output '{}' of the type that ONNX Runtime infers, expected one", name)};
    }
    idle_.emplace_back(model_, options_);
    CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext* /*context*/,
                     void** state) -> OrtStatus* {
      *state = self;
      return nullptr;
    };
    Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) {
      return guarded([&] { static_cast<Kernel*>(self)->run(Ort::KernelContext{context}); });
    };
    ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) {};
  }

 private:
  Session take_session() {
    const std::scoped_lock lock{mutex_};
    if (idle_.empty()) return Session{model_, options_};
    Session session = std::move(idle_.back());
    idle_.pop_back();
    return session;
  }

  void run(const Ort::KernelContext& context) {
    TensorMap inputs;
    for (const TensorInfo& info : model_.inputs()) {
      const Ort::ConstValue value = context.GetInput(inputs_.at(info.name));
      auto* data = static_cast<std::byte*>(const_cast<void*>(value.GetTensorRawData()));
      const auto type = value.GetTensorTypeAndShapeInfo();
      inputs[info.name] = {dtype_of(type.GetElementType()).value(),
                           type.GetShape(),
                           Format::Bfyx,
                           {std::shared_ptr<void>{}, data}};
    }
    Session session = take_session();
    session.run_into(inputs, [&](const std::string& name, DType /*dtype*/, const Shape& shape) -> void* {
      const auto wanted = outputs_.find(name);
      return wanted != outputs_.end() ? context.GetOutput(wanted->second, shape).GetTensorMutableRawData()
                                      : nullptr;
    });
    const std::scoped_lock lock{mutex_};
    idle_.push_back(std::move(session));
  }

  CompiledModel model_;
  SessionOptions options_;
  /// Their places among the node's.
  std::map<std::string, std::size_t> inputs_;
  std::map<std::string, std::size_t> outputs_;
  std::size_t input_count_ = 0;
  std::mutex mutex_;
  std::vector<Session> idle_;
};

class Provider : public OrtEp {
 public:
  Provider(TextOptions options, const OrtLogger* logger)
      : OrtEp{.ort_version_supported = ORT_API_VERSION},
        device_{options.device()},
        compile_options_{options.compile_options()},
        session_options_{options.session_options()},
        logger_{logger} {
    options.finish();
    GetName = [](const OrtEp* /*self*/) noexcept { return provider_name; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
      return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph{graph}, support); });
    };
    Compile = [](OrtEp* self, const OrtGraph** /*graphs*/, const OrtNode** nodes, size_t count,
                 OrtNodeComputeInfo** kernels, OrtNode** /*contexts*/) noexcept {
      return guarded([&] { static_cast<Provider*>(self)->compile_all({nodes, count}, kernels); });
    };
    ReleaseNodeComputeInfos = [](OrtEp* /*self*/, OrtNodeComputeInfo** kernels, size_t count) noexcept {
      for (OrtNodeComputeInfo* kernel : std::span{kernels, count}) delete static_cast<Kernel*>(kernel);
    };
  }

 private:
  void log(const std::string& message) const {
    ORT_CXX_LOG_NOEXCEPT(logger_, ORT_LOGGING_LEVEL_INFO, message.c_str());
  }

  void claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support) {
    // A subgraph is asked about before its node, which takes it whole or not at all.
    if (graph.GetParentNode() != nullptr) return;
    models_.clear();
    for (const Partition& partition : partitions_of(graph, [&](const std::string& reason) { log(reason); })) {
      const std::vector<const OrtNode*> nodes{partition.nodes.begin(), partition.nodes.end()};
      const OrtNodeFusionOptions options{.ort_version_supported = ORT_API_VERSION,
                                         .drop_constant_initializers = true};
      Ort::ThrowOnError(
          Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &options));
      for (const Ort::ConstValueInfo& output : partition.outputs)
        models_.emplace(output.GetName(), *partition.model);
    }
  }

  void compile_all(std::span<const OrtNode*> nodes, OrtNodeComputeInfo** results) {
    const std::map<std::string, Model> models = std::exchange(models_, {});
    std::vector<std::unique_ptr<Kernel>> kernels;
    for (const OrtNode* each : nodes) {
      const Ort::ConstNode node{each};
      const CompiledModel compiled =
          compile(models.at(node.GetOutputs().at(0).GetName()), device_, compile_options_);
      const std::vector<NodeDescription> described = compiled.describe();
      log(fmt::format("{} runs on {} as {} nodes, and waits for the host at {}", node.GetName(),
                      device_.name(), described.size(),
                      std::ranges::count(described, true, &NodeDescription::waits)));
      kernels.push_back(std::make_unique<Kernel>(compiled, session_options_, node));
    }
    std::ranges::transform(kernels, results,
                           [](std::unique_ptr<Kernel>& kernel) { return kernel.release(); });
  }

  Device device_;
  CompileOptions compile_options_;
  SessionOptions session_options_;
  Ort::Logger logger_;
  /// Of the partitions that were claimed last, by each of their outputs.
  std::map<std::string, Model> models_;
};

TextOptions options_in(const OrtSessionOptions* session) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  std::map<std::string, std::string> own;
  for (const auto& [key, value] : Ort::KeyValuePairs{entries}.GetKeyValuePairs()) {
    if (key.starts_with(option_prefix)) own[key.substr(option_prefix.size())] = value;
  }
  return TextOptions{std::move(own)};
}

/// ONNX Runtime finds GPUs by PCI id, which Mali and PoCL lack. So the one handle is the CPU's, and the
/// option "device" chooses among OpenCL's.
void list_devices(OrtEpFactory* factory, std::span<const OrtHardwareDevice* const> hardware,
                  std::span<OrtEpDevice*> room, size_t& count) {
  count = 0;
  const auto host = std::ranges::find(hardware, OrtHardwareDeviceType_CPU, Ort::GetApi().HardwareDevice_Type);
  if (host == hardware.end() || room.empty()) return;
  Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, *host, nullptr, nullptr, room.data()));
  count = 1;
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{.ort_version_supported = ORT_API_VERSION};
  factory.GetName = [](const OrtEpFactory* /*self*/) noexcept { return provider_name; };
  factory.GetVendor = [](const OrtEpFactory* /*self*/) noexcept { return "clarinet"; };
  factory.GetVendorId = [](const OrtEpFactory* /*self*/) noexcept { return std::uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory* /*self*/) noexcept { return CLARINET_VERSION; };
  factory.GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                                   size_t hardware_count, OrtEpDevice** devices, size_t room,
                                   size_t* count) noexcept {
    return guarded([&] { list_devices(self, {hardware, hardware_count}, {devices, room}, *count); });
  };
  factory.CreateEp = [](OrtEpFactory* /*self*/, const OrtHardwareDevice* const* /*devices*/,
                        const OrtKeyValuePairs* const* /*metadata*/, size_t /*count*/,
                        const OrtSessionOptions* session, const OrtLogger* logger,
                        OrtEp** provider) noexcept {
    return guarded([&] { *provider = std::make_unique<Provider>(options_in(session), logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory* /*self*/, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateDataTransfer = [](OrtEpFactory* /*self*/,
                                  OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory* /*self*/) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace clarinet::integrations

#pragma GCC visibility push(default)
extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t room,
                                        size_t* count) noexcept {
  *count = 0;
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    std::array<char, 128> message{};
    std::snprintf(message.data(), message.size(), "found ONNX Runtime %s, expected 1.%d or later",
                  base->GetVersionString(), ORT_API_VERSION);
    return base->GetApi(1)->CreateStatus(ORT_EP_FAIL, message.data());
  }
  Ort::InitApi(api);
  clarinet::integrations::host_release = std::strtol(base->GetVersionString() + 2, nullptr, 10);
  return clarinet::integrations::guarded([&] {
    if (room > 0)
      factories[(*count)++] =
          std::make_unique<OrtEpFactory>(clarinet::integrations::make_factory()).release();
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete factory;
  return nullptr;
}
#pragma GCC visibility pop
