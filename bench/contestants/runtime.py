"""ONNX Runtime, on a graph of nothing but the dense layers."""

import onnxruntime
from onnx import TensorProto, helper, numpy_helper


class OnnxRuntime:
    def __init__(self, workload, precision):
        self.x, _ = workload.floats(precision)
        nodes, constants, layers = [], [], workload.initial_layers()
        link = "Sigmoid" if workload.classes == 2 else "Softmax"
        for number, layer in enumerate(layers):
            names = [f"w{number}", f"b{number}"]
            constants += map(numpy_helper.from_array, (part.astype(self.x.dtype) for part in layer), names)
            nodes += [
                helper.make_node("Gemm", [f"a{number}", *names], [f"z{number}"], transB=1),
                helper.make_node(
                    link if number == len(layers) - 1 else "Relu", [f"z{number}"], [f"a{number + 1}"]
                ),
            ]
        ends = [
            [helper.make_tensor_value_info(f"a{end}", TensorProto.FLOAT, [None, None])]
            for end in (0, len(layers))
        ]
        graph = helper.make_graph(nodes, "dense", *ends, constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        self.session = onnxruntime.InferenceSession(
            model.SerializeToString(), providers=["CPUExecutionProvider"]
        )

    def predict(self, rows):
        return self.session.run(None, {"a0": self.x[:rows]})[0]
