//! An OCI registry for charts and plugins.

use std::process::Command;

use crate::{Chart, ControlPlane, Daemon, client, eventually, free_port};

/// A real OCI registry on loopback, without TLS.
pub struct Registry {
    /// `host:port`.
    pub address: String,
    _daemon: Daemon,
}

impl Registry {
    /// Starts an empty one with `crane`, and waits until it answers.
    pub fn start(plane: &ControlPlane) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let daemon =
            plane.workspace.spawn("registry", Command::new("crane").args(["registry", "serve", "--address", &address]));
        eventually("the registry answers", || client(None).get(format!("http://{address}/v2/")).send());
        Self { address, _daemon: daemon }
    }

    /// Pushes a chart with Helm, to `charts/NAME`.
    pub fn push(&self, plane: &ControlPlane, chart: &Chart) {
        let archive = plane.workspace.write(&format!("{}/{}", self.address, chart.file_name()), chart.archive());
        plane.helm(&["push", "--plain-http", &archive, &format!("oci://{}/charts", self.address)]).ok();
    }
}
