//! A TCP relay to the API server, whose connections a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::Value;

use crate::{ControlPlane, eventually, text};

struct Link {
    ends: [TcpStream; 2],
    /// Whether each end has sent anything since this was cleared.
    has_sent: [AtomicBool; 2],
    is_silent: AtomicBool,
}

/// A relay on loopback. New connections always work. It stops listening when it is dropped.
pub struct Relay {
    /// The operator's flag for going through it.
    pub flag: String,
    address: String,
    links: Arc<Mutex<Vec<Arc<Link>>>>,
}

impl Relay {
    /// A relay for `operator` or `limited`.
    pub fn start(plane: &ControlPlane, user: &str) -> Self {
        Self::through(plane, &plane.kubeconfig(user))
    }

    /// A relay to the server that this kubeconfig names.
    pub fn through(plane: &ControlPlane, kubeconfig: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let mut config: Value = crate::yaml(&std::fs::read_to_string(kubeconfig).unwrap());
        let server = &mut config["clusters"][0]["cluster"]["server"];
        let target = text(server).rsplit('/').next().unwrap().to_owned();
        *server = text(server).replace(&target, &address).into();
        let path = plane.workspace.write("relayed.kubeconfig", config.to_string());
        let relay = Self { flag: format!("--kubeconfig={path}"), address, links: Arc::default() };
        let links = Arc::downgrade(&relay.links);
        std::thread::spawn(move || {
            for (near, links) in listener.incoming().flatten().map_while(|near| Some((near, links.upgrade()?))) {
                let Ok(far) = TcpStream::connect(&target) else { continue };
                let link = Arc::new(Link { ends: [near, far], has_sent: Default::default(), is_silent: false.into() });
                // Those that no thread pumps any more would only hold their sockets.
                links.lock().retain(|link| Arc::strong_count(link) > 1);
                links.lock().push(link.clone());
                for (from, link) in [(0, link.clone()), (1, link)] {
                    std::thread::spawn(move || link.pump(from));
                }
            }
        });
        relay
    }

    /// Closes the connections that are open.
    pub fn cut(&self) {
        self.links.lock().drain(..).for_each(|link| link.close());
    }

    /// Leaves them open, and lets nothing through them any more.
    pub fn silence(&self) {
        self.links.lock().iter().for_each(|link| link.is_silent.store(true, Ordering::SeqCst));
    }

    /// The same for only the watch that delivers what `change` does.
    pub fn silence_watch_of(&self, change: impl FnOnce()) {
        let links = self.links.lock().clone();
        links.iter().flat_map(|link| &link.has_sent).for_each(|end| end.store(false, Ordering::SeqCst));
        change();
        let is_unasked =
            |link: &&Arc<Link>| link.has_sent.each_ref().map(|end| end.load(Ordering::SeqCst)) == [false, true];
        let watch = eventually("a watch delivers the change", || links.iter().find(is_unasked).ok_or("none"));
        watch.is_silent.store(true, Ordering::SeqCst);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.links = Arc::default();
        let _ = TcpStream::connect(&self.address);
    }
}

impl Link {
    fn pump(&self, from: usize) {
        let (mut source, mut sink, mut buffer) = (&self.ends[from], &self.ends[1 - from], vec![0; 64 << 10]);
        let _ = sink.set_nodelay(true);
        let is_silent = || self.is_silent.load(Ordering::SeqCst);
        while let Ok(length @ 1..) = source.read(&mut buffer) {
            self.has_sent[from].store(true, Ordering::SeqCst);
            if !is_silent() && sink.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if !is_silent() {
            self.close();
        }
    }

    fn close(&self) {
        self.ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
    }
}
