"""The wear ensemble: a search over pipelines, and a vote among the best."""
