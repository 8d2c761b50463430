"""Leave out the examples and modules that need PyTorch, where it is not installed."""

from importlib.util import find_spec

collect_ignore = [] if find_spec("torch") else ["docs/embeddings.md", "src/xpod/backends/torch.py"]
