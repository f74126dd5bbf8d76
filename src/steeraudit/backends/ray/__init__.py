"""Answering requests on Ray workers."""
