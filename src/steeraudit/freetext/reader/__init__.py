"""A reader: a model that answers yes/no questions about a reply."""
