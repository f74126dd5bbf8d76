"""What a steer does to a state. A new operator is one file here, and one line below."""

from steeraudit.vectors.operators import ablate, add, clamp
from steeraudit.vectors.operators.operator import Operator

OPERATORS: dict[str, Operator] = {
    "add": add.OPERATOR,
    "ablate": ablate.OPERATOR,
    "clamp": clamp.OPERATOR,
}
