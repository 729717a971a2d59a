#include <fmt/format.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "clarinet/clarinet.h"
#include "clarinet/frames.hpp"
#include "clarinet/predictor.hpp"
#include "integrations/options.hpp"

namespace {

using namespace clarinet;
using integrations::TextOptions;

static_assert(CLARINET_MAX_RANK == max_rank && CLARINET_F8 == static_cast<int>(DType::F8) &&
              CLARINET_ERROR_DEVICE == 1 + static_cast<int>(ErrorKind::Device));

thread_local std::array<char, 4096> last_error;

struct TooSmall : std::runtime_error {
  using runtime_error::runtime_error;
};

template <class Work>
clarinet_status guarded(const Work& work) noexcept {
  const auto failure = [](int status, const char* message) {
    std::snprintf(last_error.data(), last_error.size(), "%s", message);
    return static_cast<clarinet_status>(status);
  };
  try {
    work();
    return CLARINET_OK;
  } catch (const Error& error) {
    return failure(CLARINET_ERROR_FILE + static_cast<int>(error.kind()), error.what());
  } catch (const TooSmall& error) {
    return failure(CLARINET_ERROR_CAPACITY, error.what());
  } catch (const std::bad_alloc&) {
    return failure(CLARINET_ERROR_HOST, "the host is out of memory");
  } catch (const std::exception& error) {
    return failure(CLARINET_ERROR_HOST, error.what());
  } catch (...) {
    return failure(CLARINET_ERROR_HOST, "an unknown failure");
  }
}

template <class... Args>
void expect(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) throw Error{ErrorKind::Input, fmt::format(message, std::forward<Args>(args)...)};
}

template <class T>
T* given(T* pointer, const char* name) {
  expect(pointer != nullptr, "found null for {}, expected a pointer", name);
  return pointer;
}

template <class T>
std::span<T> list_of(T* first, std::size_t count, const char* name) {
  return {count == 0 ? first : given(first, name), count};
}

/// The handle is null after a failure.
template <class Handle, class Make>
clarinet_status create(Handle** handle, clarinet_options list, const Make& make) noexcept {
  return guarded([&] {
    *given(handle, "the new handle") = nullptr;
    std::map<std::string, std::string> pairs;
    for (; list != nullptr && list[0] != nullptr; list += 2) {
      expect(list[1] != nullptr, "the option {} has no value, expected one", list[0]);
      pairs[list[0]] = list[1];
    }
    TextOptions options{std::move(pairs)};
    *handle = std::make_unique<Handle>(Handle{make(options)}).release();
  });
}

ImportOptions import_options(TextOptions& options) {
  ImportOptions result{.head = options.text("head").value_or("")};
  if (const std::optional<std::string> path = options.text("classes"))
    result.class_names = load_class_names(*path);
  options.finish();
  return result;
}

Model as_described(const Model& model, const ImportOptions& options) {
  return options.head.empty() && options.class_names.empty()
             ? model
             : described(model, {.class_names = options.class_names, .head = options.head});
}

void describe(const std::vector<TensorInfo>& all, std::size_t index, clarinet_tensor* tensor) {
  expect(index < all.size(), "found the index {}, expected less than {}", index, all.size());
  const TensorInfo& info = all[index];
  *given(tensor, "the tensor") = {
      info.name.c_str(), static_cast<int>(info.dtype), static_cast<int>(info.shape.size()), {},
      nullptr,           size_of(info.dtype)};
  for (std::int64_t* size = tensor->shape; const Axis& axis : info.shape) {
    *size++ = axis.name.empty() ? axis.size : -1;
    tensor->bytes *= axis.name.empty() ? axis.size : 0;
  }
}

/// One run's tensors in the caller's memory.
class Run {
 public:
  Run(const CompiledModel& model, std::span<const clarinet_tensor> given_inputs,
      std::span<clarinet_tensor> outputs) {
    for (const clarinet_tensor& input : given_inputs) {
      const std::string name = given(input.name, "an input's name");
      expect(input.rank >= 0 && input.rank <= max_rank && input.dtype >= 0 && input.dtype <= CLARINET_F8,
             "input '{}' has the rank {} and the type {}, expected 0 to {} and a clarinet_dtype", name,
             input.rank, input.dtype, max_rank);
      const auto dtype = static_cast<DType>(input.dtype);
      const Shape shape{input.shape, input.shape + input.rank};
      expect(
          std::cmp_less_equal(element_count(shape), input.data != nullptr ? input.bytes / size_of(dtype) : 0),
          "input '{}' has {} bytes, expected those of {} {}", name, input.data != nullptr ? input.bytes : 0,
          to_string(dtype), to_string(shape));
      const auto info = std::ranges::find(model.inputs(), name, &TensorInfo::name);
      const Format format = info != model.inputs().end() && input.rank == 4 ? info->format : Format::Bfyx;
      const bool is_new = inputs
                              .try_emplace(name, dtype, shape, format,
                                           std::shared_ptr<std::byte>{std::shared_ptr<void>{},
                                                                      static_cast<std::byte*>(input.data)})
                              .second;
      expect(is_new, "input '{}' is given twice, expected once", name);
    }
    for (clarinet_tensor& output : outputs) {
      const std::string name = given(output.name, "an output's name");
      expect(std::ranges::contains(model.outputs(), name, &TensorInfo::name),
             "found the output '{}', expected one of the model's", name);
      expect(outputs_.try_emplace(name, &output, output.data != nullptr ? output.bytes : 0).second,
             "output '{}' is given twice, expected once", name);
    }
  }

  OutputPlacer placer() const {
    return [outputs = outputs_](const std::string& name, DType dtype, const Shape& shape) -> void* {
      const auto found = outputs.find(name);
      const bool fits =
          found != outputs.end() && element_count(shape) * size_of(dtype) <= found->second.second;
      return fits ? found->second.first->data : nullptr;
    };
  }

  void finish(const TensorMap& results) const {
    std::string lack;
    for (const auto& [name, place] : outputs_) {
      const auto [output, room] = place;
      const Tensor& result = results.at(name);
      output->dtype = static_cast<int>(result.dtype());
      output->rank = static_cast<int>(result.shape().size());
      std::ranges::copy(result.shape(), output->shape);
      if (result.byte_size() <= room) continue;
      output->bytes = result.byte_size();
      lack = fmt::format("output '{}' has room for {} bytes, expected {}", name, room, output->bytes);
    }
    if (!lack.empty()) throw TooSmall{lack};
  }

  TensorMap inputs;

 private:
  /// Each with its room.
  std::map<std::string, std::pair<clarinet_tensor*, std::size_t>> outputs_;
};

/// A session with the thread that finishes its started runs.
class Runner {
 public:
  Runner(const CompiledModel& compiled, const SessionOptions& options)
      : model{compiled}, session_{compiled, options} {}

  void run(const Run& run) {
    const std::unique_lock lock = idle();
    run.finish(session_.run_into(run.inputs, run.placer()));
  }

  static void start(const std::shared_ptr<Runner>& self, const Run& run, clarinet_callback done, void* user) {
    const std::unique_lock lock = self->idle();
    if (!self->thread_.joinable()) self->thread_ = std::thread{[self] { self->finish_runs(); }};
    Started started{run, done, user};
    self->session_.start_into(run.inputs, run.placer());
    self->started_ = std::move(started);
    self->changed_.notify_one();
  }

  void close() {
    {
      const std::scoped_lock lock{mutex_};
      is_closed_ = true;
    }
    changed_.notify_one();
    // A callback may release its own session.
    if (thread_.joinable())
      thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
  }

  CompiledModel model;

 private:
  struct Started {
    Run run;
    clarinet_callback done;
    void* user;
  };

  std::unique_lock<std::mutex> idle() {
    std::unique_lock lock{mutex_};
    expect(!started_ && !is_closed_, "the session is {}, expected it idle",
           is_closed_ ? "being released" : "running");
    return lock;
  }

  void finish_runs() {
    for (std::unique_lock lock{mutex_}; changed_.wait(lock, [&] { return started_ || is_closed_; }), started_;
         lock.lock()) {
      lock.unlock();
      const clarinet_status status = guarded([&] { started_->run.finish(session_.download()); });
      const auto [done, user] = std::pair{started_->done, started_->user};
      lock.lock();
      started_.reset();
      lock.unlock();
      done(status, status == CLARINET_OK ? "" : last_error.data(), user);
    }
  }

  Session session_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Started> started_;
  bool is_closed_ = false;
  std::thread thread_;
};

const std::vector<Device>& all_devices() {
  static const auto* devices = new std::vector{Device::all()};
  return *devices;
}

void write(const std::vector<Detection>& found, std::span<clarinet_detection> room, std::size_t* count) {
  *given(count, "the count") = std::min(found.size(), room.size());
  for (std::size_t i = 0; i < *count; ++i) {
    const auto [x1, y1, x2, y2] = found[i].box;
    room[i] = {x1, y1, x2, y2, found[i].score, found[i].angle.value_or(0), found[i].label};
  }
}

}  // namespace

struct clarinet_model : Model {};
struct clarinet_compiled : CompiledModel {};
struct clarinet_session : std::shared_ptr<Runner> {};
struct clarinet_detector : Predictor {};

const char* clarinet_last_error(void) { return last_error.data(); }
const char* clarinet_version(void) { return CLARINET_VERSION; }

clarinet_status clarinet_device_count(size_t* count) {
  return guarded([&] { *given(count, "the count") = all_devices().size(); });
}

clarinet_status clarinet_device_name(size_t index, const char** name) {
  return guarded([&] {
    expect(index < all_devices().size(), "found the index {}, expected less than {}", index,
           all_devices().size());
    *given(name, "the name") = all_devices()[index].name().c_str();
  });
}

clarinet_status clarinet_model_open(const char* path, clarinet_options options, clarinet_model** model) {
  return create(model, options, [&](TextOptions& text) {
    const ImportOptions import = import_options(text);
    return is_onnx(given(path, "the path")) ? import_onnx(path, import)
                                            : as_described(Model::load(path), import);
  });
}

clarinet_status clarinet_model_from_bytes(const void* bytes, size_t size, clarinet_options options,
                                          clarinet_model** model) {
  return create(model, options, [&](TextOptions& text) {
    const ImportOptions import = import_options(text);
    const std::span<const char> file = list_of(static_cast<const char*>(bytes), size, "the bytes");
    const bool is_own = size >= 8 && std::string_view{&file[4], 4} == "CLNT";
    return is_own ? as_described(Model::from_bytes(std::as_bytes(file)), import)
                  : import_onnx_bytes(std::as_bytes(file), import);
  });
}

void clarinet_model_release(clarinet_model* model) { delete model; }
size_t clarinet_model_input_count(const clarinet_model* model) {
  return model != nullptr ? model->inputs().size() : 0;
}
size_t clarinet_model_output_count(const clarinet_model* model) {
  return model != nullptr ? model->outputs().size() : 0;
}

clarinet_status clarinet_model_input(const clarinet_model* model, size_t index, clarinet_tensor* input) {
  return guarded([&] { describe(given(model, "the model")->inputs(), index, input); });
}

clarinet_status clarinet_model_output(const clarinet_model* model, size_t index, clarinet_tensor* output) {
  return guarded([&] { describe(given(model, "the model")->outputs(), index, output); });
}

const char* clarinet_model_class_name(const clarinet_model* model, int64_t label) {
  const bool has_name = model != nullptr && label >= 0 && label < std::ssize(model->class_names());
  return has_name ? model->class_names()[label].c_str() : nullptr;
}

clarinet_status clarinet_compile(const clarinet_model* model, clarinet_options options,
                                 clarinet_compiled** compiled) {
  return create(compiled, options, [&](TextOptions& text) {
    const Device device = text.device();
    const CompileOptions settings = text.compile_options();
    text.finish();
    return compile(*given(model, "the model"), device, settings);
  });
}

void clarinet_compiled_release(clarinet_compiled* compiled) { delete compiled; }

clarinet_status clarinet_session_create(const clarinet_compiled* compiled, clarinet_options options,
                                        clarinet_session** session) {
  return create(session, options, [&](TextOptions& text) {
    const SessionOptions settings = text.session_options();
    text.finish();
    return std::make_shared<Runner>(*given(compiled, "the compiled model"), settings);
  });
}

void clarinet_session_release(clarinet_session* session) {
  if (session != nullptr) guarded([&] { (*session)->close(); });
  delete session;
}

clarinet_status clarinet_session_run(clarinet_session* session, const clarinet_tensor* inputs,
                                     size_t input_count, clarinet_tensor* outputs, size_t output_count) {
  return guarded([&] {
    Runner& runner = **given(session, "the session");
    runner.run({runner.model, list_of(inputs, input_count, "the inputs"),
                list_of(outputs, output_count, "the outputs")});
  });
}

clarinet_status clarinet_session_start(clarinet_session* session, const clarinet_tensor* inputs,
                                       size_t input_count, clarinet_tensor* outputs, size_t output_count,
                                       clarinet_callback done, void* user) {
  return guarded([&] {
    const std::shared_ptr<Runner> runner = *given(session, "the session");
    Runner::start(runner,
                  {runner->model, list_of(inputs, input_count, "the inputs"),
                   list_of(outputs, output_count, "the outputs")},
                  given(done, "the callback"), user);
  });
}

clarinet_status clarinet_detector_create(const clarinet_model* model, clarinet_options options,
                                         clarinet_detector** detector) {
  return create(detector, options, [&](TextOptions& text) {
    const Device device = text.device();
    const CompileOptions settings = text.compile_options();
    const PredictorOptions own{.batch = 1, .bgr = text.flag("bgr", false), .session = text.session_options()};
    text.finish();
    Predictor predictor{*given(model, "the model"), device, settings, own};
    // It throws for a model that is no detector.
    predictor.detect(std::vector<Image>{});
    return predictor;
  });
}

void clarinet_detector_release(clarinet_detector* detector) { delete detector; }

clarinet_status clarinet_detect_file(const clarinet_detector* detector, const char* path,
                                     clarinet_detection* detections, size_t capacity, size_t* count) {
  return guarded([&] {
    write(given(detector, "the detector")->detect(std::filesystem::path{given(path, "the path")}),
          list_of(detections, capacity, "the detections"), count);
  });
}

clarinet_status clarinet_detect_pixels(const clarinet_detector* detector, const uint8_t* pixels,
                                       int64_t height, int64_t width, int64_t stride,
                                       clarinet_detection* detections, size_t capacity, size_t* count) {
  return guarded([&] {
    const Tensor image =
        inputs_of({.height = height, .width = width, .data = given(pixels, "the pixels"), .stride = stride})
            .at("frame");
    write(given(detector, "the detector")->detect(image), list_of(detections, capacity, "the detections"),
          count);
  });
}
