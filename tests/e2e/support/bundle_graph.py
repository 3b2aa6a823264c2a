"""A tiny Llama as the graphs of a QAIRT bundle. Import it only once `needs` has provided `qairt`."""

import numpy as np
from onnx import TensorProto

from support.onnx_graph import Graph


class Llama(Graph):
    """The model for `rows` tokens at a time, with the tensor names and layouts that Genie expects.

    One that `sees` is given embeddings and not tokens, and adds an image's deepstack after its first layer.
    """

    def __init__(self, config, weights, rows, size, sees=False):
        super().__init__()
        self.config, self.weights, self.rows, self.size = config, weights, rows, size
        self.head = config["head_dim"]
        if sees:
            x = self.quantised_input("inputs_embeds", [1, rows, config["hidden_size"]])
        else:
            ids = self.input("input_ids", [1, rows], TensorProto.INT32)
            x = self.op("Gather", weights["model.embed_tokens.weight"], ids)
        self.mask = self.input("attention_mask", [1, 1, rows, self.size])
        self.cos, self.sin = (
            self.input(f"position_ids_{f}", [1, 1, rows, self.head // 2]) for f in ("cos", "sin")
        )
        for layer in range(config["num_hidden_layers"]):
            name = f"model.layers.{layer}"
            x = self.op("Add", x, self.attend(self.norm(x, f"{name}.input_layernorm"), layer))
            x = self.op("Add", x, self.feed(self.norm(x, f"{name}.post_attention_layernorm"), f"{name}.mlp"))
            if sees and layer == 0:
                deepstack = self.quantised_input("deepstack_visual_embeds_0", [rows, config["hidden_size"]])
                x = self.op("Add", x, deepstack)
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
