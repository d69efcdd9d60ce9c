# The signature tests sign with the current Cosign, and make their PGP keys with GnuPG.
name: signing
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cosign=3.0.4
  - gnupg=2.5.18
