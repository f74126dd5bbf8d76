"""The evidence from free text: replies, their scorers and judges, the dose search, and its studies and claims."""
