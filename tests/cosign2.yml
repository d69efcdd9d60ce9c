# The signature tests also sign with Cosign 2, whose format differs.
name: cosign2
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cosign=2.6.0
