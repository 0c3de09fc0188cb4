# What the Python tests, examples and benchmarks need. conda-forge has PyTorch without CUDA.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  # Building and checking the wheel
  - auditwheel
  - nanobind
  - patchelf
  - scikit-build-core
  # The package and its extras
  - dask-core
  - distributed
  - ml_dtypes
  - numpy
  - pytorch-cpu=2.10
  - zarr
  # Test tools, peers and models
  - hypothesis
  - onnx
  - onnxruntime
  - pillow
  - pytest
  - scikit-image
  - scipy
  - timm
  - torchvision=*=cpu*
