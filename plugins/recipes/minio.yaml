# MinIO Operator: Tenant.
apiVersion: ops.shturval.tech/v1alpha1
kind: ShturvalPlugin
metadata:
  name: minio-health
spec:
  source: {builtin: cel}
  selector: {}
  settings:
    checks:
      - apiVersion: minio.min.io/v2
        kind: Tenant
        # A Tenant has no conditions. These are the states that its operator cannot leave by itself.
        failed: >-
          status.currentState in [
            'Another MinIO Tenant already exists in the namespace',
            'Different versions across MinIO Pools',
            'Pool Decommissioning Not Allowed',
            'Statefulset not controlled by operator',
            'Tenant credentials are not set properly']
        current: status.currentState == 'Initialized'
        message: status.currentState
