# The adoption tests make releases with Helm 3.
name: helm3
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-helm=3.19.0
