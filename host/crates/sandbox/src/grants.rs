//! What a plugin may reach. Every refusal says which grant would allow it.

use shturval_api::urls::{parse_address, parse_http_url};
use shturval_api::{Grants, KindGrant, ObjectRef, group_of};
use url::Url;

fn covers(grants: &[KindGrant], api_version: &str, kind: &str) -> bool {
    grants.iter().any(|grant| grant.group == group_of(api_version) && grant.kind == kind)
}

/// `verb` names the list in `spec.grants`. `home` is the service's namespace.
fn check(
    verb: &str,
    grants: &[KindGrant],
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    home: &str,
) -> Result<(), String> {
    if !covers(grants, api_version, kind) {
        return Err(format!("grants.{verb} lacks {{group: {:?}, kind: {kind}}}", group_of(api_version)));
    }
    match namespace.filter(|namespace| !namespace.is_empty() && *namespace != home) {
        Some(other) => {
            Err(format!("namespace {other} is not granted; a plugin may {verb} only in the service's, {home}"))
        }
        None => Ok(()),
    }
}

pub(super) fn check_read(
    grants: &Grants,
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    home: &str,
) -> Result<(), String> {
    check("read", &grants.read, api_version, kind, namespace, home)
}

pub(super) fn check_write(grants: &Grants, object: &ObjectRef, home: &str) -> Result<(), String> {
    check("write", &grants.write, &object.api_version, &object.kind, object.namespace.as_deref(), home)
}

pub(super) fn reads_secrets(grants: &Grants) -> bool {
    covers(&grants.read, "v1", "Secret")
}

pub(super) fn check_http(grants: &Grants, url: &str) -> Result<Url, String> {
    let url = parse_http_url(url).map_err(|error| format!("the URL {error}"))?;
    let wanted = (url.host_str().unwrap_or_default().to_owned(), url.port_or_known_default().unwrap_or_default());
    match grants.http.iter().any(|granted| parse_address(granted).as_ref() == Some(&wanted)) {
        true => Ok(url),
        false => Err(format!("grants.http lacks {}:{}", wanted.0, wanted.1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_granted_by_its_real_host_and_port() {
        let grants = Grants { http: vec!["Kafka.svc:80".into(), "[::1]:8443".into()], ..Grants::default() };
        for (url, is_granted) in [
            ("http://kafka.svc/metrics", true),
            ("http://KAFKA.svc:80", true),
            ("https://[::1]:8443/", true),
            ("https://kafka.svc/", false),
            ("http://kafka.svc:81/", false),
            ("http://kafka.svc:80@other.example/", false),
            ("http://kafka.svc.other.example/", false),
            ("file://kafka.svc/etc/passwd", false),
        ] {
            assert_eq!(check_http(&grants, url).is_ok(), is_granted, "{url}");
        }
    }
}
