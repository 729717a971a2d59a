#include "arrays.hpp"
#include "clarinet/error.hpp"

namespace clarinet::python {
namespace {

/// Names come from users' files, so bytes that are not UTF-8 are replaced and not refused.
nb::object to_text(const std::string& bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  constexpr std::array kinds{"file", "model", "input", "device"};
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("clarinet.errors").attr("Error");
    const nb::object raised =
        type(to_text(error.what()), kinds[static_cast<int>(error.kind())], to_text(error.node()));
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

}  // namespace
}  // namespace clarinet::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind declares the parameter.
NB_MODULE(_core, module) {
  using namespace clarinet::python;
  // Objects that a daemon thread or a cycle holds at exit are no leak of ours.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_models(module);
  bind_sessions(module);
  bind_images(module);
}
