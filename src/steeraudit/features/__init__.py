"""Optional features. Each is whole in its package, and only `registry.py` names it."""
