//! An HTTP proxy to the API server that fails single requests. Clients send it plain text, and it logs them in.

use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use shturval_tests::*;

/// The headers that the API server needs. The others are about the connection.
const FORWARDED: [&str; 3] = ["accept", "content-type", "user-agent"];

#[derive(Clone, Copy, Debug)]
enum Failure {
    /// The request is not carried out, and gets this status.
    Refused(u16),
    /// It is not carried out, and its connection is closed.
    Dropped,
    /// It is carried out, but gets a time-out.
    TimedOut,
    /// It is carried out, and its connection is closed before the reply.
    ReplyLost,
}

/// The failure that waits for its request.
struct Trap {
    failure: Failure,
    /// What `CLIENT METHOD PATH` has to contain.
    part: &'static str,
    /// How many such requests pass first.
    spared: usize,
    sprung: mpsc::Sender<String>,
}

/// It listens on loopback until the process ends.
pub struct Proxy {
    /// The path of a kubeconfig that leads to it.
    pub kubeconfig: String,
    trap: Arc<Mutex<Option<Trap>>>,
}

impl Proxy {
    pub fn start(plane: &ControlPlane) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let mut config = yaml(&std::fs::read_to_string(plane.kubeconfig("limited")).unwrap());
        config["clusters"][0]["cluster"] = json!({"server": server});
        let proxy =
            Self { kubeconfig: plane.workspace.write("proxy.kubeconfig", config.to_string()), trap: Arc::default() };
        let (api, trap) = (plane.api.clone(), proxy.trap.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (api, trap, _) = (api.clone(), trap.clone(), stream.set_nodelay(true));
                std::thread::spawn(move || {
                    let mut stream = BufReader::new(stream);
                    while exchange(&mut stream, &api, &trap).is_some() {}
                });
            }
        });
        proxy
    }

    /// Fails one of the next requests, and says which and how. None if no such request comes in time.
    pub fn fail_one(&self, random: &mut Rng, patience: Duration) -> Option<String> {
        use Failure::*;
        let failure = random.choice([Refused(500), Refused(503), Refused(429), Dropped, TimedOut, ReplyLost]).unwrap();
        let parts =
            ["", "Helm ", "Helm ", "Helm PUT", "Helm PATCH", "Helm GET /api/v1/", "/secrets", "/secrets/", "claims/"];
        let (part, (sprung, report)) = (random.choice(parts).unwrap(), mpsc::channel());
        let spared = random.usize(..if ["", "Helm "].contains(&part) { 30 } else { 4 });
        *self.trap.lock() = Some(Trap { failure, part, spared, sprung });
        let in_time = report.recv_timeout(patience).ok();
        *self.trap.lock() = None;
        in_time.or(report.try_recv().ok())
    }
}

fn failure_for(line: &str, trap: &Mutex<Option<Trap>>) -> Option<Failure> {
    let mut trap = trap.lock();
    let waiting = trap.as_mut().filter(|trap| line.contains(trap.part))?;
    if waiting.spared > 0 {
        waiting.spared -= 1;
        return None;
    }
    let Trap { failure, sprung, .. } = trap.take()?;
    let _ = sprung.send(format!("{failure:?} {line}"));
    Some(failure)
}

/// Serves one request. None closes the connection.
fn exchange(stream: &mut BufReader<TcpStream>, api: &Api, trap: &Mutex<Option<Trap>>) -> Option<()> {
    let request = Request::read(stream)?;
    let is_helm = request.headers.get("user-agent").is_some_and(|agent| agent.starts_with("Helm"));
    let client = if is_helm { "Helm" } else { "operator" };
    let failure = failure_for(&format!("{client} {} {}", request.method, request.path), trap);
    let near = stream.get_mut();
    match failure {
        Some(Failure::Refused(code)) => return refuse(near, code),
        Some(Failure::Dropped) => return None,
        _ => {}
    }
    let mut forwarded =
        api.anonymous(request.method.parse().ok()?, &request.path).bearer_auth("limited").timeout(PATIENCE * 10);
    for (name, value) in request.headers.iter().filter(|(name, _)| FORWARDED.contains(&name.as_str())) {
        forwarded = forwarded.header(name, value);
    }
    let reply = forwarded.body(request.body).send().ok()?;
    match failure {
        Some(Failure::TimedOut) => refuse(near, 504),
        Some(_) => None,
        None => pass_on(near, reply),
    }
}

fn refuse(near: &mut TcpStream, code: u16) -> Option<()> {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "chaos"});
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
