use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::*;

fn one_chart() -> Repository {
    Repository::of([Chart::app("1.0.0")])
}

#[test]
fn a_relative_entry_is_fetched_from_under_any_form_of_the_url() {
    for (index, ending) in ["/charts", "/charts/", "/charts/index.yaml"].into_iter().enumerate() {
        let (server, name) =
            (Repository::of([Chart::app("1.0.0").file("salt", ending)]).serve(), format!("relative-{index}"));
        using(&name, json!({"url": format!("{}{ending}", server.url)})).ready();
        assert_eq!(
            server.requests().iter().map(|request| &*request.path).collect::<Vec<_>>(),
            ["/charts/index.yaml", "/charts/app-1.0.0.tgz"]
        );
    }
}

#[test]
fn credentials_stay_with_their_host_and_out_of_every_message() {
    let world = World::shared();
    let (pointed, redirected) =
        (Chart::app("1.0.0").file("salt", "pointed"), Chart::app("1.1.0").file("salt", "redirected"));
    let (elsewhere, repository) =
        (Repository::of([pointed.clone(), redirected.clone()]).serve(), Repository::of([redirected]));
    repository.add_at(&pointed, &format!("{}/app-1.0.0.tgz", elsewhere.url));
    let (other, expected) = (elsewhere.url.clone(), format!("Basic {}", base64("user:s3cr3t-word")));
    let server = Server::start(move |request| match request.headers.get("authorization") == Some(&expected) {
        false => Reply::status(401),
        true if request.path.ends_with(".tgz") => Reply::redirect(format!("{other}{}", request.path)),
        true => repository.reply(request),
    });
    let service = using("guarded", json!({"url": server.url, "username": "user", "password": "s3cr3t-typo"}));
    assert_contains(&sync_failure("guarded"), "401 Unauthorized; check the username and password");
    world.add_repository("guarded", json!({"url": server.url, "username": "user", "password": "s3cr3t-word"}));
    service.ready().set(json!({"version": "1.1.0"})).ready_at(2);

    assert_eq!(
        elsewhere.requests().iter().map(|request| request.headers.contains_key("authorization")).collect::<Vec<_>>(),
        [false, false]
    );
    let said = format!(
        "{}{:?}{}",
        world.operator().process.log(),
        world.api.list("Event", "default", ""),
        world.api.get(REPO, "guarded")["status"]
    );
    assert!(!said.contains("s3cr3t") && !said.contains(&base64("user:s3cr3t-word")));
}

#[test]
fn a_huge_index_is_fetched_once_in_bounded_memory_and_a_bad_entry_is_skipped() {
    let (world, chart) = (World::start(&[]), Chart::app("1.0.0"));
    let filler =
        |number| format!("  - {{version: 1.0.{number}, urls: [f.tgz], description: {}}}\n", "word ".repeat(400));
    let index = format!(
        "apiVersion: v1\nentries:\n  filler:\n{}  app:\n  - {{version: [malformed], urls: 7}}\n  - {{version: 1.0.0, urls: [app.tgz], digest: '{}'}}\n",
        (0..30_000).map(filler).collect::<String>(),
        sha256(&chart.archive())
    );
    assert!(index.len() > 60_000_000);
    let server = Server::start(move |request| {
        Reply::ok(if request.path == "/index.yaml" { index.clone().into() } else { chart.archive() })
    });
    let memory = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", world.operator().process.id())).unwrap();
        status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<usize>().ok())
            .unwrap()
    };
    world.installed("first", json!({}));
    let before = memory();
    world.add_repository("huge", json!({"url": server.url}));
    let services: Vec<_> = (0..50)
        .map(|number| world.service(&format!("user-{number}"), json!({"reponame": "huge", "namespace": "default"})))
        .collect();
    // A debug build that shares its cores with other tests needs minutes for the index.
    within(PATIENCE * 8, "the index is parsed and the services are ready", || {
        services.iter().find(|service| service.status()["ready"] != true).map_or(Ok(()), |late| Err(late.status()))
    });
    assert_eq!((server.count("index.yaml"), server.count(".tgz")), (1, 0), "the chart is in the cache already");
    assert!(memory() - before < 40_000, "grew by {} kB", memory() - before);
}

#[test]
fn a_repository_that_misbehaves_says_how_and_others_go_on() {
    let world = World::shared();
    let replies = [
        ("stalling", Reply::stall(), "the server stalled"),
        ("html", Reply::ok("<!DOCTYPE html><html>Sign in</html>"), "it is an HTML page"),
        ("unauthorised", Reply::status(401), "401 Unauthorized"),
        ("endless", Reply { length: Some(1 << 30), ..Reply::ok("") }, "larger than the limit of 200 MiB"),
    ];
    let servers = replies.map(|(name, reply, message)| (name, Server::start(move |_| reply.clone()), message));
    servers.iter().for_each(|(name, server, _)| world.add_repository(name, json!({"url": server.url})));
    world.installed("beside-bad-repositories", json!({}));
    for (name, _server, message) in &servers {
        assert_contains(&sync_failure(name), message);
        world.api.delete(REPO, name);
    }
}

#[test]
fn a_damaged_or_oversized_archive_is_refused_and_not_cached() {
    let (repository, stage) =
        (Repository::of([Chart::app("1.0.0").file("salt", "damaged")]), Arc::new(AtomicUsize::new(0)));
    let current = stage.clone();
    let server = Server::start(move |request| match (repository.reply(request), current.load(Ordering::SeqCst)) {
        (reply, stage) if stage == 3 || request.path.ends_with(".yaml") => reply,
        (_, 0) => Reply::ok(Chart::app("1.0.0").archive()),
        (reply, 1) => Reply { length: Some(reply.body.len()), body: reply.body[..100].into(), ..reply },
        (reply, _) => Reply { length: Some(1 << 30), ..reply },
    });
    let service = using("damaged", json!({"url": server.url}));
    for message in ["but the repository says", "was cut short", "larger than the limit of 50 MiB"] {
        service.wait_for_message("Install", "ErrorInstallService", message);
        stage.fetch_add(1, Ordering::SeqCst);
        service.pass();
    }
    service.ready();
}

#[test]
fn oci_versions_are_found_exactly_and_by_range_behind_a_token_and_in_pages() {
    let world = World::shared();
    let registry = Registry::start(world);
    ["1.0.0", "1.2.3+up4", "2.0.0"].iter().for_each(|version| registry.push(world, &Chart::app(version)));
    world.add_repository("oci", json!({"url": format!("oci://{}/charts", registry.address), "insecure": true}));
    assert_eq!(
        world.service("oci-exact", json!({"reponame": "oci", "version": "1.2.3+up4"})).ready().status()["currentVersion"],
        "1.2.3+up4"
    );
    assert_contains(
        &world
            .service("oci-missing", json!({"reponame": "oci", "version": "1.5.0"}))
            .wait("Install", "ErrorInstallService"),
        "2.0.0, 1.2.3+up4",
    );

    // The same registry as a hosted one: it demands a token, and lists one tag to a page.
    let inner = format!("http://{}", registry.address);
    let front = Server::start(move |request| {
        let authorization = request.headers.get("authorization").map_or("", String::as_str);
        if request.path.starts_with("/token") {
            return if authorization == format!("Basic {}", base64("user:word")) {
                Reply::ok(r#"{"token": "granted"}"#)
            } else {
                Reply::status(401)
            };
        } else if authorization != "Bearer granted" {
            return Reply::status(401).header(
                "www-authenticate",
                format!("Bearer realm=\"http://{}/token\",service=\"test\"", request.headers["host"]),
            );
        }
        let path =
            if request.path.ends_with("/tags/list") { format!("{}?n=1", request.path) } else { request.path.clone() };
        let reply = client(None).get(format!("{inner}{path}")).send().unwrap();
        let reply = Reply { status: reply.status().as_u16(), ..Reply::ok(reply.bytes().unwrap()) };
        match serde_json::from_slice::<Value>(&reply.body).unwrap_or_default()["tags"][0]
            .as_str()
            .filter(|tag| *tag != "2.0.0")
        {
            Some(last) => reply.header("link", format!("</v2/charts/app/tags/list?n=1&last={last}>; rel=\"next\"")),
            None => reply,
        }
    });
    world.add_repository("oci-hosted", json!({"url": format!("oci://{}/charts", front.address), "insecure": true, "username": "user", "password": "word"}));
    assert_eq!(
        world.service("oci-range", json!({"reponame": "oci-hosted", "version": "^1"})).ready().status()["currentVersion"],
        "1.2.3+up4"
    );
    // The look for a newer version reads the same pages.
    let paths = front.requests().into_iter().map(|request| request.path);
    let pages: std::collections::BTreeSet<_> = paths.filter(|path| path.contains("tags/list?n=1&last=")).collect();
    assert_eq!(pages.len(), 2);
}

#[test]
fn a_secret_gives_a_private_ca_and_a_client_certificate_and_is_followed() {
    let (world, authority, repository) = (World::shared(), Authority::default(), one_chart());
    let server = Server::start_with(Some(authority.server_config(true)), move |request| repository.reply(request));
    let service = using("mutual", json!({"url": server.url, "secretRef": {"namespace": "default", "name": "mutual"}}));
    assert_contains(
        &world.api.wait_for_reason(REPO, "mutual", "Install", "ErrorAddHelmRepo"),
        "Secret default/mutual does not exist",
    );
    service.wait("Install", "RuntimeRepositoryNotReady");
    let (certificate, key) = authority.issue();
    world.secret("mutual", json!({"ca.crt": authority.pem(), "tls.crt": certificate, "tls.key": key, "username": "user\n", "password": "word\r\n"}));
    service.ready();
    assert_eq!(server.requests()[0].headers["authorization"], format!("Basic {}", base64("user:word")));
}

#[test]
fn an_unknown_authority_is_refused_unless_insecure() {
    let repository = one_chart();
    let server =
        Server::start_with(Some(Authority::default().server_config(false)), move |request| repository.reply(request));
    let service = using("untrusted", json!({"url": server.url}));
    assert_contains(&sync_failure("untrusted"), "or set insecure");
    World::shared().add_repository("untrusted", json!({"url": server.url, "insecure": true}));
    service.ready();
}

#[test]
fn the_proxy_is_used_except_for_no_proxy_and_helms_own_config_is_kept() {
    let proxy = one_chart().serve();
    let world = World::start(&[&format!("HTTP_PROXY={}", proxy.url), "NO_PROXY=127.0.0.1"]);
    world.add_repository("proxied", json!({"url": "http://charts.example.test/stable"}));
    let service = world.service("proxied", json!({"reponame": "proxied"}));
    service.ready();
    for (condition, reason) in [("Install", "Registered"), ("Sync", "IndexFetched"), ("Ready", "Ready")] {
        world.api.wait_for_reason(REPO, "charts", condition, reason);
    }
    assert!(proxy.requests().iter().all(|request| request.path.starts_with("http://charts.example.test/stable/")));

    let config = world.operator().home.join("repositories.yaml");
    let names = || {
        items(&world.helm(&["repo", "list", "-o=json", &format!("--repository-config={}", config.display())]).json())
            .iter()
            .map(|it| it["name"].clone())
            .collect::<Value>()
    };
    assert_eq!(
        (names(), config.metadata().unwrap().permissions().mode() & 0o777),
        (json!(["charts", "proxied"]), 0o600)
    );

    std::fs::remove_file(&config).and_then(|()| std::fs::create_dir(&config)).unwrap();
    world.api.delete(REPO, "proxied");
    assert_contains(&world.api.wait_for_reason(REPO, "proxied", "Sync", "ErrorRemoveHelmRepo"), "repositories.yaml");
    std::fs::remove_dir(&config).unwrap();
    world.api.wait_until_gone(REPO, "proxied");
    assert_eq!((names(), service.pass().ready().revision()), (json!(["charts"]), 1));
}

#[test]
fn version_selection_agrees_with_helm() {
    let world = World::shared();
    let versions = "0.0.3 0.0.4 0.2.3 0.2.9 0.3.0 1.0.0 1.2.0 1.2.3-alpha.1 1.2.3-beta.2 1.2.3-beta.10 1.2.3 1.2.9 1.3.0-rc.1 v1.3.0 1.10.0 2.0.0-rc.1 2.0.0 2.1.0+build.7 3.0.0-0";
    let constraints = "|*|x|1|1.2|1.2.3|v1.2.3|=1.2.3|1.3.0|v1.3.0|2.1.0|2.1.0+build.7|1.2.3-beta.2|1.x|1.2.x|1.2.*|^1|^1.2.3|^0.2.3|^0.0.3|^0.0|^0|~1|~1.2|~1.2.3|~>1.2|\
        ~0.2|>1.2|>1.2.3|>=1.2.3|<1.2.3|<=1.2|<2|<=1|!=2.1.0|!=2|>=1.2 <1.3|>=1.2, <2|>= 1.0.0, != 1.10.0, < 2|1.0 - 1.2|1.0.0 - 1.2.3|>=0.0.0-0|^1.2.3-alpha|~1.2.3-alpha <1.2.3-rc|\
        <1.2.3-beta.9|>=2.0.0-0 <2.0.0-z|~1.3.0-0|>3|9.9.9|1.2.4";
    let constraints: Vec<_> = constraints.split('|').chain(["^0.2 || ~1.2", "<0.1 || 9"]).collect();
    let server = Repository::of(versions.split(' ').map(|version| Chart::new("tiny", version))).serve();
    let service = |(number, version)| {
        World::service_manifest(
            &format!("pick-{number:02}"),
            json!({"chart": "tiny", "reponame": "picks", "version": version}),
        )
    };
    let objects =
        constraints.iter().enumerate().map(service).chain([resource(REPO, "picks", json!({"url": server.url}))]);
    let plans = world.cli(&["plan", "-f=-", "-o=json"], &documents(&objects.collect::<Vec<_>>())).json();
    assert!(constraints.len() >= 40 && items(&plans["services"]).len() == constraints.len());
    for (constraint, plan) in constraints.iter().zip(items(&plans["services"])) {
        let helm = world.helm(&["show", "chart", "tiny", "--repo", &server.url, &format!("--version={constraint}")]);
        assert_eq!(
            plan["version"].as_str(),
            helm.stdout.lines().find_map(|line| line.strip_prefix("version: ")),
            "{constraint:?}: {}",
            helm.stderr
        );
    }
}

#[test]
fn a_password_follows_a_redirect_to_https_on_the_same_host() {
    let (world, authority, repository) = (World::shared(), Authority::default(), one_chart());
    let secure = Server::start_with(Some(authority.server_config(false)), move |request| {
        let is_known = request.headers.get("authorization") == Some(&format!("Basic {}", base64("user:word")));
        if is_known { repository.reply(request) } else { Reply::status(401) }
    });
    let redirecting_to =
        |target: String| Server::start(move |request| Reply::redirect(format!("{target}{}", request.path)));
    let (same, other) =
        (redirecting_to(secure.url.clone()), redirecting_to(secure.url.replace("127.0.0.1", "localhost")));
    let secret = world.secret("upgraded", json!({"ca.crt": authority.pem(), "username": "user", "password": "word"}));
    let service = using("upgraded", json!({"url": other.url, "secretRef": secret}));
    assert_contains(&sync_failure("upgraded"), "401 Unauthorized");
    world.add_repository("upgraded", json!({"url": same.url, "secretRef": secret}));
    service.ready();
}

#[test]
fn a_servers_own_certificate_is_trusted_for_its_name_and_its_time() {
    let world = World::shared();
    let stranger = self_signed("127.0.0.1", 2999).1;
    for (name, host, last_year, is_given, failure) in [
        ("self-signed", "127.0.0.1", 2999, true, None),
        ("self-signed-elsewhere", "example.test", 2999, true, Some("not valid for name")),
        ("self-signed-expired", "127.0.0.1", 2001, true, Some("expired")),
        ("self-signed-stranger", "127.0.0.1", 2999, false, Some("invalid peer certificate")),
    ] {
        let ((tls, certificate), repository) = (self_signed(host, last_year), one_chart());
        let server = Server::start_with(Some(tls), move |request| repository.reply(request));
        let secret = world.secret(name, json!({"ca.crt": if is_given { &certificate } else { &stranger }}));
        world.add_repository(name, json!({"url": server.url, "secretRef": secret}));
        match failure {
            Some(cause) => assert_contains(&sync_failure(name), cause),
            None => drop(world.api.wait_for_reason(REPO, name, "Sync", "IndexFetched")),
        }
        world.api.delete(REPO, name);
    }
}
