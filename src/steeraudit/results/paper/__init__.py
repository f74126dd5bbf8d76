"""Finished runs beside the published figures of the paper."""
