// Arm NN itself, for armnn_oracle.py, which loads this as a shared library. Each function returns
// Arm NN's complaint, or an empty string.
#include <armnn/ArmNN.hpp>
#include <armnnDeserializer/IDeserializer.hpp>
#include <armnnSerializer/ISerializer.hpp>
#include <armnnTfLiteParser/ITfLiteParser.hpp>
#include <fstream>

template <typename Work> static const char *complaint_of(Work work)
{
    static std::string complaint;
    try {
        work();
        complaint.clear();
    } catch (const std::exception &error) {
        complaint = error.what();
    }
    return complaint.c_str();
}

extern "C" const char *convert(const char *tflite_path, const char *armnn_path)
{
    return complaint_of([&] {
        auto parser = armnnTfLiteParser::ITfLiteParser::Create();
        auto serializer = armnnSerializer::ISerializer::Create();
        serializer->Serialize(*parser->CreateNetworkFromBinaryFile(tflite_path));
        std::ofstream file(armnn_path, std::ios::binary);
        serializer->SaveSerializedToStream(file);
    });
}

struct Port {
    const char *name;
    void *data;
    size_t size;
};

template <typename Binding>
static armnn::BindingPointInfo checked(const Binding &binding, const Port &port)
{
    auto [id, info] = binding;
    if (info.GetNumBytes() != port.size)
        throw std::runtime_error(std::string("the wrong number of bytes for ") + port.name);
    return {id, info};
}

template <typename Reader>
static void run_with(Reader reader, const std::vector<uint8_t> &file, const Port *ports,
                     size_t input_count, size_t output_count)
{
    auto network = reader->CreateNetworkFromBinary(file);
    armnn::InputTensors inputs;
    armnn::OutputTensors outputs;
    for (const Port *port = ports; port < ports + input_count; port++) {
        auto [id, info] = checked(reader->GetNetworkInputBindingInfo(0, port->name), *port);
        inputs.emplace_back(id, armnn::ConstTensor(info, port->data));
    }
    for (const Port *port = ports + input_count; output_count--; port++) {
        auto [id, info] = checked(reader->GetNetworkOutputBindingInfo(0, port->name), *port);
        outputs.emplace_back(id, armnn::Tensor(info, port->data));
    }

    armnn::NetworkId id;
    std::string complaint;
    auto runtime = armnn::IRuntime::Create({});
    auto optimised = armnn::Optimize(*network, {"CpuRef"}, runtime->GetDeviceSpec());
    if (runtime->LoadNetwork(id, std::move(optimised), complaint) != armnn::Status::Success ||
        runtime->EnqueueWorkload(id, inputs, outputs) != armnn::Status::Success)
        throw std::runtime_error("it does not run: " + complaint);
}

// Runs an Arm NN or TFLite file on the reference back end. The ports are the inputs and then the
// outputs.
extern "C" const char *run(const uint8_t *bytes, size_t size, const Port *ports, size_t input_count,
                           size_t output_count)
{
    return complaint_of([&] {
        std::vector<uint8_t> file(bytes, bytes + size);
        if (std::string(bytes + 4, bytes + 8) == "TFL3")
            run_with(armnnTfLiteParser::ITfLiteParser::Create(), file, ports, input_count,
                     output_count);
        else
            run_with(armnnDeserializer::IDeserializer::Create(), file, ports, input_count,
                     output_count);
    });
}
