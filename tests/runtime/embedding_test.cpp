// The program's own context, queue and buffers, and runs that do not block.
#include <thread>

#include "cl/device.hpp"
#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

struct Host {
  cl::Device handle{device().id(), true};
  cl::Context context{handle};
  cl::CommandQueue queue{context, handle};
  /// For looking at buffers while the first queue is held up.
  cl::CommandQueue other_queue{context, handle};
  Device in_context = Device::in_context(context(), handle());

  cl::Buffer buffer_of(const Tensor& dense) const {
    return {context, CL_MEM_COPY_HOST_PTR, dense.byte_size(), dense.data()};
  }
  Tensor contents(const BufferTensor& from) const {
    Tensor tensor{from.dtype, from.shape, from.format};
    other_queue.enqueueReadBuffer(cl::Buffer{from.buffer, true}, CL_TRUE, from.offset, tensor.byte_size(),
                                  tensor.data());
    return tensor;
  }
};

Model small_network() {
  Builder b;
  const Value x = b.input("x", DType::F32, {"n", 3, "height", "width"});
  b.output("y", b.add(Function::Add, {conv(b, conv(b, x, 8, 3), 5), conv(b, x, 5)}));
  return b.build();
}

TEST_CASE("a run goes between the program's buffers in each format, behind its events") {
  Host host;
  SUBCASE("on an in-order queue") {}
  SUBCASE("on an out-of-order queue") {
    host.queue = {host.context, host.handle, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
  }
  const Model model = small_network();
  const Tensor x = seeded({2, 3, 4, 6});
  const Tensor expected = reference_outputs(model, {{"x", x}}).at("y");
  for (const Format format : EnumValuesFormat()) {
    Session session{compile(model, host.in_context, {.formats = {{"x", format}, {"y", format}}}),
                    {.queue = host.queue()}};
    const cl::Buffer in = host.buffer_of({DType::F32, x.shape()});
    const cl::Buffer out = host.buffer_of({DType::F32, {expected.size() + 1}});
    const BufferTensor y{out(), DType::F32, expected.shape(), format, sizeof(float)};
    cl::UserEvent filled{host.context};
    session.read_from({{"x", {in(), DType::F32, x.shape(), format}}}, {&filled(), 1});
    session.enqueue();
    CHECK(session.output_shapes().at("y") == expected.shape());
    const cl::Event done{session.write_to({{"y", y}})};
    CHECK_FALSE(session.is_ready());
    host.other_queue.enqueueWriteBuffer(in, CL_TRUE, 0, x.byte_size(), x.in_format(format).data());
    filled.setStatus(CL_COMPLETE);
    done.wait();
    CHECK(session.is_ready());
    check_close(host.contents(y), expected, 1e-4);
    session.check();
  }
}

TEST_CASE("buffers may have gaps between their rows, and a count goes with rows that depend on data") {
  const Host host;
  Builder b;
  const Value x = b.input("x", DType::I32, {"rows", 2});
  const Value count = b.add(ReduceDef{.kind = ReduceKind::Min, .keep_axes = false}, {x});
  b.output("y", b.add(Function::Neg, {x}), {.count = count});
  Session session{compile(b.build(), host.in_context)};
  const cl::Buffer in = host.buffer_of(Tensor::of<std::int32_t>({9}, {0, 5, 2, 0, 3, 4, 0, 6, 7}));
  const cl::Buffer out = host.buffer_of({DType::I32, {10}});
  const cl::Buffer rows = host.buffer_of({DType::I32, {}});
  session.read_from(
      {{"x", {.buffer = in(), .dtype = DType::I32, .shape = {3, 2}, .offset = 4, .stride = 12}}});
  session.enqueue();
  BufferTensor y{.buffer = out(), .dtype = DType::I32, .shape = {3, 2}, .stride = 16};
  check_mentions(error_of([&] { cl::Event{session.write_to({{"y", y}})}; }),
                 {"output 'y'", "count of its rows", "no buffer"});
  y.count = rows();
  cl::Event{session.write_to({{"y", y}})}.wait();
  CHECK(numbers_of(host.contents({out(), DType::I32, {8}})) ==
        std::vector<double>{-5, -2, 0, 0, -3, -4, 0, 0});
  CHECK(host.contents({rows(), DType::I32, {}}).integer(0) == 2);
}

TEST_CASE("a wrong buffer or queue is refused") {
  const Host host;
  const Host stranger;
  const CompiledModel compiled = compile(small_network(), host.in_context);
  Session session{compiled};
  const Tensor x = seeded({1, 3, 2, 2});
  const cl::Buffer in = host.buffer_of(x);
  const auto refusal = [&](const BufferTensor& tensor) {
    return error_of([&] { session.read_from({{"x", tensor}}); });
  };
  check_mentions(refusal({in(), DType::F16, x.shape()}), {"input 'x' holds f16"});
  check_mentions(refusal({in(), DType::F32, {1, 3, 2, 3}}), {"input 'x'", "has 48 bytes, expected 72"});
  check_mentions(refusal({in(), DType::F32, x.shape(), Format::Bfyx, 4}), {"after the offset 4"});
  check_mentions(refusal({in(), DType::F32, x.shape(), Format::Bfyx, 0, 8}),
                 {"stride is 8 bytes, expected at least 48"});
  check_mentions(refusal({in(), DType::F32, x.shape(), Format::Byxf}), {"in byxf, expected bfyx", "formats"});
  check_mentions(refusal({stranger.buffer_of(x)(), DType::F32, x.shape()}), {"another context's"});
  check_mentions(error_of([&] { Session{compiled, {.queue = stranger.queue()}}; }), {"another context"});
  check_mentions(
      error_of([&] { compile(small_network(), host.in_context, {.formats = {{"z", Format::Byxf}}}); }),
      {"'z'", "no such name"});
  CHECK(refusal({in(), DType::F32, x.shape()}) == "");
  session.enqueue();
  check_mentions(error_of([&] { cl::Event{session.write_to({{"y", {in(), DType::F32, x.shape()}}})}; }),
                 {"output 'y'", "expected f32 [1,5,2,2]"});
}

TEST_CASE("a fault in a run between buffers is reported once, even if nobody asks") {
  const Host host;
  Builder b;
  b.output("y", b.add(GatherDef{}, {b.constant(seeded({4})), b.input("index", DType::I32, {1})}, "pick"));
  Session session{compile(b.build(), host.in_context)};
  const cl::Buffer out = host.buffer_of({DType::F32, {1}});
  const auto run = [&](int index) {
    return error_of([&] {
      session.read_from(
          {{"index", {host.buffer_of(Tensor::of<std::int32_t>({1}, {index}))(), DType::I32, {1}}}});
      session.enqueue();
      cl::Event{session.write_to({{"y", {out(), DType::F32, {1}}}})}.wait();
    });
  };
  for (const int index : {1, 9}) CHECK(run(index) == "");
  check_mentions(run(1), {"an earlier run", "node 'pick'", "index outside"});
  for (const int index : {1, 2, 9}) CHECK(run(index) == "");
  check_mentions(error_of([&] { session.check(); }), {"node 'pick'"});
  CHECK(run(3) == "");
  CHECK_NOTHROW(session.check());
}

TEST_CASE("runs that are started in turn give the results of blocking ones, and free their inputs at once") {
  const CompiledModel compiled = compile(small_network(), device());
  Session blocking{compiled};
  std::array sessions{Session{compiled}, Session{compiled, {.sleeps = true}}};
  // They grow past the pinned memory, and past one piece of it.
  const auto input = [](int run) {
    return seeded({1, 3, run < 4 ? 5 : 450, run < 4 ? 4 : 400}, DType::F32, run);
  };
  constexpr int runs = 8;
  for (int run = 0; run < runs + 2; ++run) {
    Session& session = sessions[run % 2];
    if (run >= 2) {
      while (run == 2 && !session.is_ready()) std::this_thread::yield();
      CHECK(numbers_of(session.download().at("y")) ==
            numbers_of(blocking.run({{"x", input(run - 2)}}).at("y")));
    }
    if (run >= runs) continue;
    const Tensor x = input(run).in_format(run % 3 == 0 ? Format::Byxf : Format::Bfyx);
    session.start({{"x", x}});
    std::fill_n(x.data(), x.byte_size(), std::byte{0});
  }
}

TEST_CASE("an input that several threads stage arrives whole") {
  Builder b;
  b.output("y", b.add(CastDef{.to = DType::U8}, {b.input("x", DType::I8, {"size"})}));
  Session session{compile(b.build(), device())};
  const Tensor x{DType::I8, {(7 << 20) + 13}};
  // The first run sizes the pinned memory.
  for (int run = 0; run < 3; ++run) {
    for (std::int64_t i = 0; i < x.size(); ++i) x.data()[i] = static_cast<std::byte>((i + run) % 127);
    CHECK(std::memcmp(session.run({{"x", x}}).at("y").data(), x.data(), x.byte_size()) == 0);
  }
}

}  // namespace
}  // namespace clarinet::tests
