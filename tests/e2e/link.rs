//! A TCP link to a server's private Postgres, which a test can cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use crate::harness::Server;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cut {
    /// Connections end at once, as when the database's host is up and Postgres is not.
    Reset,
    /// Nothing arrives and nothing ends, as when a cable is pulled. Such connections never recover.
    Silent,
}

#[derive(Default)]
struct LinkState {
    is_cut: AtomicBool,
    is_silent: AtomicBool,
    cuts: AtomicU32,
}

pub(crate) struct Link {
    pub(crate) url: String,
    state: Arc<LinkState>,
}

impl Link {
    pub(crate) fn to(owner: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::<LinkState>::default();
        let url = format!("postgres://gpufleet@{}/postgres?sslmode=disable", listener.local_addr().unwrap());
        let socket = owner.data.path().join("postgres/.s.PGSQL.5432");
        let shared = Arc::clone(&state);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(postgres) = UnixStream::connect(&socket) else { continue };
                client.set_nodelay(true).unwrap();
                let up = Arc::clone(&shared);
                let down = Arc::clone(&shared);
                let born = shared.cuts.load(SeqCst);
                let client_too = client.try_clone().unwrap();
                let postgres_too = postgres.try_clone().unwrap();
                std::thread::spawn(move || {
                    pump(&client, &postgres, &up, born);
                    client.shutdown(Shutdown::Both).and(postgres.shutdown(Shutdown::Both)).ok();
                });
                std::thread::spawn(move || {
                    pump(&postgres_too, &client_too, &down, born);
                    if !down.is_silent.load(SeqCst) {
                        client_too.shutdown(Shutdown::Both).ok();
                    }
                });
            }
        });
        Self { url, state }
    }

    pub(crate) fn cut(&self, how: Cut) {
        self.state.is_silent.store(how == Cut::Silent, SeqCst);
        self.state.is_cut.store(true, SeqCst);
        self.state.cuts.fetch_add(1, SeqCst);
    }

    pub(crate) fn reconnect(&self) {
        self.state.cuts.fetch_add(1, SeqCst);
        self.state.is_cut.store(false, SeqCst);
    }
}

fn pump(mut from: impl Read, mut to: impl Write, state: &LinkState, born: u32) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let is_lost = state.is_cut.load(SeqCst) || state.cuts.load(SeqCst) != born;
        if is_lost && state.is_silent.load(SeqCst) {
            continue;
        }
        if is_lost || to.write_all(&buffer[..length]).is_err() {
            return;
        }
    }
}
