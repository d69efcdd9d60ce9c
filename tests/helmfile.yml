# The benchmarks measure the operator beside helmfile.
name: helmfile
channels:
  - conda-forge
  - nodefaults
dependencies:
  - helmfile=1.5.2
