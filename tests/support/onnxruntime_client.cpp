// A program for ONNX Runtime's own C++ header. Its checks hold for the real library and for ours.
// Its argument is the model that test_onnxruntime_library.py describes.
#include <onnxruntime_cxx_api.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <future>
#include <iterator>
#include <thread>

#define CHECK(condition)                                                 \
    do {                                                                 \
        if (!(condition)) {                                              \
            std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            std::_Exit(1);                                               \
        }                                                                \
    } while (0)

#define CHECK_FAILS(code, ...)                    \
    try {                                         \
        __VA_ARGS__;                              \
        CHECK(!"it should have failed");          \
    } catch (const Ort::Exception &error) {       \
        CHECK(error.GetOrtErrorCode() == (code)); \
    }

namespace
{

using Shape = std::vector<int64_t>;
const char *const input_name = "x";
const char *const output_names[] = {"y", "total", "nonzero"};
const int64_t width = 3;

// Rows of 0, 1, 2, ... from `start` on.
Ort::Value make_input(int64_t rows, int start)
{
    Shape shape{rows, width};
    Ort::AllocatorWithDefaultOptions allocator;
    Ort::Value x = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
    for (int64_t i = 0; i < rows * width; i++)
        x.GetTensorMutableData<float>()[i] = float(start + i);
    return x;
}

void check_output(size_t index, const Ort::Value &value, int64_t rows, int start, float bias = 1)
{
    int64_t count = rows * width;
    Shape shape = value.GetTensorTypeAndShapeInfo().GetShape();
    if (index == 0) {
        CHECK((shape == Shape{rows, width}));
        for (int64_t i = 0; i < count; i++)
            CHECK(value.GetTensorData<float>()[i] == float(start + i) + bias);
    } else if (index == 1) {
        CHECK(shape.empty());
        CHECK(*value.GetTensorData<float>() == float(count * start + count * (count - 1) / 2));
    } else {
        CHECK((shape == Shape{2, count - (start == 0)}));
        CHECK(value.GetTensorData<int64_t>()[2 * shape[1] - 1] == width - 1);
    }
}

void check_description(Ort::Session &session)
{
    CHECK((session.GetInputNames() == std::vector<std::string>{"x"}));
    CHECK((session.GetOutputNames() == std::vector<std::string>(output_names, output_names + 3)));
    Ort::AllocatorWithDefaultOptions allocator;
    CHECK(session.GetOverridableInitializerCount() == 1);
    CHECK(session.GetOverridableInitializerNameAllocated(0, allocator).get() ==
          std::string("bias"));
    Ort::TypeInfo type = session.GetInputTypeInfo(0);
    auto tensor = type.GetTensorTypeAndShapeInfo();
    CHECK(type.GetONNXType() == ONNX_TYPE_TENSOR);
    CHECK(tensor.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    CHECK((tensor.GetShape() == Shape{-1, width}));
    CHECK(tensor.GetSymbolicDimensions()[0] == std::string("rows"));
    CHECK(tensor.GetSymbolicDimensions()[1] == std::string());

    Ort::ModelMetadata metadata = session.GetModelMetadata();
    CHECK(metadata.GetProducerNameAllocated(allocator).get() == std::string("a test"));
    CHECK(metadata.GetGraphNameAllocated(allocator).get() == std::string("sums"));
    CHECK(metadata.GetVersion() == 7);
    auto keys = metadata.GetCustomMetadataMapKeysAllocated(allocator);
    CHECK(keys.size() == 1 && keys[0].get() == std::string("rate"));
    CHECK(metadata.LookupCustomMetadataMapAllocated("rate", allocator).get() ==
          std::string("16000"));
    CHECK(!metadata.LookupCustomMetadataMapAllocated("absent", allocator));
}

// Each run has other shapes and other outputs, and those of the run before must stay as they were.
void run_repeatedly(Ort::Session &session, const Ort::RunOptions &options, int seed)
{
    std::vector<Ort::Value> earlier;
    for (int run = 0; run < 40; run++) {
        int step = seed + run;
        size_t first = size_t(step % 3), count = 1 + size_t(step) % (3 - first);
        Ort::Value x = make_input(1 + step % 5, step);
        auto outputs = session.Run(options, &input_name, &x, 1, output_names + first, count);
        for (size_t i = 0; i < count; i++)
            check_output(first + i, outputs[i], 1 + step % 5, step);
        if (run)
            check_output(size_t((step - 1) % 3), earlier[0], 1 + (step - 1) % 5, step - 1);
        earlier = std::move(outputs);
    }
}

void check_eight_threads(Ort::Session &session)
{
    Ort::RunOptions options;
    std::vector<std::thread> threads;
    for (int i = 0; i < 8; i++)
        threads.emplace_back([&, i] { run_repeatedly(session, options, i); });
    for (std::thread &thread : threads)
        thread.join();
}

void check_callers_memory(Ort::Session &session)
{
    auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    float y[2 * width + 1] = {}, bias = 5;
    Shape shape{2, width}, one{1};
    const char *names[] = {"bias", "x"};
    Ort::Value inputs[] = {Ort::Value::CreateTensor(host, &bias, 1, one.data(), 1),
                           make_input(2, 4)};
    Ort::Value place = Ort::Value::CreateTensor(host, y, 2 * width + 1, shape.data(), 2);
    session.Run(Ort::RunOptions{nullptr}, names, inputs, 2, output_names, &place, 1);
    check_output(0, place, 2, 4, bias);
    CHECK(place.At<float>({1, 2}) == 14 && y[5] == 14 && y[6] == 0);
    CHECK_FAILS(ORT_INVALID_ARGUMENT, Ort::Value::CreateTensor(host, y, 5, shape.data(), 2));

    Ort::IoBinding binding(session);
    binding.BindOutput("nonzero", host);
    binding.BindOutput("y", place);
    for (int start = 1; start < 3; start++) {
        binding.BindInput("x", make_input(2, start));
        session.Run(Ort::RunOptions{}, binding);
        CHECK((binding.GetOutputNames() == std::vector<std::string>{"nonzero", "y"}));
        check_output(2, binding.GetOutputValues()[0], 2, start);
        check_output(0, place, 2, start);
    }
}

void check_asynchronous_run(Ort::Session &session)
{
    Ort::Value x = make_input(2, 9), y{nullptr};
    Ort::RunOptions options;
    std::promise<size_t> count;
    auto finish = [](void *promise, OrtValue **, size_t outputs, OrtStatusPtr status) {
        CHECK(Ort::Status(status).IsOK());
        // The caller may leave as soon as it has the value.
        std::promise<size_t> own = std::move(*static_cast<std::promise<size_t> *>(promise));
        own.set_value(outputs);
    };
    std::future<size_t> future = count.get_future();
    session.RunAsync(options, &input_name, &x, 1, output_names, &y, 1, finish, &count);
    CHECK(future.get() == 1);
    check_output(0, y, 2, 9);
}

void check_termination(Ort::Session &session)
{
    Ort::RunOptions options;
    Ort::Value x = make_input(2000, 1);
    std::atomic<bool> has_run{false};
    std::thread runner([&] {
        CHECK_FAILS(ORT_FAIL, for (;; has_run = true)
                                  session.Run(options, &input_name, &x, 1, output_names, 1));
    });
    while (!has_run)
        std::this_thread::yield();
    options.SetTerminate();
    runner.join();
    options.UnsetTerminate();
    check_output(0, session.Run(options, &input_name, &x, 1, output_names, 1)[0], 2000, 1);
}

void check_failures(Ort::Env &env, Ort::Session &session)
{
    Ort::RunOptions options;
    Ort::Value x = make_input(1, 0);
    Ort::Value whole = Ort::Value::CreateTensor<int32_t>(Ort::AllocatorWithDefaultOptions(),
                                                         Shape{1, width}.data(), 2);
    const char *absent = "absent";
    CHECK_FAILS(ORT_INVALID_ARGUMENT, session.Run(options, &absent, &x, 1, output_names, 1));
    CHECK_FAILS(ORT_INVALID_ARGUMENT, session.Run(options, &input_name, &x, 1, &absent, 1));
    CHECK_FAILS(ORT_INVALID_ARGUMENT,
                session.Run(options, &input_name, &whole, 1, output_names, 1));
    CHECK_FAILS(ORT_NO_SUCHFILE, Ort::Session(env, "absent.onnx", Ort::SessionOptions()));
    CHECK_FAILS(ORT_INVALID_PROTOBUF, Ort::Session(env, "no model", 8, Ort::SessionOptions()));
}

} // namespace

int main(int, char **arguments)
{
    Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "client");
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL).DisableMemPattern();
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    CHECK(options.Clone().GetConfigEntry("session.intra_op.allow_spinning") == "0");
    CHECK(Ort::GetAvailableProviders().back() == "CPUExecutionProvider");

    Ort::Session session(env, arguments[1], options);
    check_description(session);
    check_eight_threads(session);
    check_callers_memory(session);
    check_asynchronous_run(session);
    check_termination(session);
    check_failures(env, session);

    std::ifstream file(arguments[1], std::ios::binary);
    std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverrideByName(options, "rows", 4));
    Ort::Session copy(env, bytes.data(), bytes.size(), options);
    bytes = {};
    bytes.shrink_to_fit();
    CHECK((copy.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape() == Shape{4, width}));
    Ort::Value x = make_input(4, 0);
    check_output(1, copy.Run(Ort::RunOptions{}, &input_name, &x, 1, output_names + 1, 1)[0], 4, 0);
    std::puts(Ort::GetBuildInfoString().c_str());
}
