//! What a repository or registry is logged in to with.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use shturval_api::Address;
use shturval_util::json;
use url::Url;

/// A login and TLS material, all optional. Has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    /// Empty if there is none.
    pub username: String,
    /// Empty if there is none.
    pub password: String,
    /// A docker config's `identitytoken`, which a registry's token service takes in place of a password.
    pub identity_token: Option<String>,
    /// CA certificates in PEM, to trust besides the usual ones.
    pub authorities: Option<Vec<u8>>,
    /// PEM: the client's certificate and its key.
    pub identity: Option<Vec<u8>>,
}

/// One key of a Secret. None if it is missing or empty.
pub fn secret_key(secret: &Value, name: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret["data"][name].as_str()?).ok().filter(|it| !it.is_empty())
}

/// The same as text, without the line ending that `echo` and editors add. Empty if it is missing.
pub fn secret_line(secret: &Value, name: &str) -> String {
    String::from_utf8_lossy(&secret_key(secret, name).unwrap_or_default()).trim_end_matches(['\r', '\n']).to_owned()
}

impl Credentials {
    /// What `username`, `password`, `ca.crt`, `tls.crt` and `tls.key` hold in a Secret, which is at `address`.
    pub fn from_keys(secret: &Value, address: &Address) -> Result<Self> {
        let key = |name| secret_key(secret, name);
        ensure!(key("tls.crt").is_some() == key("tls.key").is_some(), "{address} needs both tls.crt and tls.key");
        Ok(Self {
            username: secret_line(secret, "username"),
            password: secret_line(secret, "password"),
            identity_token: None,
            authorities: key("ca.crt"),
            identity: key("tls.crt").zip(key("tls.key")).map(|(certificate, key)| [certificate, key].join(&b'\n')),
        })
    }

    /// The same for a `secretRef`, which may also be a docker config. `url` picks its entry.
    pub fn from_secret(secret: &Value, address: &Address, url: &Url) -> Result<Self> {
        let mut credentials = Self::from_keys(secret, address).context("secretRef")?;
        if let Some(config) = secret_key(secret, ".dockerconfigjson") {
            let config = serde_json::from_slice(&config)
                .ok()
                .with_context(|| format!("secretRef: {address} holds no docker config"))?;
            credentials.take_from_docker_config(&config, url.authority());
        }
        ensure!(
            credentials != Self::default(),
            "secretRef: {address} has no username, password, ca.crt, tls.crt or docker config entry for this host"
        );
        Ok(credentials)
    }

    /// Fills in a missing user, password or identity token from the entry for `host` in a docker `config.json`.
    pub fn take_from_docker_config(&mut self, config: &Value, host: &str) {
        let canonical = |address: &str| {
            let host = address.rsplit("://").next().unwrap_or_default().split('/').next().unwrap_or_default();
            if host.ends_with(".docker.io") { "docker.io".to_owned() } else { host.to_owned() }
        };
        for (_, entry) in json::entries(&config["auths"]).filter(|(address, _)| canonical(address) == canonical(host)) {
            self.fall_back_on(json::text(&entry["username"]), json::text(&entry["password"]));
            let token = entry["identitytoken"].as_str().filter(|token| !token.is_empty());
            self.identity_token = self.identity_token.take().or(token.map(String::from));
            let joined = BASE64_STANDARD.decode(json::text(&entry["auth"])).unwrap_or_default();
            if let Some((username, password)) = String::from_utf8_lossy(&joined).split_once(':') {
                self.fall_back_on(username, password);
            }
        }
    }

    /// Sets the user and the password, each only if it is still empty.
    pub fn fall_back_on(&mut self, username: &str, password: &str) {
        for (field, fallback) in [(&mut self.username, username), (&mut self.password, password)] {
            if field.is_empty() {
                *field = fallback.into();
            }
        }
    }

    /// Moves a user and password out of the URL, which is shown in messages.
    pub fn take_from(&mut self, url: &mut Url) {
        let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        self.fall_back_on(&decode(url.username()), &decode(url.password().unwrap_or_default()));
        let _ = (url.set_username(""), url.set_password(None));
    }

    /// The value of an `Authorization` header. None if there is neither a user nor a password.
    pub fn basic(&self) -> Option<String> {
        let pair = format!("{}:{}", self.username, self.password);
        (pair != ":").then(|| format!("Basic {}", BASE64_STANDARD.encode(pair)))
    }
}
