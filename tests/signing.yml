# The signature tests sign with the current Cosign, and make their other keys with GnuPG and OpenSSL.
name: signing
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cosign=3.0.4
  - gnupg=2.5.18
  - openssl=3.6.5
