//! A small HTTP server on loopback that can also misbehave.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// With lower-case names.
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub struct Reply {
    /// 0 never answers.
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// The length to announce, if not the true one.
    pub length: Option<usize>,
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, body: body.into(), ..Self::default() }
    }

    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn stall() -> Self {
        Self::default()
    }

    pub fn redirect(location: String) -> Self {
        Self::status(302).header("location", location)
    }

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

pub struct Server {
    /// `host:port`.
    pub address: String,
    pub url: String,
    shared: Arc<Shared>,
}

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_with(None, handler)
    }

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

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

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
        let lines: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let headers = lines
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.into()));
        let request = Request { path: lines.first()?.split(' ').nth(1)?.into(), headers: headers.collect() };
        self.requests.lock().push(request.clone());
        let Reply { status, headers, body, length } = (self.handler)(&request);
        if status == 0 {
            return stream.read_to_end(&mut Vec::new()).ok().map(drop);
        }
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!(
            "HTTP/1.1 {status} Reply\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
            length.unwrap_or(body.len())
        );
        let stream = stream.get_mut();
        stream.write_all(&[head.as_bytes(), &body].concat()).and_then(|()| stream.flush()).ok()
    }
}
