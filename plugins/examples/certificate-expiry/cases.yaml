# Run with `shturval-operator plugin test`.
settings: {minimumDays: 14}
grants: {read: [{group: "", kind: Secret}]}
cases:
  - name: fourteen days are enough, and time alone can change that
    given: {now: "2027-03-11T06:15:44Z"}
    object: &secret
      apiVersion: v1
      kind: Secret
      data:
        # Self-signed, and valid until 2027-03-25T06:15:44Z.
        tls.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJnakNDQVNlZ0F3SUJBZ0lVQXVBKzBWT2pSdUFQc21mdFdmbmx3Y2h1TVBRd0NnWUlLb1pJemowRUF3SXcKRmpFVU1CSUdBMVVFQXd3TFpYaGhiWEJzWlM1amIyMHdIaGNOTWpZeE1qSTFNRFl4TlRRMFdoY05NamN3TXpJMQpNRFl4TlRRMFdqQVdNUlF3RWdZRFZRUUREQXRsZUdGdGNHeGxMbU52YlRCWk1CTUdCeXFHU000OUFnRUdDQ3FHClNNNDlBd0VIQTBJQUJPb0lYdkJZOU5nOVRwVmMzQmJCcjNiVVRRb0hTUVNXckdkQ1FpRGtML04xd29Obllxa08KcVpHVWIvQ0xPbm0vVE5BZ1hTQlZEYnl6NFIyZTdJWWNjcjJqVXpCUk1CMEdBMVVkRGdRV0JCUnk1ejFtM28rTwpQYk1rb1NFTzZqOWlYYit1WXpBZkJnTlZIU01FR0RBV2dCUnk1ejFtM28rT1BiTWtvU0VPNmo5aVhiK3VZekFQCkJnTlZIUk1CQWY4RUJUQURBUUgvTUFvR0NDcUdTTTQ5QkFNQ0Ewa0FNRVlDSVFDZjdDbnBwWTY2UG1JRXpxanMKc01VSldFc1hVaC9zeFhRR1dLeDQxejhVOWdJaEFJREg4L2VVR3BNaUIwSUY0clpEcS80TVQyczFSNXRQTi9QdAp1KzZLVkRUdwotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
    expect: {status: Healthy, recheckSeconds: 3600}
  - name: thirteen are not
    given: {now: "2027-03-12T06:15:44Z"}
    object: *secret
    expect: {status: Degraded, message: has 13 days left}
  - name: an expired certificate has none
    given: {now: "2027-04-24T06:15:44Z"}
    object: *secret
    expect: {status: Degraded, message: has 0 days left}
  - name: a blank certificate cannot be judged
    object: {apiVersion: v1, kind: Secret, data: {tls.crt: ""}}
    expect: {status: Unknown, message: tls.crt is blank}
  - name: other Secrets are left to the next plugin
    object: {apiVersion: v1, kind: Secret, data: {greeting: aGVsbG8=}}
    expect: {status: None}
