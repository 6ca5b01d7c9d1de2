# From a clone: micromamba create -f environment.yml
# For an NVIDIA GPU, change pytorch-cpu to pytorch-gpu.
name: pixelrl
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu>=2.13
  - cxx-compiler
  - pip
  - pip:
      - .
