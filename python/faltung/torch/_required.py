"""Imported first, to say what is missing before anything stumbles over it."""

try:
    import torch
except ImportError as error:
    raise ImportError("faltung.torch needs PyTorch: pip install 'faltung[torch]'") from error

if torch.__version__ < "2.10":
    raise ImportError(f"faltung.torch needs PyTorch 2.10 or later, but this is {torch.__version__}")
