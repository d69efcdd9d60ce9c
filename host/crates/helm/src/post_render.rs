//! Lets hooks see rendered objects. Helm's post-renderer is this binary again, which relays the manifest to the
//! operator over a socket; the operator has the plugins compiled already.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::future::BoxFuture;
use serde_json::{Value, json};
use shturval_util::{folder, yaml};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;

use super::manifest;

/// The hidden subcommand behind [`relay`].
pub const RELAY_COMMAND: &str = "internal-post-render";
/// The name of the Helm plugin that runs the relay. Helm 4 takes a post-renderer only as a plugin.
const PLUGIN: &str = "shturval-hooks";
/// In bytes. Far more than fits a release's Secret, even compressed.
const MAX_MANIFEST: u64 = 64 << 20;
/// The path of a Unix socket has room for about 100 bytes.
const MAX_SOCKET_FOLDER: usize = 80;

/// What is done to the rendered objects before Helm applies them.
pub type Transform<'a> = &'a (dyn Fn(Vec<Value>) -> BoxFuture<'a, Result<Vec<Value>>> + Sync);

/// Does nothing if it is there. A Helm that is running must not see half a file.
pub(super) fn install_plugin(plugins: &Path, own_binary: &Path) -> Result<()> {
    let home = plugins.join(PLUGIN);
    let path = home.join("plugin.yaml");
    if path.exists() {
        return Ok(());
    }
    folder::ensure(&home).with_context(|| format!("cannot create {}", home.display()))?;
    let definition = json!({
        "apiVersion": "v1",
        "type": "postrenderer/v1",
        "name": PLUGIN,
        "version": "1.0.0",
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": own_binary, "args": [RELAY_COMMAND]}]},
    });
    let partial = tempfile::NamedTempFile::new_in(&home)?;
    std::fs::write(&partial, yaml::as_json(&definition))?;
    Ok(partial.persist(path).map(drop)?)
}

/// Runs as Helm's child: sends standard input to the operator's socket, and prints the manifest that comes back.
pub fn relay(socket: &Path) -> Result<()> {
    let mut operator = std::os::unix::net::UnixStream::connect(socket)?;
    std::io::copy(&mut std::io::stdin(), &mut operator)?;
    operator.shutdown(std::net::Shutdown::Write)?;
    let mut reply = Vec::new();
    operator.read_to_end(&mut reply)?;
    // Half a manifest would make Helm delete the other half, so a whole one ends in a zero byte.
    ensure!(reply.pop() == Some(0), "the operator did not return the objects");
    Ok(std::io::stdout().write_all(&reply)?)
}

/// The operator's end of the relay, for one run of Helm. Only the operator's own user can reach its socket.
pub(super) struct Listener {
    socket: UnixListener,
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Listener {
    pub(super) fn new(home: &Path) -> Result<Self> {
        let parent = if home.as_os_str().len() < MAX_SOCKET_FOLDER { home.into() } else { std::env::temp_dir() };
        let folder = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(parent)?;
        let path = folder.path().join("s");
        Ok(Self {
            socket: UnixListener::bind(&path).context("cannot open a socket for the hooks")?,
            path,
            _folder: folder,
        })
    }

    pub(super) fn arguments(&self) -> [OsString; 2] {
        [format!("--post-renderer={PLUGIN}").into(), format!("--post-renderer-args={}", self.path.display()).into()]
    }

    /// If the transform fails, Helm does too, and the transform's error is the one to report.
    pub(super) async fn serve_during<T>(
        &self,
        helm: impl Future<Output = Result<T>>,
        transform: Transform<'_>,
    ) -> Result<T> {
        let mut failure = None;
        let serve = async {
            while let Ok((mut stream, _)) = self.socket.accept().await {
                let served = async {
                    let mut rendered = String::new();
                    (&mut stream).take(MAX_MANIFEST + 1).read_to_string(&mut rendered).await?;
                    ensure!(
                        rendered.len() as u64 <= MAX_MANIFEST,
                        "the manifest is larger than {} MiB",
                        MAX_MANIFEST >> 20
                    );
                    let transformed = transform_manifest(&rendered, transform).await? + "\0";
                    Ok(stream.write_all(transformed.as_bytes()).await?)
                };
                failure = served.await.err().or(failure.take());
            }
            std::future::pending::<()>().await;
        };
        let result = tokio::select! {
            result = helm => result,
            () = serve => unreachable!("serving never ends"),
        };
        result.map_err(|error| failure.unwrap_or(error))
    }
}

/// An object that comes back unchanged keeps its text.
async fn transform_manifest(rendered: &str, transform: Transform<'_>) -> Result<String> {
    let (mut objects, mut texts) = (Vec::new(), std::collections::HashMap::new());
    for document in manifest::documents(rendered) {
        let found = manifest::objects(document)?;
        if let [only] = &found[..] {
            texts.insert(only.to_string(), document);
        }
        objects.extend(found);
    }
    let mut output = String::new();
    for object in transform(objects).await? {
        let text = texts.get(&object.to_string()).map_or_else(|| yaml::print(&object), |text| Ok(text.to_string()))?;
        output += &format!("---\n{}\n", text.strip_suffix('\n').unwrap_or(&text));
    }
    Ok(if output.is_empty() { "# no objects\n".into() } else { output })
}
