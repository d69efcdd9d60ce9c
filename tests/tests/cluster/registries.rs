//! The ways in which hosted OCI registries differ from a plain one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::*;

fn registry_with(versions: &[&str]) -> Registry {
    let registry = Registry::start(World::shared());
    versions.iter().for_each(|version| registry.push(World::shared(), &Chart::app(version)));
    registry
}

fn at(address: &str) -> Value {
    json!({"url": format!("oci://{address}/charts"), "insecure": true})
}

/// A demand for a token, with no scope.
fn challenge(request: &Request) -> Reply {
    let header = format!("Bearer realm=\"http://{}/token\",service=\"test\"", request.headers["host"]);
    Reply::status(401).header("www-authenticate", header)
}

fn bearer(request: &Request) -> Option<&str> {
    request.headers.get("authorization")?.strip_prefix("Bearer ")
}

#[test]
fn a_token_that_is_refused_with_400_is_replaced() {
    let (registry, current) = (registry_with(&["1.0.0", "1.1.0"]), Arc::new(AtomicUsize::new(0)));
    let valid = current.clone();
    let front = registry.behind(move |request| {
        let token = valid.load(Ordering::SeqCst).to_string();
        match bearer(request) {
            _ if request.path.starts_with("/token") => {
                Some(Reply::ok(json!({"token": token, "expires_in": 3600}).to_string()))
            }
            None => Some(challenge(request)),
            Some(shown) => (shown != token).then(|| Reply::status(400)),
        }
    });
    let service = using("stale-token", at(&front.address));
    service.ready();
    current.fetch_add(1, Ordering::SeqCst);
    service.set(json!({"version": "1.1.0"})).ready_at(2);
    assert_eq!(service.events("ErrorUpdateService"), [""; 0]);
}

#[test]
fn a_token_is_asked_for_with_the_scope_that_the_challenge_lacks() {
    let registry = registry_with(&["1.0.0"]);
    let front = registry.behind(|request| match request.path.strip_prefix("/token") {
        Some(query) => Some(Reply::ok(
            json!({"token": query.ends_with("&scope=repository%3Acharts%2Fapp%3Apull").to_string()}).to_string(),
        )),
        None => (bearer(request) != Some("true")).then(|| challenge(request)),
    });
    using("scopeless", at(&front.address)).ready();
}

#[test]
fn an_identity_token_is_exchanged_and_goes_to_no_other_host() {
    let (world, registry, elsewhere) =
        (World::shared(), registry_with(&["1.0.0"]), Server::start(|_| Reply::status(500)));
    let start = |redirect: Option<String>| {
        registry.behind(move |request| match (request.path.as_str(), &redirect) {
            ("/token", Some(target)) => Some(Reply::status(307).header("location", target.clone())),
            ("/token", None)
                if request.text().contains("grant_type=refresh_token")
                    && request.text().contains("refresh_token=s3cr3t%2B") =>
            {
                Some(Reply::ok(r#"{"access_token": "granted"}"#))
            }
            _ => (bearer(request) != Some("granted")).then(|| challenge(request)),
        })
    };
    let (redirecting, front) = (start(Some(elsewhere.url.clone())), start(None));
    let entry = json!({"auth": base64("00000000-0000-0000-0000-000000000000:"), "identitytoken": "s3cr3t+"});
    let config = json!({"auths": {&redirecting.address: entry, &front.address: entry}});
    let secret = json!({"secretRef": world.secret("identity", json!({".dockerconfigjson": config.to_string()}))});
    let service = using("identity", with(at(&redirecting.address), secret.clone()));
    assert_contains(&sync_failure("identity"), "redirects the login");
    world.add_repository("identity", with(at(&front.address), secret));
    service.ready();
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_tag_may_point_to_an_index_and_one_that_is_no_whole_version_is_never_the_newest() {
    let (world, registry) = (World::shared(), registry_with(&["1.0.0", "1.1.0"]));
    registry.crane(&["index", "append", "--manifest", "/charts/app:1.1.0", "--tag", "/charts/app:1.1.0"]);
    for tag in ["2", "1.9", "20240101", "2024.01.02"] {
        registry.crane(&["tag", "/charts/app:1.0.0", tag]);
    }
    world.add_repository("tagged", at(&registry.address));
    let service = world.service("tagged", json!({"reponame": "tagged", "version": ""}));
    assert_eq!(service.ready().status()["currentVersion"], "1.1.0");
}

#[test]
fn an_index_may_point_into_a_registry_which_gets_no_password_and_has_to_match_the_digest() {
    let (world, registry, repository) =
        (World::shared(), registry_with(&["1.0.0", "1.1.0+up4", "2.0.0"]), Repository::default());
    let front = registry.behind(|request| match bearer(request) {
        _ if request.path.starts_with("/token") => Some(Reply::ok(r#"{"token": "anybody"}"#)),
        token => token.is_none().then(|| challenge(request)),
    });
    let url = |tag: &str| format!("oci://{}/charts/app{tag}", front.address);
    repository.add_at(&Chart::app("1.0.0"), &url(":1.0.0"));
    repository.add_at(&Chart::app("1.1.0+up4"), &url(""));
    repository.add_at(&Chart::app("2.0.0").file("salt", "other"), &url(":2.0.0"));
    let server = repository.serve();
    world.add_repository(
        "pointing",
        json!({"url": server.url, "insecure": true, "username": "user", "password": "word"}),
    );
    let service = world.service("pointing", json!({"reponame": "pointing"}));
    service.ready().set(json!({"version": "1.1.0"})).ready_at(2);
    service.set(json!({"version": "2.0.0"})).wait_for_message("Install", "ErrorUpdateService", "but the index says");
    let is_basic = |request: &Request| request.headers.get("authorization").is_some_and(|it| it.starts_with("Basic"));
    assert!(!front.requests().iter().any(is_basic));
}

#[test]
fn a_list_of_tags_that_never_ends_is_given_up_by_its_size() {
    let page = json!({"tags": ["x".repeat(3 << 20)]}).to_string();
    let server = Server::start(move |_| Reply::ok(page.clone()).header("Link", "<list?last=x>; rel=\"next\"".into()));
    let service = using("endless-tags", json!({"url": format!("oci://{}/charts", server.address), "insecure": true}));
    service.set(json!({"version": "^1"})).wait_for_message("Install", "ErrorInstallService", "more than 16 MiB");
    service.delete().gone();
}
