"""Other families' heads, appended to a real Darknet graph, so that each carries real detections.

A head gets the Darknet model's best proposals, and writes them as that family's exporter would.
"""

import numpy as np
import onnx
from onnx import TensorProto

from detexplain.adapters.darknet.to_onnx import add_network
from detexplain.adapters.onnx_graph import Graph
from detexplain.adapters.tensors.decoding import grid_cells

SIDE = 320
CELLS = grid_cells((SIDE, SIDE), (8, 16, 32))
MEAN, DEVIATION = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))


def save_named(graph, outputs, path, **metadata):
    model = onnx.load_from_string(graph.serialize(list(outputs.values())))
    for name, output in zip(outputs, model.graph.output, strict=True):
        model.graph.node.append(onnx.helper.make_node("Identity", [output.name], [name]))
        output.name = name
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


class Export:
    def __init__(self, darknet, layout, batch=1, half=False):
        self.graph = Graph()
        self.op = op = self.graph.op
        kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
        x = op(
            "Cast", self.graph.input("images", [batch, 3, SIDE, SIDE], kind), to=TensorProto.FLOAT
        )
        if layout.startswith("yolox"):
            x = op("Div", op("Gather", x, [2, 1, 0], axis=1), 255.0)
        elif "detr" in layout and not layout.startswith("rtdetr"):
            x = op("Add", op("Mul", x, DEVIATION), MEAN)
        self.xyxy, objectness, self.classes = add_network(
            self.graph, darknet._network, darknet._weights, x
        )
        self.objectness = op("Unsqueeze", objectness, [2])
        self.scores = op("Mul", self.objectness, self.classes)
        low, high = (op("Slice", self.xyxy, [start], [start + 2], [2]) for start in (0, 2))
        self.centres = self.join(op("Mul", op("Add", low, high), 0.5), op("Sub", high, low))
        self.best = op("ReduceMax", self.scores, axes=[2])
        self.label = op("Cast", op("ArgMax", self.scores, axis=2), to=TensorProto.FLOAT)
        self.outputs = getattr(self, layout.replace("-", "_"))()

    def save(self, path, **metadata):
        return save_named(self.graph, self.outputs, path, **metadata)

    def join(self, *parts):
        return self.op("Concat", *parts, axis=2)

    def padded(self, rows, count):
        return self.op("Pad", rows, [0, 0, 0, 0, count - 1500, 0])

    def top(self, rows, count=300):
        self.op("TopK", self.op("Squeeze", self.best, [2]), [count])
        node = self.graph._graph.node[-1]
        node.output.append(f"{node.output[0]}_indices")
        return self.op("GatherND", rows, self.op("Unsqueeze", node.output[1], [2]), batch_dims=1)

    def suppressed(self, rows):
        """The rows that NMS keeps, from the first image alone, as some exporters' NMS does."""
        first = [self.op("Slice", x, [0], [1], [0]) for x in (self.xyxy, self.scores, rows)]
        scores = self.graph.transpose(first[1], 0, 2, 1)
        kept = self.op("NonMaxSuppression", first[0], scores, [20], [0.45], [0.25])
        return self.op(
            "Gather", self.op("Squeeze", first[2], [0]), self.op("Gather", kept, 2, axis=1)
        )

    def yolov5(self):
        return {
            "output0": self.padded(
                self.join(self.centres, self.objectness, self.classes), 3 * len(CELLS)
            )
        }

    def yolov8(self):
        rows = self.padded(self.join(self.centres, self.scores), len(CELLS))
        return {"output0": self.graph.transpose(rows, 0, 2, 1)}

    def end2end(self):
        return {"output0": self.top(self.join(self.xyxy, self.best, self.label))}

    def nms(self):
        rows = self.suppressed(self.join(self.xyxy, self.best, self.label))
        rows = self.op("Slice", self.op("Pad", rows, [0, 0, 300, 0]), [0], [300], [0])
        others = self.op("Mul", self.op("Slice", self.end2end()["output0"], [1], [99], [0]), 0.0)
        return {"output0": self.op("Concat", self.op("Unsqueeze", rows, [0]), others, axis=0)}

    def yolov7_nms(self):
        image = self.op("Mul", self.best, 0.0)
        return {"output": self.suppressed(self.join(image, self.xyxy, self.label, self.best))}

    def yolox_decoded(self):
        return {
            "output": self.padded(
                self.join(self.centres, self.objectness, self.classes), len(CELLS)
            )
        }

    def rtdetr(self):
        return {
            "output0": self.top(self.join(self.op("Div", self.centres, float(SIDE)), self.scores))
        }

    def rtdetr_top1(self):
        boxes = self.op("Div", self.centres, float(SIDE))
        return {"output0": self.top(self.join(boxes, self.best, self.label))}

    def queries(self, logits):
        boxes = self.op("Div", self.centres, float(SIDE))
        return {"logits": self.top(logits), "pred_boxes": self.top(boxes)}

    def detr(self):
        nothing = self.op("Max", self.op("Sub", 1.0, self.op("ReduceSum", self.scores, [2])), 1e-9)
        logits = self.op("Log", self.op("Max", self.join(self.scores, nothing), 1e-12))
        return self.queries(self.op("Add", logits, 8.0))

    def deformable_detr(self):
        scores = self.op("Max", self.scores, 1e-12)
        return self.queries(self.op("Log", self.op("Div", scores, self.op("Sub", 1.0, scores))))

    rtdetr_logits = deformable_detr

    def custom(self):
        """No known family: three outputs, with corners y first in fractions and classes from 1."""
        boxes = self.op("Div", self.op("Gather", self.xyxy, [1, 0, 3, 2], axis=2), float(SIDE))
        return {"where": boxes, "how_sure": self.best, "what": self.op("Add", self.label, 1.0)}


def constant_model(path, values, shape=(1, 3, 64, 64)):
    """A model that returns `values`, whatever it is given."""
    graph = Graph()
    zero = graph.op("Mul", graph.op("ReduceMean", graph.input("x", shape), keepdims=0), 0.0)
    path.write_bytes(graph.serialize([graph.op("Add", zero, np.asarray(values, float))]))
    return path
