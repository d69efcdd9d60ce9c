//! The connections to the API server.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// All connections go silent together, and each is found out by itself. The pool is replaced only for the first.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);

/// kube's client, which is replaced when its connections turn out to be dead.
pub(super) struct Pool {
    config: kube::Config,
    /// With when it replaced another.
    client: Mutex<(kube::Client, Option<Instant>)>,
}

impl Pool {
    pub fn new(config: kube::Config) -> kube::Result<Self> {
        Ok(Self { client: Mutex::new((config.clone().try_into()?, None)), config })
    }

    pub fn client(&self) -> kube::Client {
        self.client.lock().0.clone()
    }

    /// Makes later requests use new connections. Each idle one that is half-open would otherwise cost a time-out.
    pub fn replace(&self) {
        if self.client.lock().1.is_some_and(|replaced| replaced.elapsed() < SHORTEST_LIFE) {
            return;
        }
        tracing::warn!("a connection to the API server has gone silent; new ones are opened");
        match self.config.clone().try_into() {
            Ok(client) => *self.client.lock() = (client, Some(Instant::now())),
            Err(error) => tracing::warn!(%error, "cannot set up new connections"),
        }
    }
}
