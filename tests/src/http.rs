//! A small HTTP server on loopback that can also misbehave.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

/// A request as the server got it.
#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// The path, with its query if it has one.
    pub path: String,
    /// The headers, with lower-case names.
    pub headers: BTreeMap<String, String>,
    /// Empty if it had none.
    pub body: Vec<u8>,
}

impl Request {
    /// Reads the next request of a connection. None if there is none, or it is cut short.
    pub fn read(stream: &mut impl BufRead) -> Option<Self> {
        let lines: Vec<_> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let headers = lines.iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, String> = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let mut words = lines.first()?.split(' ').map(String::from);
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).ok()?;
        Some(Self { method: words.next()?, path: words.next()?, headers, body })
    }

    /// The body, which has to be text.
    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }
}

/// What the server answers. The default never answers at all.
#[derive(Clone, Default)]
pub struct Reply {
    /// The HTTP status code. 0 never answers.
    pub status: u16,
    /// Sent besides `connection` and `content-length`.
    pub headers: Vec<(&'static str, String)>,
    /// Sent whole, whatever `length` says.
    pub body: Vec<u8>,
    /// The length to announce, if not the true one.
    pub length: Option<usize>,
    /// Sends the body again and again with this pause, and announces no length.
    pub repeats: Option<Duration>,
}

impl Reply {
    /// 200 with this body.
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, body: body.into(), ..Self::default() }
    }

    /// This status with no body.
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// No answer: the connection stays open until the client gives up.
    pub fn stall() -> Self {
        Self::default()
    }

    /// 200 with a body that never ends: this part, again after each pause.
    pub fn endless(part: impl Into<Vec<u8>>, pause: Duration) -> Self {
        Self { repeats: Some(pause), ..Self::ok(part) }
    }

    /// 302 to this address.
    pub fn redirect(location: String) -> Self {
        Self::status(302).header("location", location)
    }

    /// Adds a header.
    pub fn header(mut self, name: &'static str, value: String) -> Self {
        self.headers.push((name, value));
        self
    }
}

struct Shared {
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    is_stopped: AtomicBool,
}

/// A server on a free port, which records every request. It stops listening when it is dropped.
pub struct Server {
    /// `host:port`.
    pub address: String,
    /// The address with its scheme, and no trailing slash.
    pub url: String,
    shared: Arc<Shared>,
}

impl Server {
    /// Serves plain HTTP. `handler` runs on a thread for each connection.
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_with(None, handler)
    }

    /// The same, but HTTPS if `tls` is given.
    pub fn start_with(
        tls: Option<Arc<rustls::ServerConfig>>,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let shared =
            Arc::new(Shared { handler: Box::new(handler), requests: Mutex::default(), is_stopped: false.into() });
        let server = Self {
            url: format!("{}://{address}", if tls.is_some() { "https" } else { "http" }),
            address,
            shared: shared.clone(),
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.is_stopped.load(Ordering::SeqCst)) {
                let (shared, tls) = (shared.clone(), tls.clone());
                let _ = (stream.set_read_timeout(Some(crate::PATIENCE)), stream.set_nodelay(true));
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        shared.answer(rustls::StreamOwned::new(rustls::ServerConnection::new(tls).unwrap(), stream))
                    }
                    None => shared.answer(stream),
                });
            }
        });
        server
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    /// How many requests so far had a path that ends in this.
    pub fn count(&self, path_ending: &str) -> usize {
        self.shared.requests.lock().iter().filter(|request| request.path.ends_with(path_ending)).count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}

impl Shared {
    fn answer(&self, stream: impl Read + Write) -> Option<()> {
        let mut stream = BufReader::new(stream);
        // Anything else is a TLS client that has to learn that this port is plain.
        stream.fill_buf().ok()?.first().filter(|byte| byte.is_ascii_uppercase())?;
        let request = Request::read(&mut stream)?;
        self.requests.lock().push(request.clone());
        let Reply { status, headers, body, length, repeats } = (self.handler)(&request);
        if status == 0 {
            return stream.read_to_end(&mut Vec::new()).ok().map(drop);
        }
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = format!("content-length: {}\r\n", length.unwrap_or(body.len()));
        let length = if repeats.is_some() { "" } else { &length };
        let head = format!("HTTP/1.1 {status} Reply\r\nconnection: close\r\n{length}{headers}\r\n");
        let stream = stream.get_mut();
        stream.write_all(&[head.as_bytes(), &body].concat()).and_then(|()| stream.flush()).ok()?;
        while let Some(pause) = repeats.filter(|_| !self.is_stopped.load(Ordering::SeqCst)) {
            std::thread::sleep(pause);
            stream.write_all(&body).and_then(|()| stream.flush()).ok()?;
        }
        Some(())
    }
}
