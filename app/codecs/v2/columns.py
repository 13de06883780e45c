"""Finding the columns of payments among a request's tensors, by position or by name."""

from collections.abc import Sequence

from app.codecs.v2.messages import InputTensor
from app.codecs.v2.tensors import Array, invalid
from fraudscore.inputs.names import fold, has, listing


class Columns:
    """The columns that a request sent, each an (n,) array of the type that it was sent in.

    A request has either one tensor whose columns are those of `order`, or one tensor for each
    column, under that column's name.
    """

    def __init__(
        self, tensors: Sequence[InputTensor], arrays: Sequence[Array], order: Sequence[str]
    ) -> None:
        self.order = order
        self.matrix: Array | None = None  # (n, len(order)), if they came as one tensor.
        self._named: dict[str, Array] = {}
        first = tensors[0]
        if len(tensors) == 1 and not (_is_column(first) and has(order, first.name)):
            if first.shape[-1] != len(order):
                raise invalid(
                    f"expected shape [n, {len(order)}], found {first.shape}; send that one tensor,"
                    f" or one of shape [n] for each of {listing(order)}"
                )
            self.matrix = arrays[0].reshape(-1, len(order))
            self.rows = len(self.matrix)
            return
        self.rows = first.shape[0]
        for tensor, array in zip(tensors, arrays, strict=True):
            name = listing([tensor.name])
            if not _is_column(tensor) or len(array) != self.rows:
                raise invalid(
                    f"tensor {name} has shape {tensor.shape}; as one column of several, it must"
                    f" have [{self.rows}] or [{self.rows}, 1]"
                )
            if fold(tensor.name) == "threshold":
                raise invalid("give the threshold in the request's parameters, not as a tensor")
            if self._named.setdefault(fold(tensor.name), array) is not array:
                raise invalid(f"two tensors are named {name}; keep one")

    def get(self, name: str) -> Array | None:
        if self.matrix is None:
            return self._named.get(fold(name))
        folded = list(map(fold, self.order))
        return self.matrix[:, folded.index(fold(name))] if fold(name) in folded else None

    def need(self, names: Sequence[str]) -> list[Array]:
        found = [column for name in names if (column := self.get(name)) is not None]
        if len(found) < len(names):
            missing = [name for name in names if self.get(name) is None]
            raise invalid(f"missing tensor {listing(missing, 30)}; found {listing(self._named)}")
        return found


def _is_column(tensor: InputTensor) -> bool:
    return tensor.shape[1:] in ([], [1])
