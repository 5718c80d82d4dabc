//! Finds, side by side, the servers that neither answer nor refuse a connection.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use pgrx::check_for_interrupts;
use socket2::{Domain, Socket, Type};

/// The protocol's GSSENCRequest. A server answers it with one byte, before any login, and logs nothing if we then go.
const GREETING: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x30];
/// How soon a cancel is noticed.
const PAUSE_MS: u8 = 50;

pub struct Server {
    pub id: i32,
    pub host: String,
    pub port: u16,
}

/// One that is still waited for.
struct Connection {
    server_id: i32,
    socket: Socket,
    has_greeted: bool,
}

/// A server that cannot be found, or that refuses, is not silent: whoever connects to it learns that at once.
pub fn find(servers: &[Server], wait: Duration) -> Vec<i32> {
    let mut connections = Vec::new();
    for server in servers {
        check_for_interrupts!();
        for address in (server.host.as_str(), server.port).to_socket_addrs().into_iter().flatten() {
            connections.extend(Connection::start(server.id, address));
        }
    }

    let deadline = Instant::now() + wait;
    while !connections.is_empty() && Instant::now() < deadline {
        let mut watched: Vec<PollFd> = connections.iter().map(Connection::to_watch).collect();
        let _ = poll(&mut watched, PAUSE_MS);
        check_for_interrupts!();

        let mut answered = BTreeSet::new();
        connections.retain_mut(|connection| match connection.advance() {
            Ok(()) => {
                answered.insert(connection.server_id);
                false
            }
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        });
        // A name may have several addresses, and one answer is enough.
        connections.retain(|connection| !answered.contains(&connection.server_id));
    }
    let silent: BTreeSet<i32> = connections.iter().map(|connection| connection.server_id).collect();
    silent.into_iter().collect()
}

impl Connection {
    fn start(server_id: i32, address: SocketAddr) -> Option<Connection> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).ok()?;
        socket.set_nonblocking(true).ok()?;
        // It goes on in the background, and any error comes with the first write.
        let _ = socket.connect(&address.into());
        Some(Connection { server_id, socket, has_greeted: false })
    }

    fn to_watch(&self) -> PollFd<'_> {
        PollFd::new(self.socket.as_fd(), if self.has_greeted { PollFlags::POLLIN } else { PollFlags::POLLOUT })
    }

    /// Succeeds once the server has answered.
    fn advance(&mut self) -> io::Result<()> {
        if !self.has_greeted {
            self.socket.write_all(&GREETING)?;
            self.has_greeted = true;
        }
        self.socket.read_exact(&mut [0])
    }
}
