"""Answering a round of requests, in this process or on Ray."""
