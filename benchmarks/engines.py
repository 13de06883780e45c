"""The engines that were weighed for the tree scorer. As a script, it measures one."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from timeit import repeat

import numpy as np
import psutil

from fraudscore import artifact

ROOT = Path(__file__).parent.parent
WORK = ROOT / "build/bench"
TREES = artifact.read(next(ROOT.glob("models/ensemble-*.pretrained.*")), probe=False).trees


def write_onnx() -> None:
    from onnx import TensorProto, helper, numpy_helper

    is_leaf = TREES.feature < 0
    tree = np.searchsorted(TREES.roots, np.arange(len(is_leaf)), side="right") - 1
    start = TREES.roots[tree]
    number = np.arange(len(tree)) - start
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree.tolist(),
        nodes_nodeids=number.tolist(),
        nodes_featureids=np.maximum(TREES.feature, 0).tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(TREES.threshold),
        nodes_truenodeids=np.where(is_leaf, 0, TREES.left - start).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, TREES.right - start).tolist(),
        target_treeids=tree[is_leaf].tolist(),
        target_nodeids=number[is_leaf].tolist(),
        target_ids=[0] * int(is_leaf.sum()),
        target_weights_as_tensor=numpy_helper.from_array(TREES.value[is_leaf]),
    )
    x = helper.make_tensor_value_info("x", TensorProto.DOUBLE, [None, 28])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 1])
    opsets = [helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("", 17)]
    model = helper.make_model(
        helper.make_graph([node], "trees", [x], [y]), opset_imports=opsets, ir_version=9
    )
    (WORK / "trees.onnx").write_bytes(model.SerializeToString())


def onnx() -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(WORK / "trees.onnx", options, ["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x})[0][:, 0] * TREES.affine[0] + TREES.affine[1]


def walk(x: np.ndarray) -> np.ndarray:
    sums = []
    for block in np.array_split(x, -(-len(x) // 32)):
        node = np.tile(TREES.roots, len(block))
        moving = np.flatnonzero(TREES.feature[node] >= 0)
        while len(moving):
            at = node[moving]
            goes_left = block[moving // len(TREES.roots), TREES.feature[at]] <= TREES.threshold[at]
            node[moving] = at = np.where(goes_left, TREES.left[at], TREES.right[at])
            moving = moving[TREES.feature[at] >= 0]
        sums.append(TREES.value[node].reshape(len(block), -1).sum(axis=1))
    return np.concatenate(sums) * TREES.affine[0] + TREES.affine[1]


if __name__ == "__main__":
    rows, process = np.load(WORK / "rows.npy"), psutil.Process()
    started, before = time.perf_counter(), process.memory_info().rss
    score = {"numba": lambda: TREES.score, "onnx": onnx, "numpy": lambda: walk}[sys.argv[1]]()
    score(rows[:1])
    startup, memory = time.perf_counter() - started, process.memory_info().rss - before
    singles = iter(rows[:, None])
    one = np.median(repeat(lambda: score(next(singles)), number=200, repeat=5)) / 200
    many = np.median(repeat(lambda: score(rows), number=1, repeat=3))
    print(json.dumps([startup, memory, one, many, float(score(rows).sum())]))
