# A recent Python, and the installer with which it takes latest.txt from PyPI.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - pip
  - uv
