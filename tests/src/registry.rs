//! An OCI registry for charts and plugins.

use std::process::Command;

use crate::{Chart, ControlPlane, Daemon, Reply, Request, Server, client, eventually, free_port, run};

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
        self.push_archive(plane, &archive);
    }

    /// The same for an archive on disk, with the `.prov` file beside it if there is one.
    pub fn push_archive(&self, plane: &ControlPlane, archive: &str) {
        plane.helm(&["push", "--plain-http", archive, &format!("oci://{}/charts", self.address)]).ok();
    }

    /// Runs `crane`, and returns its output. An argument that starts with `/` is a reference within this registry.
    pub fn crane(&self, arguments: &[&str]) -> String {
        let in_full = |it: &&str| format!("{}{it}", if it.starts_with('/') { &*self.address } else { "" });
        run(Command::new("crane").arg("--insecure").args(arguments.iter().map(in_full)), "").ok().trim().into()
    }

    /// A server before the registry, as a hosted one has. What `intercept` does not answer is passed on as a GET.
    pub fn behind(&self, intercept: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Server {
        let address = self.address.clone();
        Server::start(move |request| {
            intercept(request).unwrap_or_else(|| {
                let reply = client(None).get(format!("http://{address}{}", request.path)).send().unwrap();
                Reply { status: reply.status().as_u16(), ..Reply::ok(reply.bytes().unwrap()) }
            })
        })
    }
}
