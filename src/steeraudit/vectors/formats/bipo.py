"""BiPO's files: added to block k's output at every token."""

from steeraudit.vectors.formats.named_tensor import named_tensor_format

FORMAT = named_tensor_format(
    "bipo", r"vec_ep[0-9]+_layer(?P<layer>[0-9]{1,3})(?:_gpu[0-9]+)?\.pt", "vec_ep1_layer{layer}.pt", at="all"
)
