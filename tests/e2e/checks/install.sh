# shellcheck shell=bash
# The charts and the image.

install_operator() {
  helm upgrade --install shturval-services "$WORK"/charts/shturval-services-[0-9]*.tgz --namespace "$SYSTEM" "$@"
  rolled_out
}

# With the default values, so with no certificate unless the cluster has cert-manager.
the_charts_install_under_restricted_pod_security() {
  apply namespaces
  helm install shturval-services-crds "$WORK"/charts/shturval-services-crds-*.tgz --namespace "$SYSTEM"
  k wait --for condition=Established "${CRDS[@]}" --timeout="${TIMEOUT}s"
  install_operator --set-string "image.repository=${IMAGE%:*},image.tag=${IMAGE##*:}"
  apply repository
  eventually prints true field shturvalrepoconfig/shturval-e2e '{.status.ready}'
}

the_image_answers_as_manager() {
  prints 'shturval-operator *' k exec "$DEPLOYMENT" -- /manager --version
}

two_replicas_start_with_a_given_certificate() {
  local host=shturval-services-webhook-service.$SYSTEM.svc
  openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=shturval-e2e -addext "subjectAltName=DNS:$host" \
    -keyout "$WORK/tls.key" -out "$WORK/tls.crt"
  k create secret tls shturval-e2e-webhook --cert "$WORK/tls.crt" --key "$WORK/tls.key"
  { fixture operator-values && sed 's/^/    /' "$WORK/tls.crt"; } >"$WORK/values.yaml"
  install_operator --values "$WORK/values.yaml"
  eventually prints 'true true ' operator_pods '{.status.containerStatuses[0].ready} '
}

uninstalling_the_charts_keeps_the_crds() {
  helm uninstall shturval-services shturval-services-crds --namespace "$SYSTEM"
  eventually prints '' operator_pods '{.metadata.name} '
  prints '' field ssc/shturval-services '{.metadata.deletionTimestamp}'
  prints '' k get "${CRDS[@]}" --output 'jsonpath={.items[*].metadata.deletionTimestamp}'
}
