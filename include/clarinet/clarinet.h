// The C API. Link clarinet::c, or -lclarinet_c. docs/c-api.md is its manual.
#ifndef CLARINET_CLARINET_H
#define CLARINET_CLARINET_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(modernize-use-using, performance-enum-size)

typedef enum {
  CLARINET_OK,
  CLARINET_ERROR_FILE,
  CLARINET_ERROR_MODEL,
  CLARINET_ERROR_INPUT,
  CLARINET_ERROR_DEVICE,
  CLARINET_ERROR_CAPACITY,  ///< the caller's memory is too small, and the call has said how much it needs
  CLARINET_ERROR_HOST       ///< the host is out of memory, or failed otherwise
} clarinet_status;

/// The message of this thread's latest failure, which lasts until its next one.
const char* clarinet_last_error(void);
const char* clarinet_version(void);

/// Keys and values in turn, and then null. The list itself may be null. An unknown key is an error.
typedef const char* const* clarinet_options;

clarinet_status clarinet_device_count(size_t* count);
/// The name lasts as long as the process. The index is what the option "device" takes.
clarinet_status clarinet_device_name(size_t index, const char** name);

typedef enum {
  CLARINET_F32,
  CLARINET_F16,
  CLARINET_I64,
  CLARINET_I32,
  CLARINET_I8,
  CLARINET_U8,
  CLARINET_BOOL,
  CLARINET_F8
} clarinet_dtype;

#define CLARINET_MAX_RANK 8

/// Dense, and row-major unless the model states another format for it.
typedef struct {
  const char* name;
  int32_t dtype;
  int32_t rank;
  int64_t shape[CLARINET_MAX_RANK];
  void* data;
  size_t bytes;
} clarinet_tensor;

// Each handle keeps alive what it needs, so they may be released in any order. Releasing null does nothing.
// Threads may share all but a session.
typedef struct clarinet_model clarinet_model;
typedef struct clarinet_compiled clarinet_compiled;
typedef struct clarinet_session clarinet_session;
typedef struct clarinet_detector clarinet_detector;

/// A .clnet, .json or .onnx file.
clarinet_status clarinet_model_open(const char* path, clarinet_options options, clarinet_model** model);
/// The contents of a .clnet or .onnx file, which are copied.
clarinet_status clarinet_model_from_bytes(const void* bytes, size_t size, clarinet_options options,
                                          clarinet_model** model);
void clarinet_model_release(clarinet_model* model);

size_t clarinet_model_input_count(const clarinet_model* model);
size_t clarinet_model_output_count(const clarinet_model* model);
/// These fill in all but `data`. A size that each run decides is -1, and `bytes` is then 0.
clarinet_status clarinet_model_input(const clarinet_model* model, size_t index, clarinet_tensor* input);
clarinet_status clarinet_model_output(const clarinet_model* model, size_t index, clarinet_tensor* output);
/// Null if the model has no name for it. Names last as long as the model.
const char* clarinet_model_class_name(const clarinet_model* model, int64_t label);

clarinet_status clarinet_compile(const clarinet_model* model, clarinet_options options,
                                 clarinet_compiled** compiled);
void clarinet_compiled_release(clarinet_compiled* compiled);

clarinet_status clarinet_session_create(const clarinet_compiled* compiled, clarinet_options options,
                                        clarinet_session** session);
/// Waits for a run that was started, and for its callback.
void clarinet_session_release(clarinet_session* session);

/// Each of `outputs` gives a name, and `bytes` of room at `data`. The call sets its type and shape. If one
/// has too little room, that one's `bytes` become what it needs.
clarinet_status clarinet_session_run(clarinet_session* session, const clarinet_tensor* inputs,
                                     size_t input_count, clarinet_tensor* outputs, size_t output_count);

/// `message` is "" on success, and lasts for the call.
typedef void (*clarinet_callback)(clarinet_status status, const char* message, void* user);

/// The same without waiting. The inputs are free again when it returns, and the outputs must last until
/// `done` is called, which is once, on another thread, and only if this succeeds. `done` may start the
/// session's next run.
clarinet_status clarinet_session_start(clarinet_session* session, const clarinet_tensor* inputs,
                                       size_t input_count, clarinet_tensor* outputs, size_t output_count,
                                       clarinet_callback done, void* user);

/// In the image's pixels.
typedef struct {
  float x1, y1, x2, y2;
  float score;
  /// In radians, by which the box is turned about its centre.
  float angle;
  int64_t label;
} clarinet_detection;

/// A detector with its image pipeline and its head.
clarinet_status clarinet_detector_create(const clarinet_model* model, clarinet_options options,
                                         clarinet_detector** detector);
void clarinet_detector_release(clarinet_detector* detector);

/// These write the best `capacity` detections, best first, and how many they wrote.
clarinet_status clarinet_detect_file(const clarinet_detector* detector, const char* path,
                                     clarinet_detection* detections, size_t capacity, size_t* count);
/// Three bytes a pixel. `stride` is the bytes from one row to the next, or 0 for no gaps.
clarinet_status clarinet_detect_pixels(const clarinet_detector* detector, const uint8_t* pixels,
                                       int64_t height, int64_t width, int64_t stride,
                                       clarinet_detection* detections, size_t capacity, size_t* count);

// NOLINTEND(modernize-use-using, performance-enum-size)
#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
#endif
