//! A server whose reply a test can change, for probes to look at.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Reply, Server, until};

/// Gives every request the same reply, until it is told another.
pub struct Endpoint {
    server: Server,
    reply: Arc<Mutex<Reply>>,
}

impl Deref for Endpoint {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Endpoint {
    /// Serves plain HTTP.
    pub fn start(reply: Reply) -> Self {
        let reply = Arc::new(Mutex::new(reply));
        let current = reply.clone();
        Self { server: Server::start(move |_| current.lock().clone()), reply }
    }

    /// Answers with this from now on.
    pub fn set(&self, reply: Reply) {
        *self.reply.lock() = reply;
    }

    /// Waits until it has had this many more requests.
    #[track_caller]
    pub fn await_requests(&self, count: usize) {
        let before = self.count("");
        until("the endpoint is asked again", || self.count("") >= before + count);
    }
}
