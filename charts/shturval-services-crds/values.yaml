# This chart has no values.
