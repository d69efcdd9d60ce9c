//! Downloads within limits, with errors that say what went wrong and hold no secret.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, Method, Response, StatusCode};
use shturval_util::units::Bytes;
use url::Url;

use crate::credentials::Credentials;

/// A host that is down should be reported soon.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may send nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(20);
/// Ends a download that trickles, and so never stalls.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// As in Go's HTTP client, which Helm uses.
const MAX_REDIRECTS: usize = 10;

/// A URL without the parts that may be secret.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Whether credentials that are meant for `home` may go to `url`: it has the same origin, or adds TLS on the same host.
pub fn may_see(home: &Url, url: &Url) -> bool {
    let adds_tls = (home.scheme(), url.scheme()) == ("http", "https") && home.host() == url.host();
    adds_tls || home.origin() == url.origin()
}

/// An HTTP client with the credentials and TLS settings of one repository or plugin source.
#[derive(Clone)]
pub struct Downloader {
    client: Client,
    pub(super) basic: Option<String>,
    pub(super) identity_token: Option<String>,
}

/// A request that can be sent again to wherever a redirect points.
pub(super) struct Request<'a> {
    pub method: Method,
    pub url: &'a Url,
    pub headers: HeaderMap,
    /// The header's value, and the URL that it is meant for. See [`may_see`].
    pub authorization: Option<(&'a str, &'a Url)>,
    pub body: Vec<u8>,
    /// Whether the body is meant for `url` alone.
    pub is_body_secret: bool,
}

impl<'a> Request<'a> {
    pub fn get(url: &'a Url, authorization: Option<(&'a str, &'a Url)>) -> Self {
        let (method, headers) = (Method::GET, HeaderMap::new());
        Self { method, url, headers, authorization, body: Vec::new(), is_body_secret: false }
    }
}

impl Downloader {
    /// With `insecure`, any server certificate is accepted. Fails if the certificates or the key are not PEM.
    pub fn new(credentials: &Credentials, insecure: bool) -> Result<Self> {
        let builder = Client::builder()
            .user_agent(concat!("shturval-operator/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            // Some servers call a chart archive gzip-encoded, and decoding it would change its digest.
            .no_gzip()
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(STALL_TIMEOUT)
            .timeout(TOTAL_TIMEOUT)
            .tls_backend_preconfigured(credentials.tls_config(insecure)?);
        let client = builder.build().map_err(describe)?;
        Ok(Self { client, basic: credentials.basic(), identity_token: credentials.identity_token.clone() })
    }

    /// The same TLS settings, with no login.
    pub(super) fn anonymous(&self) -> Self {
        Self { client: self.client.clone(), basic: None, identity_token: None }
    }

    /// A successful reply. The password goes only to `trusted`.
    pub async fn get(&self, url: &Url, trusted: Option<&Url>) -> Result<Response> {
        expect_success(self.send(Request::get(url, self.basic.as_deref().zip(trusted))).await?)
    }

    /// Follows redirects itself, to decide at each hop whether the credentials go along.
    pub(super) async fn send(&self, request: Request<'_>) -> Result<Response> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            ensure!(
                !request.is_body_secret || may_see(request.url, &url),
                "{} redirects the login to {}",
                shown(request.url),
                shown(&url)
            );
            let mut headers = request.headers.clone();
            if let Some((value, _)) = request.authorization.filter(|(_, trusted)| may_see(trusted, &url)) {
                let mut value = HeaderValue::from_str(value).ok().context("the token is not valid in a header")?;
                value.set_sensitive(true);
                headers.insert(AUTHORIZATION, value);
            }
            let mut hop = self.client.request(request.method.clone(), url.clone()).headers(headers);
            if request.method != Method::GET {
                hop = hop.header("content-length", request.body.len()).body(request.body.clone());
            }
            let reply = hop.send().await.map_err(describe).with_context(|| shown(&url))?;
            match reply.headers().get(LOCATION).filter(|_| reply.status().is_redirection()) {
                Some(location) => url = url.join(location.to_str()?).context("invalid redirect")?,
                None => return Ok(reply),
            }
        }
        bail!("{}: more than {MAX_REDIRECTS} redirects", shown(request.url))
    }
}

pub(super) fn expect_success(reply: Response) -> Result<Response> {
    let advice = match reply.status() {
        status if status.is_success() => return Ok(reply),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "; check the username and password",
        _ => "",
    };
    bail!("{} answered {}{advice}", shown(reply.url()), reply.status())
}

/// The root cause of a failed request, with advice if it is the certificate. The URL may be secret, and is left out.
pub fn describe(error: reqwest::Error) -> anyhow::Error {
    if error.is_timeout() {
        return anyhow!("timed out: the server stalled");
    }
    let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
    match cause.contains("invalid peer certificate") {
        true => anyhow!("{cause}; give its CA as ca.crt through secretRef, or set insecure"),
        false => anyhow!(cause),
    }
}

/// Copies the body, and returns its SHA-256.
pub(super) async fn copy_body(mut reply: Response, sink: &mut impl Write, limit: Bytes) -> Result<String> {
    let url = shown(reply.url());
    let too_large = || format!("{url} is larger than the limit of {limit}");
    ensure!(reply.content_length().is_none_or(|length| length <= limit.0), too_large());
    let (mut size, mut digest) = (0, ring::digest::Context::new(&ring::digest::SHA256));
    while let Some(chunk) = reply.chunk().await.map_err(describe).with_context(|| format!("{url} was cut short"))? {
        size += chunk.len() as u64;
        ensure!(size <= limit.0, too_large());
        digest.update(&chunk);
        sink.write_all(&chunk)?;
    }
    Ok(hex::encode(digest.finish()))
}

/// The whole body. Fails if it is larger than `limit`, or cut short.
pub async fn read_body(reply: Response, limit: Bytes) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    copy_body(reply, &mut body, limit).await.map(|_| body)
}
