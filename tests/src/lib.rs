//! A local cluster with the operator in it. A [`World`] has a real etcd, API server and controller manager on
//! loopback, a chart repository, and a stand-in for the kubelet. It runs no containers.
//!
//! Everything here panics on failure, and uses the operator only through its binary.

#![deny(missing_docs)]

mod api;
mod chart;
mod comparison;
mod control_plane;
mod endpoint;
mod http;
mod kubelet;
mod manual;
mod operator;
mod pki;
mod process;
mod proxy;
mod public_chart;
mod registry;
mod relay;
mod release;
mod repository;
mod service;
mod signing;
mod world;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub use api::Api;
pub use chart::Chart;
pub use comparison::Twins;
pub use control_plane::ControlPlane;
pub use endpoint::Endpoint;
pub use http::{Reply, Request, Server};
pub use manual::CodeBlock;
pub use operator::{Operator, binary, cli, component, component_bytes};
pub use pki::{Authority, client, self_signed};
pub use process::{Daemon, Ran, Workspace, free_port, run};
pub use proxy::{Failure, Proxy};
pub use public_chart::PublicChart;
pub use registry::Registry;
pub use relay::Relay;
pub use release::stored_release;
pub use repository::Repository;
pub use serde_json::{Value, json};
pub use service::Handle;
pub use signing::{Cosign, CosignKey, PgpKey};
pub use world::World;

/// How long a wait may take. Generous: a test that passes never waits this long, and benchmarks judge speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `probe` succeeds. Its last error says what was there instead.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, probe: impl FnMut() -> Result<T, E>) -> T {
    within(PATIENCE, what, probe)
}

/// [`eventually`] with a time limit of the caller's.
#[track_caller]
pub fn within<T, E: Debug>(patience: Duration, what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match probe() {
            Ok(found) => return found,
            Err(last) => assert!(began.elapsed() < patience, "timed out waiting until {what}; last seen: {last:?}"),
        }
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(250)));
    }
}

/// Polls until `holds` is true. `what` says what that means, for the message of a time-out.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()).ok_or("not yet"));
}

/// Panics unless `text` contains `part`, and shows both.
#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Parses one YAML document.
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The string, or an empty one if the value is anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none if the value is anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The digest in lower-case hex, without `sha256:`.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// Standard base64 with padding, as in a Secret's data.
pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
}

/// The bytes as a gzip file.
pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

/// A path in the repository.
pub fn source(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// One of our cluster-scoped objects.
pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    let version = if kind == "ShturvalPlugin" { "v1alpha1" } else { "v1beta2" };
    json!({"apiVersion": format!("ops.shturval.tech/{version}"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// `base` with the top-level fields of `overrides`.
pub fn with(mut base: Value, overrides: Value) -> Value {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

/// The condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}
