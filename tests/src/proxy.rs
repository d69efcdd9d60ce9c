//! An HTTP proxy to the API server that fails single requests. Clients send it plain text, and it logs them in.

use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use serde_json::json;

use crate::{Api, ControlPlane, PATIENCE, Request, yaml};

/// The headers that the API server needs. The others are about the connection.
const FORWARDED: [&str; 3] = ["accept", "content-type", "user-agent"];

/// What happens to a request.
#[derive(Clone, Copy, Debug)]
pub enum Failure {
    /// The request is not carried out, and gets this status.
    Refused(u16),
    /// It is not carried out, and its connection is closed.
    Dropped,
    /// It is carried out, but gets a time-out.
    TimedOut,
    /// It is carried out, and its connection is closed before the reply.
    ReplyLost,
    /// It is carried out, and gets no reply for as long as its client waits.
    Unanswered,
}

/// The failure that waits for its request.
struct Trap {
    failure: Failure,
    is_wanted: Box<dyn FnMut(&str) -> bool + Send>,
    sprung: mpsc::Sender<String>,
}

struct State {
    api: Api,
    user: &'static str,
    trap: Mutex<Option<Trap>>,
}

/// It listens on loopback until the process ends.
pub struct Proxy {
    /// The path of a kubeconfig that leads to it.
    pub kubeconfig: String,
    state: Arc<State>,
}

impl Proxy {
    /// A proxy for `operator` or `limited`.
    pub fn start(plane: &ControlPlane, user: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let mut config = yaml(&std::fs::read_to_string(plane.kubeconfig(user)).unwrap());
        config["clusters"][0]["cluster"] = json!({"server": server});
        let state = Arc::new(State { api: plane.api.clone(), user, trap: Mutex::default() });
        let proxy =
            Self { kubeconfig: plane.workspace.write("proxy.kubeconfig", config.to_string()), state: state.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, _) = (state.clone(), stream.set_nodelay(true));
                std::thread::spawn(move || {
                    let mut stream = BufReader::new(stream);
                    while exchange(&mut stream, &state).is_some() {}
                });
            }
        });
        proxy
    }

    /// Fails the next request that is wanted, by its line `CLIENT METHOD PATH`. The client is `Helm` or `operator`.
    /// That line is sent once it has happened.
    pub fn fail_next(
        &self,
        failure: Failure,
        is_wanted: impl FnMut(&str) -> bool + Send + 'static,
    ) -> mpsc::Receiver<String> {
        let (sprung, report) = mpsc::channel();
        *self.state.trap.lock() = Some(Trap { failure, is_wanted: Box::new(is_wanted), sprung });
        report
    }

    /// Takes back a failure that has not happened yet.
    pub fn disarm(&self) {
        *self.state.trap.lock() = None;
    }
}

/// Serves one request. None closes the connection.
fn exchange(stream: &mut BufReader<TcpStream>, State { api, user, trap }: &State) -> Option<()> {
    let request = Request::read(stream)?;
    let is_helm = request.headers.get("user-agent").is_some_and(|agent| agent.starts_with("Helm"));
    let line = format!("{} {} {}", if is_helm { "Helm" } else { "operator" }, request.method, request.path);
    let trap = trap.lock().take_if(|trap| (trap.is_wanted)(&line));
    let forward = || {
        let mut forwarded =
            api.anonymous(request.method.parse().ok()?, &request.path).bearer_auth(user).timeout(PATIENCE * 10);
        for (name, value) in request.headers.iter().filter(|(name, _)| FORWARDED.contains(&name.as_str())) {
            forwarded = forwarded.header(name, value);
        }
        forwarded.body(request.body).send().ok()
    };
    let near = stream.get_mut();
    let Some(Trap { failure, sprung, .. }) = trap else { return pass_on(near, forward()?) };
    if !matches!(failure, Failure::Refused(_) | Failure::Dropped) {
        forward();
    }
    let _ = sprung.send(line);
    match failure {
        Failure::Refused(code) => refuse(near, code),
        Failure::TimedOut => refuse(near, 504),
        Failure::Dropped | Failure::ReplyLost => None,
        Failure::Unanswered => near.read(&mut [0]).ok().and(None),
    }
}

fn refuse(near: &mut TcpStream, code: u16) -> Option<()> {
    let status =
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "failed by a test"});
    let body = status.to_string();
    let head = format!("HTTP/1.1 {code} Failed\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    near.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()
}

/// In chunks as they come, since the reply may be a watch.
fn pass_on(near: &mut TcpStream, mut reply: reqwest::blocking::Response) -> Option<()> {
    let header = |name| Some(format!("{name}: {}\r\n", reply.headers().get(name)?.to_str().ok()?));
    let headers: String = ["content-type", "retry-after"].into_iter().filter_map(header).collect();
    let head = format!("HTTP/1.1 {}\r\n{headers}transfer-encoding: chunked\r\n\r\n", reply.status());
    near.write_all(head.as_bytes()).ok()?;
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = reply.read(&mut buffer).ok()?;
        near.write_all(&[format!("{length:x}\r\n").as_bytes(), &buffer[..length], b"\r\n"].concat()).ok()?;
        if length == 0 {
            return Some(());
        }
    }
}
