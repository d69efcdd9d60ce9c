//! `verify`, with signatures that Cosign 2, Cosign 3 and `helm package --sign` have made.

use crate::*;

fn trusting(name: &str, keys: &[(&str, &[u8])]) -> Value {
    let metadata = json!({"namespace": "default", "name": name});
    let data: Value = keys.iter().map(|(name, key)| (*name, base64(key))).collect();
    World::shared().api.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}));
    json!({"secretRef": metadata})
}

fn verified(address: &str, verify: &Value) -> Value {
    json!({"url": format!("oci://{address}/charts"), "insecure": true, "verify": verify})
}

/// Asks for the version, and checks that the release stays as it is.
#[track_caller]
fn assert_refused(service: &Handle, version: &str, cause: &str) {
    let before = service.history();
    service.set(json!({"version": version})).wait_for_message("Install", "SignatureInvalid", cause);
    service.wait_for_message("Install", "SignatureInvalid", &format!("version {version}: "));
    assert_eq!(service.history(), before, "{version}");
}

/// The tag under which this version of Cosign keeps the signatures of an artifact.
fn signature_tag(registry: &Registry, cosign: Cosign, artifact: &str) -> String {
    registry.crane(&["digest", artifact]).replace(':', "-") + if cosign == Cosign::V2 { ".sig" } else { "" }
}

fn check_charts_signed_with(cosign: Cosign, name: &str) {
    let (world, registry) = (World::shared(), Registry::start(World::shared()));
    let [key, stranger] = ["own", "stranger"].map(|it| CosignKey::generate(world, &format!("{name}-{it}")));
    let reference = |version: &str| format!("{}/charts/app:{version}", registry.address);
    (0..7).for_each(|minor| registry.push(world, &Chart::app(&format!("1.{minor}.0")).file("salt", name)));
    ["1.0.0", "1.3.0", "1.6.0"].iter().for_each(|version| key.sign(cosign, &reference(version)));
    ["1.0.0", "1.2.0"].iter().for_each(|version| stranger.sign(cosign, &reference(version)));
    registry.push(world, &Chart::app("1.3.0").file("salt", "pushed over the signed one"));
    let [genuine, copy] = ["1.0.0", "1.4.0"].map(|it| signature_tag(&registry, cosign, &format!("/charts/app:{it}")));
    registry.crane(&["tag", &format!("/charts/app:{genuine}"), &copy]);
    registry.crane(&["tag", "/charts/app:1.0.0", "1.5.0"]);
    let altered = sha256(&Chart::app("1.6.0").file("salt", name).archive());
    let front = registry
        .behind(move |request| request.path.ends_with(&altered).then(|| Reply::ok(Chart::app("1.6.0").archive())));

    let service = using(name, verified(&front.address, &trusting(name, &[("cosign.pub", key.public.as_bytes())])));
    service.ready();
    assert_refused(&service, "1.1.0", "has no Cosign signature");
    assert_refused(&service, "1.2.0", "only signatures of other keys");
    assert_refused(&service, "1.3.0", "has no Cosign signature");
    assert_refused(&service, "1.4.0", "the signature of another artifact");
    assert_refused(&service, "1.5.0", "holds chart app 1.0.0");
    assert_refused(&service, "1.6.0", "it is not what was signed");
    assert_eq!(
        front.count(&sha256(&Chart::app("1.1.0").file("salt", name).archive())),
        0,
        "nothing unsigned is fetched"
    );

    // A key is added, saved on Windows.
    assert_refused(&service, "1.2.0", "only signatures of other keys");
    let saved = format!("\u{feff}{}", stranger.public.replace('\n', "\r\n"));
    trusting(name, &[("cosign.pub", key.public.as_bytes()), ("new.pub", saved.as_bytes())]);
    service.ready_at(2);
}

#[test]
fn only_what_cosign_2_has_signed_with_a_trusted_key_is_installed() {
    check_charts_signed_with(Cosign::V2, "cosign-2");
}

#[test]
fn only_what_cosign_3_has_signed_with_a_trusted_key_is_installed() {
    check_charts_signed_with(Cosign::V3, "cosign-3");
}

#[test]
fn every_kind_of_key_that_cosign_imports_counts_in_both_formats() {
    let (world, registry) = (World::shared(), Registry::start(World::shared()));
    let kinds: [(&str, &[&str]); 4] = [
        ("p384", &["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-384"]),
        ("rsa2048", &["-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"]),
        ("rsa4096", &["-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:4096"]),
        ("ed25519", &["-algorithm", "ED25519"]),
    ];
    for (kind, algorithm) in kinds {
        let (name, key) = (format!("key-{kind}"), CosignKey::import(world, kind, algorithm));
        for (cosign, version) in [(Cosign::V2, "1.0.0"), (Cosign::V3, "1.1.0")] {
            registry.push(world, &Chart::app(version).file("salt", kind));
            key.sign(cosign, &format!("{}/charts/app:{version}", registry.address));
        }
        let service = using(&name, verified(&registry.address, &trusting(&name, &[("a.pub", key.public.as_bytes())])));
        service.ready_at(1);
        service.set(json!({"version": "1.1.0"})).ready_at(2);
    }
}

#[test]
fn a_bundle_is_found_through_the_referrers_api_and_an_attestation_or_an_outage_is_no_signature() {
    let (world, registry, key) =
        (World::shared(), Registry::start(World::shared()), CosignKey::generate(World::shared(), "referred"));
    ["1.0.0", "1.1.0", "1.2.0"].iter().for_each(|version| registry.push(world, &Chart::app(version)));
    registry.crane(&["index", "append", "--manifest", "/charts/app:1.0.0", "--tag", "/charts/app:1.0.0"]);
    key.sign(Cosign::V3, &format!("{}/charts/app:1.0.0", registry.address));
    key.attest(&format!("{}/charts/app:1.1.0", registry.address));
    let (inner, failing) = (registry.address.clone(), registry.crane(&["digest", "/charts/app:1.2.0"]));
    let front = registry.behind(move |request| match request.path.split_once("/referrers/") {
        Some((_, digest)) if digest == failing => Some(Reply::status(503)),
        Some((path, digest)) => {
            Some(Reply::redirect(format!("http://{inner}{path}/manifests/{}", digest.replace(':', "-"))))
        }
        None => request.path.contains("/manifests/sha256-").then(|| Reply::status(404)),
    });
    let service =
        using("referred", verified(&front.address, &trusting("referred", &[("a.pub", key.public.as_bytes())])));
    service.ready();
    assert_refused(&service, "1.1.0", "has no Cosign signature");
    service.set(json!({"version": "1.2.0"})).wait_for_message(
        "Install",
        "ErrorUpdateService",
        "cannot fetch its signatures",
    );
}

#[test]
fn only_what_helm_has_signed_with_a_trusted_key_is_installed() {
    let (world, repository) = (World::shared(), Repository::default());
    let (key, stranger) = (PgpKey::generate("rsa2048", "never"), PgpKey::generate("ed25519", "never"));
    let expired = PgpKey::generate("rsa2048", "1y");
    let chart = |minor: u32| Chart::app(&format!("1.{minor}.0"));
    let signed = |key: &PgpKey, minor: u32| {
        let path = key.package(world, &chart(minor));
        (std::fs::read(&path).unwrap(), std::fs::read_to_string(path + ".prov").unwrap())
    };
    let add = |minor: u32, (archive, provenance): (Vec<u8>, String)| {
        repository.add_archive(&chart(minor), &chart(minor).file_name(), archive);
        repository.put(&(chart(minor).file_name() + ".prov"), provenance.into());
    };
    // As it is copied from a terminal.
    let (archive, provenance) = signed(&key, 0);
    add(0, (archive, provenance.replace('\n', " \r\n") + "\n\n"));
    repository.add(&chart(1));
    add(2, signed(&stranger, 2));
    add(3, (chart(3).archive(), signed(&key, 3).1));
    add(4, (chart(4).archive(), signed(&key, 0).1));
    let (archive, provenance) = signed(&key, 5);
    add(5, (chart(5).archive(), provenance.replace(&sha256(&archive), &sha256(&chart(5).archive()))));
    add(6, signed(&key, 6));
    repository.put(&chart(6).file_name(), chart(6).archive());
    add(7, signed(&key, 7));

    let server = repository.serve();
    let service = using(
        "provenance",
        json!({"url": server.url, "verify": trusting("provenance", &[("ring.gpg", &key.public(false))])}),
    );
    service.ready();
    assert_refused(&service, "1.1.0", "app-1.1.0.tgz.prov answered 404");
    assert_refused(&service, "1.2.0", "signed by another key");
    assert_refused(&service, "1.3.0", "but the signature is of");
    assert_refused(&service, "1.4.0", "is that of app 1.0.0");
    assert_refused(&service, "1.5.0", "or was altered");
    assert_refused(&service, "1.6.0", "it is not what was signed");

    let before_revocation = key.public(true);
    key.revoke();
    let ring = [
        &b"The project's keys:\n\n"[..],
        &before_revocation,
        &expired.public(true),
        &key.public(true),
        &stranger.public(true),
    ]
    .concat();
    trusting("provenance", &[("KEYS.asc", &ring)]);
    service.set(json!({"version": "1.2.0"})).ready_at(2);
    assert_refused(&service, "1.7.0", "is revoked");
    add(8, (chart(8).archive(), expired.sign_back_then(&signed(&stranger, 8).1)));
    assert_refused(&service, "1.8.0", "has expired");
}

#[test]
fn a_prov_file_counts_in_a_registry_too_and_keys_that_cannot_be_read_stop_the_repository() {
    let (world, registry, key) =
        (World::shared(), Registry::start(World::shared()), PgpKey::generate("rsa2048", "never"));
    registry.push_archive(world, &key.package(world, &Chart::app("1.0.0")));
    registry.push(world, &Chart::app("1.1.0"));
    let verify = json!({"secretRef": {"namespace": "default", "name": "pushed-prov"}});
    let service = using("pushed-prov", verified(&registry.address, &verify));
    let fails_with = |cause: &str| {
        until(cause, || world.api.wait_for_reason(REPO, "pushed-prov", "Install", "ErrorAddHelmRepo").contains(cause));
    };
    fails_with("verify.secretRef: Secret default/pushed-prov does not exist");
    for (file, cause) in
        [("key", "has no key whose name ends in"), ("a.pub", "no PEM public key"), ("a.gpg", "no PGP public key")]
    {
        trusting("pushed-prov", &[(file, b"nonsense")]);
        fails_with(cause);
    }
    for (file, is_armored, cause) in [("a.asc", false, "name it *.gpg"), ("a.pub", true, "name it *.asc")] {
        trusting("pushed-prov", &[(file, &key.public(is_armored))]);
        fails_with(cause);
    }
    assert_eq!(service.revision(), 0);
    trusting("pushed-prov", &[("a.asc", &key.public(true))]);
    service.ready();
    assert_refused(&service, "1.1.0", "without a .prov file");
}

#[test]
fn a_plugin_loads_once_it_is_signed_and_keeps_running_when_its_successor_is_not() {
    let (world, registry, key) =
        (World::shared(), Registry::start(World::shared()), CosignKey::generate(World::shared(), "plugin"));
    let verify = trusting("signed-plugin", &[("cosign.pub", key.public.as_bytes())]);
    let publish = |tag: &str, name: &str| {
        let reference = format!("{}/plugins/signed:{tag}", registry.address);
        world.cli(&["plugin", "push", component(name).to_str().unwrap(), &reference, "--insecure"], "").ok();
        world.plugin("signed", json!({"source": {"oci": reference, "insecure": true, "verify": verify}}));
        reference
    };
    for (cosign, tag, name) in [(Cosign::V2, "1", "default-health"), (Cosign::V3, "2", "default-merge")] {
        let reference = publish(tag, name);
        let refusal = world.plugin_is("signed", "SignatureInvalid");
        assert_eq!(refusal.contains("the previous version keeps running"), tag == "2", "{refusal}");
        key.sign(cosign, &reference);
        world.plugin_is("signed", "Loaded");
    }
    world.plugin("signed", json!({"source": {"builtin": "default-health", "verify": verify}}));
    assert_contains(&world.plugin_is("signed", "InvalidSpec"), "only an oci source has signatures");
}

#[test]
fn a_key_that_is_removed_counts_no_longer_while_the_index_is_fetched_anew() {
    let (world, repository) = (World::shared(), Repository::default());
    let [key, successor] = [(); 2].map(|()| PgpKey::generate("rsa2048", "never"));
    for chart in ["1.0.0", "1.1.0"].map(Chart::app) {
        let path = key.package(world, &chart);
        repository.add_archive(&chart, &chart.file_name(), std::fs::read(&path).unwrap());
        repository.put(&(chart.file_name() + ".prov"), std::fs::read(path + ".prov").unwrap());
    }
    let gate = std::sync::Arc::new(parking_lot::Mutex::new(()));
    let passed = gate.clone();
    let server = Server::start(move |request| {
        let _turn = request.path.ends_with("index.yaml").then(|| passed.lock());
        repository.reply(request)
    });
    let verify = trusting("rotated-key", &[("a.gpg", &key.public(false))]);
    let service = using("rotated-key", json!({"url": server.url, "verify": verify}));
    service.ready();

    let (closed, fetches) = (gate.lock(), server.count("index.yaml"));
    trusting("rotated-key", &[("a.gpg", &successor.public(false))]);
    until("the index is asked for", || server.count("index.yaml") > fetches);
    service.set(json!({"version": "1.1.0"})).pass();
    assert_eq!(service.revision(), 1);
    drop(closed);
    service.wait_for_message("Install", "SignatureInvalid", "signed by another key");
}
