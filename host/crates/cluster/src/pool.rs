//! The connections to the API server.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// All connections go silent together, and each is found out by itself. The pool is replaced only for the first.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);

/// kube's clients, which are replaced when their connections turn out to be dead.
pub(super) struct Pool {
    config: kube::Config,
    /// With when they replaced others.
    clients: Mutex<(Clients, Option<Instant>)>,
}

#[derive(Clone)]
pub(super) struct Clients {
    /// It tries a request again that the API server has turned away for now.
    pub patient: kube::Client,
    /// It does not, since a watch or a change has to know how long it has been held up, and why.
    pub impatient: kube::Client,
}

impl Clients {
    fn new(config: &kube::Config) -> kube::Result<Self> {
        let mut without_retries = config.clone();
        without_retries.default_retry = false;
        Ok(Self { patient: config.clone().try_into()?, impatient: without_retries.try_into()? })
    }
}

impl Pool {
    pub fn new(config: kube::Config) -> kube::Result<Self> {
        Ok(Self { clients: Mutex::new((Clients::new(&config)?, None)), config })
    }

    pub fn clients(&self) -> Clients {
        self.clients.lock().0.clone()
    }

    /// Makes later requests use new connections. Each idle one that is half-open would otherwise cost a time-out.
    pub fn replace(&self) {
        if self.clients.lock().1.is_some_and(|replaced| replaced.elapsed() < SHORTEST_LIFE) {
            return;
        }
        tracing::warn!("a connection to the API server has gone silent; new ones are opened");
        match Clients::new(&self.config) {
            Ok(clients) => *self.clients.lock() = (clients, Some(Instant::now())),
            Err(error) => tracing::warn!(%error, "cannot set up new connections"),
        }
    }
}
