#include <cmath>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <stop_token>

#include "base/fail.hpp"
#include "clarinet/heads.hpp"
#include "io/decode.hpp"
#include "io/image_batch.hpp"

namespace clarinet {
namespace {

/// Lends out up to `most` objects, which it makes when they are first needed.
template <class T>
class Pool {
 public:
  Pool(std::size_t most, std::function<std::unique_ptr<T>()> make) : unmade_{most}, make_{std::move(make)} {}

  std::shared_ptr<T> borrow() {
    std::unique_lock lock{mutex_};
    has_returned_.wait(lock, [&] { return !idle_.empty() || unmade_ > 0; });
    if (idle_.empty()) {
      idle_.push_back(make_());
      --unmade_;
    }
    T* item = idle_.back().release();
    idle_.pop_back();
    return {item, [this](T* returned) {
              const std::scoped_lock again{mutex_};
              idle_.emplace_back(returned);
              has_returned_.notify_one();
            }};
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_returned_;
  std::vector<std::unique_ptr<T>> idle_;
  std::size_t unmade_;
  std::function<std::unique_ptr<T>()> make_;
};

/// Of the model's input, in a batch that the user has not chosen.
constexpr std::int64_t usual_input_pixels = 1 << 22;

/// While one computes, another's images are on their way in.
std::size_t sessions_for(const Device& device) {
  constexpr std::size_t large_memory = std::size_t{16} << 30;
  return !device.is_gpu() ? 1 : device.memory_bytes() < large_memory ? 2 : 3;
}

PackedModel packed_for(const Model& model, const PredictorOptions& options) {
  // torchvision's detectors enlarge their images themselves.
  const int usual_batch = is_detector(model) ? 2 : 8;
  constexpr int most_batch = 1024;
  if (options.batch < 0 || options.batch > most_batch)
    fail(ErrorKind::Input, "the batch is {}, expected 0 to {}", options.batch, most_batch);
  return for_packed_frames(
      model, {options.bgr, options.input, options.batch > 0 ? options.batch : usual_batch, options.batch > 0,
              options.own_outputs});
}

/// A crop needs only its own part of the image, and what the widest filter reaches.
std::array<std::int64_t, 4> pixels_read(const FittedImage& image) {
  const ImagePlace& place = image.place;
  const Shape edges{0, 0, image.width, image.height};
  std::array<std::int64_t, 4> bounds{};
  for (int side = 0; side < 4; ++side) {
    const double reach = (side < 2 ? -2 : 2) * (std::max(place.scale[side], 1.0F) + 1.0);
    bounds[side] =
        std::llround((static_cast<double>(edges[side]) - place.origin[side]) * place.scale[side] + reach);
  }
  return bounds;
}

void swap_red_and_blue(const Tensor& image) {
  const std::span<std::uint8_t> levels = image.values<std::uint8_t>();
  for (std::size_t i = 0; i < levels.size(); i += colours) std::swap(levels[i], levels[i + 2]);
}

}  // namespace

class Predictor::State {
 public:
  State(const Model& model, const Device& device, const CompileOptions& compile_options,
        const PredictorOptions& options)
      : packed{packed_for(model, options)},
        compiled{compile(packed.model, device, compile_options)},
        bgr_{options.bgr},
        sessions_{
            sessions_for(device),
            [this, settings = options.session] { return std::make_unique<Session>(compiled, settings); }},
        batches_{SIZE_MAX, [this, most = options.batch > 0 ? INT64_MAX : usual_input_pixels] {
                   return std::make_unique<ImageBatch>(packed, most);
                 }} {}

  FittedImage fitted(const Tensor& image) const {
    check_image(image);
    return fit_sizes(packed.steps, image.shape()[0], image.shape()[1]);
  }

  /// Runs the images in as few batches as their sizes allow. `first` is the number of the first, for errors.
  std::vector<Outcome> run(std::span<const Image> images, std::size_t first,
                           const std::stop_token& stop = {}) {
    std::vector<Outcome> outcomes(images.size());
    const std::shared_ptr<ImageBatch> batch = batches_.borrow();
    std::vector<std::size_t> members;
    const auto failure = [](const std::exception_ptr& error) {
      return [error]() -> Prediction { std::rethrow_exception(error); };
    };
    const auto name_of = [&](std::size_t i) {
      const auto* path = std::get_if<std::filesystem::path>(&images[i]);
      return path != nullptr ? path->string() : fmt::format("image {}", first + i);
    };
    const auto flush = [&] {
      try {
        std::shared_ptr<Session> session = sessions_.borrow();
        if (stop.stop_requested()) fail(ErrorKind::Input, "the results are no longer wanted");
        const TensorMap outputs = std::exchange(session, nullptr)->run(batch->inputs());
        for (std::size_t i = 0; i < members.size(); ++i)
          outcomes[members[i]] = [found = batch->prediction(i, outputs)] { return found; };
      } catch (const Error& error) {
        for (const std::size_t i : members)
          outcomes[i] = failure(std::make_exception_ptr(
              Error{error.kind(), fmt::format("{}: {}", name_of(i), error.what()), error.node()}));
      }
      members.clear();
      batch->clear();
    };
    const auto room = [&](std::int64_t height, std::int64_t width) {
      const FittedImage image = fit_sizes(packed.steps, height, width);
      if (!batch->has_room_for(image)) flush();
      return RoomForImage{batch->add(image), pixels_read(image)};
    };
    batch->clear();
    for (std::size_t i = 0; i < images.size(); ++i) try {
        if (const auto* path = std::get_if<std::filesystem::path>(&images[i])) {
          const Tensor pixels = load_image(*path, room);
          if (bgr_) swap_red_and_blue(pixels);
        } else {
          const auto& given = std::get<Tensor>(images[i]);
          const FittedImage image = with_context(name_of(i), [&] { return fitted(given); });
          // A camera's frames share one size, which is worth a plan of its own.
          if (images.size() == 1 && last_size_.exchange(given.size()) == given.size())
            batch->hold(image, given);
          else
            room(given.shape()[0], given.shape()[1]).pixels.copy_from(given);
        }
        members.push_back(i);
      } catch (const Error&) {
        if (batch->size() > members.size()) batch->remove_last();
        outcomes[i] = failure(std::current_exception());
      }
    if (!members.empty()) flush();
    return outcomes;
  }

  const PackedModel packed;
  const CompiledModel compiled;

 private:
  bool bgr_;
  Pool<Session> sessions_;
  Pool<ImageBatch> batches_;
  std::atomic<std::int64_t> last_size_ = 0;
};

Predictor::Predictor(const Model& model, const Device& device, const CompileOptions& compile_options,
                     const PredictorOptions& options)
    : state_{std::make_shared<State>(model, device, compile_options, options)} {}

void Predictor::for_each(
    const std::vector<Image>& images,
    const std::function<std::function<void()>(std::size_t, const Outcome&)>& prepare) const {
  const auto batch = static_cast<std::size_t>(state_->packed.batch);
  std::stop_source stop;
  const auto work = [&](std::size_t first) {
    std::vector<std::function<void()>> rest;
    for (const Outcome& outcome :
         state_->run(std::span{images}.subspan(first, std::min(batch, images.size() - first)), first,
                     stop.get_token()))
      rest.push_back(prepare(first + rest.size(), outcome));
    return rest;
  };
  // Some of the threads wait for the device, or for their turn.
  const std::size_t at_once = std::clamp(std::thread::hardware_concurrency() * 3 / 2, 2U, 32U);
  std::deque<std::future<std::vector<std::function<void()>>>> pending;
  for (std::size_t next = 0; next < images.size() || !pending.empty(); pending.pop_front()) {
    for (; next < images.size() && pending.size() < at_once; next += batch)
      pending.push_back(
          std::async(images.size() > batch ? std::launch::async : std::launch::deferred, work, next));
    try {
      for (const std::function<void()>& finish : pending.front().get()) finish();
    } catch (...) {
      stop.request_stop();
      throw;
    }
  }
}

std::vector<Prediction> Predictor::predict(const std::vector<Image>& images) const {
  std::vector<Prediction> predictions;
  for_each(images, [&](std::size_t /*index*/, const Outcome& outcome) {
    return [&, outcome] { predictions.push_back(outcome()); };
  });
  return predictions;
}

Prediction Predictor::predict(const Image& image) const { return state_->run({&image, 1}, 0)[0](); }

std::vector<std::vector<Detection>> Predictor::detect(const std::vector<Image>& images) const {
  require(is_detector(model()),
          "found a model that gives no boxes, expected a detector, or one with a head: {}", known_heads);
  std::vector<std::vector<Detection>> found;
  for (Prediction& prediction : predict(images)) found.push_back(std::move(prediction.detections));
  return found;
}

std::vector<Detection> Predictor::detect(const Image& image) const { return detect(std::vector{image})[0]; }

const Model& Predictor::model() const { return state_->packed.model; }
const CompiledModel& Predictor::compiled() const { return state_->compiled; }

TensorMap Predictor::inputs_of(const Tensor& image) const {
  ImageBatch batch{state_->packed};
  batch.hold(state_->fitted(image), image);
  return batch.inputs();
}

Prediction Predictor::prediction_of(const Tensor& image, const TensorMap& outputs) const {
  ImageBatch batch{state_->packed};
  batch.hold(state_->fitted(image), image);
  return batch.prediction(0, outputs);
}

}  // namespace clarinet
