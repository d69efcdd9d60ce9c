# The probe tests query a real Prometheus.
name: prometheus
channels:
  - conda-forge
  - nodefaults
dependencies:
  - prometheus=2.34.0
