//! Keys and signatures, made by the real tools. None of them asks a transparency log or a key server.

use std::path::PathBuf;
use std::process::Command;

use crate::{Chart, ControlPlane, run};

fn tool(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("SIGNING_TOOLS").expect("SIGNING_TOOLS is not set; run make test")).join(name)
}

/// A major version of Cosign. Each has its own format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cosign {
    /// Stores a signature under a `.sig` tag.
    V2,
    /// Stores a bundle that refers to the artifact.
    V3,
}

/// A Cosign key pair.
pub struct CosignKey {
    /// The content of `cosign.pub`.
    pub public: String,
    folder: PathBuf,
}

impl CosignKey {
    /// Makes a new pair. `name` is unique in the test's workspace.
    pub fn generate(plane: &ControlPlane, name: &str) -> Self {
        Self::made_by(plane, name, &["generate-key-pair"])
    }

    /// Imports a new key, which `openssl genpkey` makes with these arguments.
    pub fn import(plane: &ControlPlane, name: &str, algorithm: &[&str]) -> Self {
        let private = run(Command::new(tool("openssl")).arg("genpkey").args(algorithm), "").ok();
        let private = plane.workspace.write(&format!("{name}.pem"), &private);
        Self::made_by(plane, name, &["import-key-pair", "--yes", "--output-key-prefix=cosign", "--key", &private])
    }

    fn made_by(plane: &ControlPlane, name: &str, arguments: &[&str]) -> Self {
        let public = PathBuf::from(plane.workspace.write(&format!("cosign-{name}/cosign.pub"), ""));
        let mut key = Self { public: String::new(), folder: public.parent().unwrap().into() };
        run(key.cosign(Cosign::V3).args(arguments), "").ok();
        key.public = std::fs::read_to_string(public).unwrap();
        key
    }

    /// Signs the artifact at `host/path:tag`.
    pub fn sign(&self, version: Cosign, reference: &str) {
        self.publish(version, &["sign"], reference);
    }

    /// Attaches a statement about the artifact, which is no signature of it.
    pub fn attest(&self, reference: &str) {
        std::fs::write(self.folder.join("scan.json"), r#"{"passed": false}"#).unwrap();
        self.publish(Cosign::V3, &["attest", "--predicate=scan.json", "--type=https://example.test/scan"], reference);
    }

    fn publish(&self, version: Cosign, arguments: &[&str], reference: &str) {
        let offline = ["--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry"];
        run(self.cosign(version).args(arguments).args(offline).args(["--key=cosign.key", "--yes", reference]), "").ok();
    }

    fn cosign(&self, version: Cosign) -> Command {
        let mut command = Command::new(match version {
            Cosign::V2 => std::env::var("COSIGN2").expect("COSIGN2 is not set; run make test").into(),
            Cosign::V3 => tool("cosign"),
        });
        command.current_dir(&self.folder).env("HOME", &self.folder).env("COSIGN_PASSWORD", "");
        command
    }
}

/// A PGP key, in a GnuPG home of its own.
pub struct PgpKey {
    home: tempfile::TempDir,
}

impl PgpKey {
    /// Makes a key with GnuPG's name for an algorithm. It is dated to the start of 2020, and lives `lifetime`.
    pub fn generate(algorithm: &str, lifetime: &str) -> Self {
        // The path of the agent's socket has to be short.
        let key = Self { home: tempfile::tempdir_in("/tmp").unwrap() };
        key.gpg(&[
            "--faked-system-time=20200101T000000",
            "--quick-generate-key",
            "charts",
            algorithm,
            "sign",
            lifetime,
        ]);
        key
    }

    /// The public key, binary or in armor.
    pub fn public(&self, is_armored: bool) -> Vec<u8> {
        let form = if is_armored { "--armor" } else { "--no-armor" };
        self.gpg(&["--output=public", form, "--export"]);
        std::fs::read(self.home.path().join("public")).unwrap()
    }

    /// Revokes it, which shows in later exports.
    pub fn revoke(&self) {
        let prepared = std::fs::read_dir(self.home.path().join("openpgp-revocs.d")).unwrap().next().unwrap().unwrap();
        // GnuPG puts a colon before the armor, against accidents.
        let certificate = std::fs::read_to_string(prepared.path()).unwrap().replace(":-----BEGIN", "-----BEGIN");
        std::fs::write(self.home.path().join("revocation"), certificate).unwrap();
        self.gpg(&["--import", "revocation"]);
    }

    /// Runs `helm package --sign`. Returns the path of the archive, beside which its `.prov` file is.
    pub fn package(&self, plane: &ControlPlane, chart: &Chart) -> String {
        self.gpg(&["--output=secret", "--export-secret-keys"]);
        let mut archive = flate2::read::GzDecoder::new(std::io::Cursor::new(chart.archive()));
        tar::Archive::new(&mut archive).unpack(self.home.path()).unwrap();
        let arguments = ["package", &chart.name, "--sign", "--key=charts", "--keyring=secret"];
        run(plane.command("helm", &arguments).current_dir(self.home.path()), "").ok();
        self.home.path().join(chart.file_name()).display().to_string()
    }

    /// Signs the text of a `.prov` file anew, dated to the key's first days. Helm does not sign with an expired key.
    pub fn sign_back_then(&self, provenance: &str) -> String {
        let text = provenance.split_once("\n\n").unwrap().1.split("-----BEGIN PGP SIGNATURE").next().unwrap();
        std::fs::write(self.home.path().join("text"), text).unwrap();
        self.gpg(&["--faked-system-time=20200102T000000", "--clearsign", "text"]);
        std::fs::read_to_string(self.home.path().join("text.asc")).unwrap()
    }

    fn gpg(&self, arguments: &[&str]) {
        let mut command = Command::new(tool("gpg"));
        command.args(["--batch", "--yes", "--pinentry-mode=loopback", "--passphrase="]).args(arguments);
        run(command.env("GNUPGHOME", self.home.path()).current_dir(self.home.path()), "").ok();
    }
}

impl Drop for PgpKey {
    fn drop(&mut self) {
        run(Command::new(tool("gpgconf")).args(["--kill", "all"]).env("GNUPGHOME", self.home.path()), "");
    }
}
