"""Small ONNX graphs, compiled for the NPU. Import it only once `needs` has provided `qairt`."""

import functools

import numpy as np
import onnx
import onnxruntime
import onnxruntime_qnn
from onnx import TensorProto, helper, numpy_helper

# Genie's pipeline passes only quantised tensors between its nodes. These 16 bits go from -4 to 4.
STEP, ZERO = np.float32(2**-13), np.uint16(2**15)


class Graph:
    def __init__(self):
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []

    def op(self, kind, *operands, **attributes):
        """An operand is a tensor's name, an array of weights, a list of integers or a NumPy scalar."""
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                array = np.array(operand, np.float16 if isinstance(operand, np.ndarray) else None)
                operand = f"constant{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(array, operand))
            names.append(operand)
        result = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [result], f"node{len(self.nodes)}", **attributes))
        return result

    def input(self, name, shape, kind=TensorProto.FLOAT16):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name, shape, value, kind=TensorProto.FLOAT16):
        next(node for node in self.nodes if node.output[0] == value).output[0] = name
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def quantised_input(self, name, shape):
        values = self.op("DequantizeLinear", self.input(name, shape, TensorProto.UINT16), STEP, ZERO)
        return self.op("Cast", values, to=TensorProto.FLOAT16)

    def quantised_output(self, name, shape, value):
        levels = self.op("QuantizeLinear", self.op("Cast", value, to=TensorProto.FLOAT), STEP, ZERO)
        return self.output(name, shape, levels, TensorProto.UINT16)

    def model(self):
        graph = helper.make_graph(self.nodes, "graph", self.inputs, self.outputs, self.constants)
        return helper.make_model(graph, opset_imports=[onnx.OperatorSetIdProto(version=23)], ir_version=10)

    def run(self, **inputs):
        """Its outputs by name, from onnxruntime on the CPU. Quantised tensors go in and out as floats."""
        session = onnxruntime.InferenceSession(
            self.model().SerializeToString(), providers=["CPUExecutionProvider"]
        )
        feed = {}
        for tensor in session.get_inputs():
            values = np.reshape(inputs[tensor.name], tensor.shape)
            is_quantised = tensor.type == "tensor(uint16)"
            feed[tensor.name] = (
                np.round(values / STEP + ZERO).astype(np.uint16)
                if is_quantised
                else values.astype(np.float16)
            )
        results = zip(session.get_outputs(), session.run(None, feed), strict=True)
        return {
            tensor.name: (values - np.float32(ZERO)) * STEP if values.dtype == np.uint16 else values
            for tensor, values in results
        }

    def compile(self, folder, name):
        """Writes a context binary whose file's name begins with `name`."""
        register_compiler()
        wrapper = folder / f"{name}.onnx"
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        for key, value in {"enable": "1", "embed_mode": "0", "file_path": str(wrapper)}.items():
            options.add_session_config_entry(f"ep.context_{key}", value)
        devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == onnxruntime_qnn.get_ep_name()]
        target = {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), "htp_arch": "73", "soc_model": "60"}
        options.add_provider_for_devices(devices, target | {"offload_graph_io_quantization": "0"})
        # Through a file: its path goes into the graph's name, and Genie refuses two of one name.
        source = wrapper.with_suffix(".source")
        onnx.save(self.model(), source)
        onnxruntime.InferenceSession(source, options)
        source.unlink()
        wrapper.unlink()


@functools.cache
def register_compiler():
    onnxruntime.register_execution_provider_library(
        onnxruntime_qnn.get_ep_name(), onnxruntime_qnn.get_library_path()
    )
