"""`add`: the state gains alpha times the vector."""

from steeraudit.vectors.operators.operator import Operator

OPERATOR = Operator(lambda state, vector, alpha: alpha * vector)
