"""A tiny Llama as the graphs of a QAIRT bundle. Import it only once `needs` has provided `qairt`."""

import functools

import numpy as np
import onnx
import onnxruntime
import onnxruntime_qnn
from onnx import TensorProto, helper, numpy_helper


class Graph:
    """The model for `rows` tokens at a time, with the tensor names and layouts that Genie expects."""

    def __init__(self, config, weights, rows, size):
        self.config, self.weights, self.rows, self.size = config, weights, rows, size
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []
        self.head = config["head_dim"]
        ids = self.input("input_ids", [1, rows], TensorProto.INT32)
        self.mask = self.input("attention_mask", [1, 1, rows, self.size])
        self.cos, self.sin = (
            self.input(f"position_ids_{f}", [1, 1, rows, self.head // 2]) for f in ("cos", "sin")
        )
        x = self.op("Gather", weights["model.embed_tokens.weight"], ids)
        for layer in range(config["num_hidden_layers"]):
            name = f"model.layers.{layer}"
            x = self.op("Add", x, self.attend(self.norm(x, f"{name}.input_layernorm"), layer))
            x = self.op("Add", x, self.feed(self.norm(x, f"{name}.post_attention_layernorm"), f"{name}.mlp"))
        self.output(
            "logits", [1, rows, config["vocab_size"]], self.linear(self.norm(x, "model.norm"), "lm_head")
        )

    def attend(self, x, layer):
        name, rows, head = f"model.layers.{layer}.self_attn", self.rows, self.head
        heads, groups = self.config["num_attention_heads"], self.config["num_key_value_heads"]

        def project(kind, count):
            split = self.op("Reshape", self.linear(x, f"{name}.{kind}_proj"), [1, rows, count, head])
            return self.op("Transpose", split, perm=[0, 2, 1, 3])

        def cached(kind, new, axis):
            def shape(length):
                return [groups, 1, *((head, length) if axis == 3 else (length, head))]

            past = self.input(f"past_{kind}_{layer}_in", shape(self.size - rows))
            return self.op(
                "Concat", past, self.output(f"past_{kind}_{layer}_out", shape(rows), new), axis=axis
            )

        keys = cached("key", self.op("Transpose", self.rotate(project("k", groups)), perm=[1, 0, 3, 2]), 3)
        values = cached("value", self.op("Transpose", project("v", groups), perm=[1, 0, 2, 3]), 2)
        queries = self.op("Mul", self.rotate(project("q", heads)), np.array([head**-0.5]))
        grouped = [groups, 1, heads // groups * rows]
        scores = self.op("MatMul", self.op("Reshape", queries, [*grouped, head]), keys)
        scores = self.op("Add", self.op("Reshape", scores, [1, heads, rows, self.size]), self.mask)
        shares = self.op("Reshape", self.op("Softmax", scores, axis=-1), [*grouped, self.size])
        mixed = self.op("Reshape", self.op("MatMul", shares, values), [1, heads, rows, head])
        joined = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [1, rows, heads * head])
        return self.linear(joined, f"{name}.o_proj")

    def rotate(self, x):
        half = self.head // 2
        a, b = (self.op("Slice", x, [start], [start + half], [3]) for start in (0, half))
        first = self.op("Sub", self.op("Mul", a, self.cos), self.op("Mul", b, self.sin))
        second = self.op("Add", self.op("Mul", a, self.sin), self.op("Mul", b, self.cos))
        return self.op("Concat", first, second, axis=3)

    def feed(self, x, name):
        gate, up = (self.linear(x, f"{name}.{kind}_proj") for kind in ("gate", "up"))
        return self.linear(
            self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up), f"{name}.down_proj"
        )

    def norm(self, x, name):
        return self.op(
            "RMSNormalization", x, self.weights[f"{name}.weight"], epsilon=self.config["rms_norm_eps"]
        )

    def linear(self, x, name):
        return self.op("MatMul", x, self.weights[f"{name}.weight"].T)

    def op(self, kind, *operands, **attributes):
        """An operand is a tensor's name, an array of weights or a list of integers."""
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                array = np.array(operand, np.int64 if isinstance(operand, list) else np.float16)
                operand = f"constant{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(array, operand))
            names.append(operand)
        result = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [result], f"node{len(self.nodes)}", **attributes))
        return result

    def input(self, name, shape, kind=TensorProto.FLOAT16):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name, shape, value):
        next(node for node in self.nodes if node.output[0] == value).output[0] = name
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape))
        return name

    def compile(self, folder):
        graph = helper.make_graph(self.nodes, "llama", self.inputs, self.outputs, self.constants)
        model = helper.make_model(graph, opset_imports=[onnx.OperatorSetIdProto(version=23)], ir_version=10)
        wrapper = folder / f"ar{self.rows}_cl{self.size}.onnx"
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        for key, value in {"enable": "1", "embed_mode": "0", "file_path": str(wrapper)}.items():
            options.add_session_config_entry(f"ep.context_{key}", value)
        devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == onnxruntime_qnn.get_ep_name()]
        target = {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), "htp_arch": "73", "soc_model": "60"}
        options.add_provider_for_devices(devices, target)
        # Through a file: its path goes into the graph's name, and Genie refuses two of one name.
        source = wrapper.with_suffix(".source")
        onnx.save(model, source)
        onnxruntime.InferenceSession(source, options)
        source.unlink()
        wrapper.unlink()


@functools.cache
def register_compiler():
    onnxruntime.register_execution_provider_library(
        onnxruntime_qnn.get_ep_name(), onnxruntime_qnn.get_library_path()
    )
