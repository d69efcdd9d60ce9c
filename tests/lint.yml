# The linters for what is not Rust.
name: lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cargo-deny=0.19.0
  - shellcheck=0.11.0
